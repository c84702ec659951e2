"""Compares one schedule's writes with its recording's. A new, a different or a missing one is a failure."""

import collections
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from redrive.engine.events import call_keys
from redrive.engine.events.effects import starts_process
from redrive.engine.events.wording import call_named, once_more
from redrive.engine.explore.disk import Disk, File
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.sameness import parsed, says_the_same
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import brief, changed_fields, contrast, shortened
from redrive.engine.sources.reorder.arguments import is_ignored, plain, without
from redrive.engine.sources.reorder.matcher import Matcher
from redrive.engine.sources.reorder.recorded_calls import RecordedCall
from redrive.store import codec
from redrive.store.events import CallEvent, Encoded, EnterMark, Event, LeaveMark

# These only get a connection ready, and a pool may need more or fewer of them in another order.
_PREPARING = re.compile(
    r"\b(connect(ion)?|begin|commit|rollback|savepoint|release|close|pragma|cursor|initialize)\b"
)
_TEMPORARY = re.compile(r"tmp[a-z0-9_]{8}")
# How often each tool was used with which arguments.
Uses = collections.Counter[tuple[str, Encoded]]


def is_preparation(call: Call | CallEvent) -> bool:
    return call.type in ("query", "mcp") and bool(_PREPARING.search(call.name))


def is_deed(call: Call | CallEvent) -> bool:
    """Whether a call is a write that the agent chose to make, and that its arguments describe."""
    if call.effect != "write" or call_keys.is_bookkeeping(call.name) or is_preparation(call):
        return False
    return call.type in ("tool", "http", "query", "rpc", "mcp") or starts_process(call.type, call.name)


def overwritten(call: Call | CallEvent) -> str | None:
    """What a write replaces whole, if it does. Of such writes only the last one counts."""
    if call.type == "http" and call.name.startswith(("PUT ", "DELETE ")):
        return str(codec.to_json(call.args)["url"])
    if call.name in ("redis set", "redis setex", "redis del"):
        return f"the key {shortened(codec.to_json(call.args)['args'][:1])[1:-1]}"
    return None


