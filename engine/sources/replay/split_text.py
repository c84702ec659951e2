"""Text that the agent sends in pieces, where a placeholder has moved the cuts between them.

A placeholder is not as long as its secret, so a replayed agent may cut the same text elsewhere, and
into more pieces or fewer. The whole text is compared, and the cuts are not.
"""

import json
import re
from collections.abc import Callable, Collection

import attrs

from redrive.engine.program.served_agent import as_text
from redrive.engine.run.calls import Call, pieces_in
from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.model_events import PLAIN
from redrive.store import codec
from redrive.store.events import CallEvent, Encoded

_WRITING, _FLUSHING = ("write", "writelines", "send", "send_all"), ("flush", "drain")
# Bytes before a piece, in which the name of its secret may be.
_CONTEXT = 256
_UNFINISHED = re.compile(rb"(?:__secret_\w*|_(?:_(?:s(?:e(?:c(?:r(?:et?)?)?)?)?)?)?)\Z")


@attrs.define
class Unmatched:
    """What was written to one pipe, when recorded and now, since the two were last the same."""

    recorded: bytes = b""
    now: bytes = b""
    before: bytes = b""
    # The recorded write at which they parted.
    since: CallEvent | None = None
    # Whether the last write had no counterpart, so that the flush after it has none either.
    is_extra: bool = False


class PipeWrites:
    """Compares what the agent writes to each process's pipe as one text, wherever it is cut."""

    def __init__(self, secrets: Secrets, alike: Callable[[bytes, bytes], bool]) -> None:
        self._secrets, self._alike = secrets, alike
        self.pipes: dict[str, Unmatched] = {}

    @property
    def is_under_way(self) -> bool:
        return any(each.since or each.is_extra for each in self.pipes.values())

    def first_unmatched(self) -> Unmatched | None:
        return next((each for each in self.pipes.values() if each.since), None)

    def fits(self, call: Call, recorded: CallEvent) -> bool:
        """Whether a write may be the recorded one."""
        assert call.written
        pipe = self.pipes.setdefault(_pipe_of(call.name), Unmatched())
        pipe.is_extra, now = False, pipe.now + call.written.data
        if not (pipe.since or recorded.split) and recorded.args == call.args:
            pipe.before = (pipe.before + now[-_CONTEXT:])[-_CONTEXT:]
            return True
        was = pipe.recorded + _written_by(recorded)
        if recorded.short and now.startswith(was):
            return True
        may_differ = pipe.since or recorded.split or IN_BYTES.search(was)
        return self._keep(pipe, was, now, recorded if may_differ else None)

    def is_extra(self, call: Call, upcoming: CallEvent | None) -> bool:
        """Whether a call that the recording lacks only sends what the recorded ones do, up to `upcoming`."""
        if not (pipe := self.pipes.get(_pipe_of(call.name))):
            return False
        if not (call.written and _verb_of(call.name) in _WRITING):
            return pipe.is_extra and _verb_of(call.name) in _FLUSHING
        now = pipe.now + call.written.data
        is_last = upcoming and upcoming.name == f"{_pipe_of(call.name)} communicate"
        if not (
            pipe.since
            and (pipe.recorded + (_written_by(upcoming) if upcoming and is_last else b"")).startswith(now)
        ):
            return False
        pipe.is_extra = True
        return self._keep(pipe, pipe.recorded, now, pipe.since)

    def is_spare(self, recorded: CallEvent, call: Call | None) -> bool:
        """Whether a recorded call that the agent has not made only sends what it does, up to `call`."""
        name = recorded.name
        if recorded.type != "process" or not (pipe := self.pipes.get(_pipe_of(name))):
            return recorded.emptied
        if _verb_of(name) not in _WRITING:
            return pipe.is_extra and _verb_of(name) in _FLUSHING
        was = pipe.recorded + _written_by(recorded)
        last = call.written.data if call and call.written and _pipe_of(call.name) == _pipe_of(name) else b""
        pipe.is_extra = bool(pipe.since or recorded.split) and (pipe.now + last).startswith(was)
        return pipe.is_extra and self._keep(pipe, was, pipe.now, recorded)

    def _keep(self, pipe: Unmatched, was: bytes, now: bytes, parting: CallEvent | None) -> bool:
        """False if the two can no longer come to the same. Without `parting`, they must be so now."""
        # A copy, which may learn the first half of a key as if it were all.
        scrub = self._secrets.copy().scrub_text
        start = _UNFINISHED.search(IN_BYTES.sub(b" ", was)) if parting and parting.split else None
        if was == now or (not start and self._alike(scrub(pipe.before) + was, scrub(pipe.before + now))):
            pipe.before = (pipe.before + now[-_CONTEXT:])[-_CONTEXT:]
            pipe.recorded, pipe.now, pipe.since = b"", b"", None
            return True
        # The agent may have the real secret, which is nothing like its placeholder until it is whole.
        is_in_secret = start and now.startswith(IN_BYTES.split(was.removesuffix(start[0]))[0])
        if not (parting and (was.startswith(now) or now.startswith(was) or is_in_secret)):
            return False
        pipe.recorded, pipe.now, pipe.since = was, now, pipe.since or parting
        return True


def _pipe_of(name: str) -> str:
    """`communicate` is a method of the process, and the others are its standard input's."""
    return name.rpartition(" ")[0].removesuffix(" stdin")


def _verb_of(name: str) -> str:
    return name.rpartition(" ")[2]


def _written_by(call: CallEvent) -> bytes:
    return b"".join(pieces_in(codec.decode(call.args, imports=False)))


class Yields:
    """Turns what an agent yields into text to compare. Where secrets were cut, a field's strings run on."""

    def __init__(self, fields: Collection[str | bool]) -> None:
        self._last = ""
        names = [re.escape(json.dumps(each)) for each in fields if isinstance(each, str)]
        strings = [rf'(?:{"|".join(names)}): ?"((?:[^"\\]|\\.)*)"'] if names else []
        self._strings = [*strings, *[r"^data: ?([^{\r\n].*|)$"] * (PLAIN in fields)]

    def text(self, item: Encoded) -> str:
        text = as_text(item)
        if not self._strings:
            return text
        found: list[str] = []

        def take(match: re.Match[str]) -> str:
            found.append(match[match.lastindex or 0])
            return match[0][: match.start(match.lastindex or 0) - match.start()]

        rest = re.sub("|".join(self._strings), take, text, flags=re.MULTILINE)
        last, self._last = self._last, rest
        if not found:
            return text
        # LangChain and others give one delta at several places.
        return ("" if rest == last else f"\n{rest}") + "".join(dict.fromkeys(found))
