"""What the agent has put into files, now and when recorded, and which recorded answers that outdates."""

import bisect
import glob
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from redrive.engine import file_events
from redrive.engine.calls import Call
from redrive.engine.matching.questions import is_bookkeeping
from redrive.engine.reexecute.plan import matches
from redrive.store import codec
from redrive.store.events import Encoded, Event

# Whatever answers these runs on the agent's machine, or may.
_SEE_FILES = ("process", "tool", "mcp", "query")
# These only see a process to its end, as an agent may after its last report.
_ENDINGS = frozenset(["wait", "poll", "terminate", "kill", "send_signal", "close", "aclose", "exit", "aexit"])
# A file that the run has not touched, or has removed again.
_UNTOUCHED = b""
_MOST_OPTIONS = 5


class _Contents:
    """A digest for each file, of what was put into it."""

    def __init__(self) -> None:
        self.of: dict[str, bytes] = {}
        # For each copy of a file or folder that the run has not written: the original, and the digest.
        self.copies: dict[str, tuple[str, bytes]] = {}

    def change(self, call: str, encoded: Encoded) -> dict[str, bytes]:
        """Gives the digests that it changed."""
        verb, _, file = call.partition(" ")
        args, new = codec.to_json(encoded), {}
        if verb == "open" and not {"TRUNC", "EXCL"}.isdisjoint(args["flags"]):
            new[file] = _digest(b"", "emptied")
        elif verb in ("write", "truncate", "ftruncate"):
            new[file] = _digest(self.of.get(file, _UNTOUCHED), json.dumps([verb, args]))
        elif target := file_events.target_of(call, encoded):
            new = {target + name.removeprefix(file): self.of[name] for name in self._under(file)}
            if not new:
                new[target] = _digest(b"", f"from {file}")
                self.copies[target] = file, new[target]
        if verb in file_events.REMOVING:
            new = dict.fromkeys(self._under(file), _UNTOUCHED) | new
        self.of |= new
        return new

    def _under(self, path: str) -> list[str]:
        return [name for name, digest in self.of.items() if digest and _is_in(name, path)]


class Written:
    def __init__(self, writes: Iterable[Event], ignore: Sequence[str]) -> None:
        # What had to be taken on trust. A dict, as an ordered set.
        self.assumed: dict[str, None] = {}
        self._ignore, self._now = ignore, _Contents()
        # For each file, the recorded calls that changed it, with what each left.
        self._history: dict[str, list[tuple[Event, bytes]]] = {}
        then = _Contents()
        for call in (each for each in writes if each.data["type"] == "file"):
            for file, digest in then.change(call.data["name"], call.data["args"]).items():
                self._history.setdefault(file, []).append((call, digest))

    def notice(self, call: Call) -> None:
        if call.type == "file":
            self._now.change(call.name, call.args)

    def has(self, file: str) -> bool:
        return file in self._now.of

    def original_of(self, file: str) -> str | None:
        for target, (original, digest) in self._now.copies.items():
            if _is_in(file, target) and self._now.of.get(file, digest) == digest:
                is_put_in_folder = file == f"{target}/{os.path.basename(original)}" and os.path.isfile(
                    original
                )
                return original if is_put_in_folder else original + file.removeprefix(target)
        return None

    def outdating_call(self, call: Call, recorded: Event, *, starts_process: bool) -> list[str]:
        """The files for whose sake `recorded` cannot answer `call`. Lesser doubts go to `assumed`.

        A new process may read any file unasked, as `pytest` does. Other calls seldom do.
        """
        if call.type not in _SEE_FILES or not (files := list(self._differing(recorded.seq))):
            return []
        text = json.dumps(codec.to_json(call.args), ensure_ascii=False)
        sure = [
            file
            for file in files
            if _names(text, file) or (starts_process and not self._is_only_reordered(file, call))
        ]
        if not sure and _may_read_unasked(call):
            self.assumed[f"{call} gives the same answer with other content in {', '.join(files)}"] = None
        return sure

    def differing_before(self, recorded: Event | None) -> list[str]:
        return list(self._differing(recorded.seq if recorded else 0))

    def outdating_read(self, file: str, recorded: Event | None) -> list[str]:
        """With nothing recorded the disk would answer, and a rerun's writes never reach it."""
        return list(self._differing(recorded.seq if recorded else 0, holding=file))

    def _differing(self, seq: int, holding: str | None = None) -> Iterator[str]:
        for file in self._history | self._now.of:
            if holding is None or _is_in(holding, file):
                history = self._history.get(file, [])
                at = bisect.bisect_left(history, seq, key=lambda each: each[0].seq)
                is_same = self._now.of.get(file, _UNTOUCHED) == (history[at - 1][1] if at else _UNTOUCHED)
                if not (is_same or matches(file, self._ignore)):
                    yield file

    def _is_only_reordered(self, file: str, call: Call) -> bool:
        """Tasks beside this one write it as they did, and are just further on or further behind."""
        history, path = self._history.get(file, []), call.task.path
        known = {_UNTOUCHED, *(digest for _, digest in history)}
        is_related = any(_is_in(path, each.task) or _is_in(each.task, path) for each, _ in history)
        return self._now.of.get(file, _UNTOUCHED) in known and not is_related


def ignoring(files: Sequence[str]) -> str:
    globs = list(map(glob.escape, files))
    if len(files) > _MOST_OPTIONS:
        globs = sorted({f"*{os.path.splitext(each)[1] or os.path.basename(each)}" for each in globs})
    return " ".join(f"--ignore {shlex.quote(each)}" for each in globs)


def why_not_live(files: Sequence[str]) -> str:
    return (
        f"\n  A process would not find what the agent has put in {', '.join(files)}, "
        f"since a rerun writes no file.\n  Record again, or to run it on what the disk has: {ignoring(files)}"
    )


def why_outdated(files: Sequence[str]) -> str:
    return (
        f"\n  The agent has put other content in {', '.join(files)} than when that was recorded."
        f"\n  To take the recorded answer anyway: {ignoring(files)}"
    )


def _may_read_unasked(call: Call) -> bool:
    if call.type == "process":
        return _ENDINGS.isdisjoint(call.name.split()[2:])
    return call.type == "tool" and not is_bookkeeping(call.name)


def _digest(before: bytes, text: str) -> bytes:
    return hashlib.sha256(before + text.encode(errors="replace")).digest()


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _names(text: str, file: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(os.path.basename(file))}(?![\w-]|\.\w)", text))