class Writes:
    """Judges writes as they are made, and at the end what they left."""

    def __init__(self, matcher: Matcher, ignore: Sequence[str]) -> None:
        # The words of answers that were meant for other questions. A write may differ by those.
        self.borrowed: set[str] = set()
        # By what it overwrites, the last write that took effect.
        self.last: dict[str, Call] = {}
        # By name, the writes that took the place of a recorded one, with other arguments.
        self.made_otherwise: collections.Counter[str] = collections.Counter()
        self._matcher, self._calls, self._ignore = matcher, matcher.calls, ignore

    def is_ignored(self, name: str) -> bool:
        return is_ignored((name,), self._ignore)

    def _data(self, call: Call | CallEvent) -> Any:
        data = plain(call.type, call.name, call.args)
        if call.type == "http":
            data["url"] = codec.to_json(call.args)["url"]
        return without(call_keys.without_keys(data, []), self._ignore, (call.name,))

    def is_same(self, was: Any, now: Any) -> bool:
        return was == now or says_the_same(was, now, self._calls.drawn, self._matcher.drawn, self.borrowed)

    def same_among(self, call: Call, entries: Iterable[RecordedCall]) -> RecordedCall | None:
        now = self._data(call)
        return next((each for each in entries if self.is_same(self._data(each.call), now)), None)

    def is_exactly(self, call: Call, entry: RecordedCall) -> bool:
        """Whether the two differ only in what the user said to ignore."""
        return bool(self._data(entry.call) == self._data(call))

    def difference(self, call: Call, nearest: RecordedCall | None) -> Failure:
        if nearest is None or nearest.call.name != call.name:
            error = f"{call} was made, which the recording never made ({call.site})"
            return Failure("new write", call.site.text, error, [f"with {brief(call.args)}"])
        was, now = (codec.encode(parsed(self._data(each))) for each in (nearest.call, call))
        first, *more = changed_fields(was, now, self._calls.alike) or [brief(call.args)]
        return Failure("different write", call.site.text, f"{call} differs ({call.site}): {first}", more)

    def missing(self) -> Iterator[Failure]:
        spare = self.made_otherwise.copy()
        for entry in self._calls.writes:
            call = entry.call
            if (
                entry in self._matcher.used
                or not is_deed(call)
                or overwritten(call)
                or self.is_ignored(call.name)
            ):
                continue
            spare[call.name] -= 1
            if spare[call.name] < 0 and entry.answers and entry.answers[-1].error is None:
                yield _not_made(call)

    def left_different(self, recorded: Mapping[str, CallEvent]) -> Iterator[Failure]:
        """`recorded` is what `last_writes` gives."""
        for target, was in recorded.items():
            if self.is_ignored(was.name):
                continue
            if (now := self.last.get(target)) is None:
                yield _not_made(was)
            elif not self.is_same(self._data(was), self._data(now)):
                change = contrast(parsed(self._data(was)), parsed(self._data(now)))
                error = f"The last write to {target} differs ({now.site}): {change}"
                yield Failure("different write", was.site, error)
            elif self._data(was) != self._data(now):
                self.assume_same(f"the last write to {target}")

    def assume_same(self, what: str) -> None:
        text = f"{what} differs only in the order of its parts, in times or ids, or by a stand-in"
        self._matcher.assumed[text] = None

    def files_left_different(self, was: Disk, now: Disk, logs: set[str]) -> Iterator[Failure]:
        """`logs` are the files that `logging` wrote, whose lines tell of the order and so differ with it."""
        for name in sorted((was.changed | now.changed) - logs):
            before, after = was.files[name], now.files[name]
            if self.is_ignored(name) or _TEMPORARY.search(name) or before.history == after.history:
                continue
            if bool(before.exists) != bool(after.exists):
                kind, change = ("new", "is left behind") if after.exists else ("missing", "is not there")
                yield Failure(
                    f"{kind} write", _kind_of(name), f"The file {name} {change}, unlike when recorded"
                )
            elif before.content != after.content:
                texts = _text(before), _text(after)
                if None in texts or self.is_same(*texts):
                    self._note_other_order(name, *texts)
                else:
                    error = f"The file {name} ends up different: {contrast(*texts)}"
                    yield Failure("different write", _kind_of(name), error)

    def _note_other_order(self, name: str, was: str | None, now: str | None) -> None:
        """Whole lines in another order are just independent writes in another order."""
        if was is None or now is None or sorted(was.splitlines()) != sorted(now.splitlines()):
            self.assume_same(f"the file {name}")

    def of_open_tools(self, before: Uses, now: Iterable[Event]) -> Iterator[Failure]:
        """Compares the uses of declared writes that ran open, and made no write that could be compared."""
        after = open_writes(now)
        come, gone = after - before, before - after
        for kind, uses, opposite in (("new", come, gone), ("missing", gone, come)):
            for name, args in uses:
                others = [each for its, each in opposite if its == name]
                if self.is_ignored(name) or any(self._is_same_use(name, args, each, kind) for each in others):
                    continue
                called, count = call_named(name), before[name, args]
                if kind == "missing":
                    error = f"{called} was not made, though the recording made it"
                elif count:
                    kind, error = "repeated", f"{called} was made {once_more(count)}"
                elif others:
                    kind, error = (
                        "different",
                        f"{called} differs: {changed_fields(others[0], args, self._calls.alike)[0]}",
                    )
                else:
                    error = f"{called} was made, which the recording never made"
                yield Failure(f"{kind} write", name, error, [f"with {brief(args)}"])
                return

    def _is_same_use(self, name: str, args: Encoded, other: Encoded, kind: str) -> bool:
        pair = (other, args) if kind == "new" else (args, other)
        if is_same := self.is_same(*(without(codec.to_json(each), self._ignore, (name,)) for each in pair)):
            self.assume_same(call_named(name))
        return is_same


def last_writes(writes: Iterable[RecordedCall]) -> dict[str, CallEvent]:
    """By what it overwrites, the last recorded write that took effect."""
    done = sorted((each for each in writes if each.answers), key=lambda each: each.answers[0].seq)
    return {target: each.call for each in done if (target := overwritten(each.call))}


def open_writes(events: Iterable[Event]) -> Uses:
    """A use that repeats an idempotency key is not counted again."""
    running: dict[int | None, EnterMark] = {}
    uses: dict[object, tuple[str, Encoded]] = {}
    for event in events:
        if isinstance(event, EnterMark) and event.args is not None:
            running[event.seq] = event
        elif isinstance(event, CallEvent) and event.effect == "write":
            running = {at: e for at, e in running.items() if not f"{event.task}/".startswith(f"{e.task}/")}
        elif isinstance(event, LeaveMark) and (use := running.pop(event.step, None)):
            assert use.args is not None
            args = codec.encode(call_keys.without_keys(codec.to_json(use.args), []))
            uses[use.name, call_keys.idempotency_key(use.args) or use.seq] = use.name, args
    return collections.Counter(uses.values())


def _not_made(call: CallEvent) -> Failure:
    error = f"{call_named(call.name)} was not made, though the recording made it ({call.site})"
    return Failure("missing write", call.site, error, [f"with {brief(call.args)}"])


def _text(file: File) -> str | None:
    try:
        return file.content.decode()
    except UnicodeDecodeError:
        return None


def _kind_of(name: str) -> str:
    """Files that differ only in a number fail for one reason."""
    return re.sub(r"\d+", "", os.path.normpath(name))
