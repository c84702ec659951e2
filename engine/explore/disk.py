"""A model of the files that an agent changes, built from its own writes, for reads in another order."""

import collections
import contextlib
import errno
import heapq
import operator
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

import attrs

from redrive.engine.events.file_events import changed_by, target_of
from redrive.engine.sources.reorder.recorded_calls import RecordedCall, RecordedCalls
from redrive.store import codec
from redrive.store.events import Encoded, ReadEvent

_LOOK = re.compile(
    r"(open|file|rest of file|whole of file|position in|seek -?\d+ from \d in"
    r"|l?stat|access \d+|listdir|scan) (.+)",
    re.DOTALL,
)
LISTING = ("listdir", "scan")
_BY_NAME = ("open", "stat", "lstat", "access", *LISTING)
_REMOVING, _MOVING, _COPYING = (
    ("remove", "unlink", "rmdir"),
    ("rename", "replace"),
    ("copyfile", "copy", "copy2"),
)
_KEEPING_CONTENT = re.compile(r"[fl]?ch(mod|own|flags)|utime|(set|remove)xattr|copy(mode|stat)")


class Unknown(Exception):
    """The model cannot say."""


@attrs.define
class File:
    """What is known of one file or folder."""

    # None while it is as it was before the run, and the recording did not look.
    exists: bool | None = None
    is_folder: bool = False
    content: bytearray = attrs.Factory(bytearray)
    # False if `content` is only what the run added to it.
    is_whole: bool = False
    # Equal for two files that were changed in the same ways.
    history: int = 0

    def copy(self) -> "File":
        return attrs.evolve(self, content=self.content.copy())

    def fill(self, content: bytes | None, history: object) -> None:
        self.exists, self.is_whole, self.history = True, content is not None, hash(history)
        self.content = bytearray(content or b"")


@attrs.define
class _Opening:
    file: File
    offset: int = 0
    appends: bool = False


def look_in(source: str) -> tuple[str, str] | None:
    """What a read asks and of which file, if it is one that the model knows of."""
    found = _LOOK.fullmatch(source)
    return (found[1], found[2]) if found else None


class Disk:
    """The files as one order of the agent's writes leaves them. Answers are values, or else `OSError`s."""

    def __init__(self, before: dict[str, File]) -> None:
        self.files = collections.defaultdict(File, {name: each.copy() for name, each in before.items()})
        self.changed: set[str] = set()
        self._known = set(before)
        # The files that an answer took not to exist, with no evidence.
        self.guessed: list[str] = []
        # By file, the latest opening of each task. Under None, that of any task: a pool may pass one on.
        self._openings: dict[str, dict[str | None, _Opening]] = collections.defaultdict(dict)

    def history(self, task: str, what: str, name: str) -> int:
        """Equal when the question meets the same file, or the same folder's entries."""
        if what in LISTING:
            return hash((self.files[name].history, frozenset(self._changed_in(name))))
        is_by_name = what.startswith(_BY_NAME) or what in (*_REMOVING, *_MOVING, "mkdir")
        file = self.files[name] if is_by_name else self.opening(task, name).file
        return hash((file.history, self.files[os.path.dirname(name)].history))

    def _changed_in(self, folder: str) -> Iterator[tuple[str, bool | None]]:
        inside = (name for name in self.changed if _folder_of(name) == folder)
        return ((name, self.files[name].exists) for name in inside)

    def opening(self, task: str, name: str) -> _Opening:
        openings = self._openings[name]
        return openings.get(task) or openings.get(None) or _Opening(self.files[name], appends=True)

    def _open(self, task: str, name: str, *, appends: bool = False) -> None:
        self._openings[name][task] = self._openings[name][None] = _Opening(self.files[name], 0, appends)

    def _exists(self, name: str) -> bool:
        exists, folder = self.files[name].exists, self.files[os.path.dirname(name)]
        # A folder that the run made holds only what the run put there.
        if exists is None and not (folder.is_whole or folder.exists is False):
            self.guessed.append(name)
        return bool(exists)

    def answer_to_read(self, task: str, what: str, name: str, recorded: Any) -> Any:
        """`recorded` is what the same question got at some other point, if it got a value."""
        if what in LISTING:
            return self._listing(name, recorded, with_kinds=what == "scan")
        if what.startswith("access"):
            return self._exists(name)
        if what in _BY_NAME and not self._exists(name):
            return _error(errno.ENOENT, name)
        if what == "open":
            return 0
        file = self.files[name] if what in _BY_NAME else (opening := self.opening(task, name)).file
        if what in _BY_NAME:
            if not (file.is_whole or file.is_folder):
                raise Unknown
            mode = (stat.S_IFDIR | 0o755) if file.is_folder else (stat.S_IFREG | 0o644)
            return (mode, 0, 0, 1, 0, 0, len(file.content), 0, 0, 0), {}
        if what == "position in":
            return len(file.content) if opening.appends else opening.offset
        if what.startswith("seek") and (file.is_whole or not what.endswith("2 in")):
            _, offset, _, whence, _ = what.split()
            return int(offset) + (0, opening.offset, len(file.content))[int(whence)]
        if not file.is_whole:
            raise Unknown
        return bytes(file.content[0 if what == "whole of file" else opening.offset :])

    def _listing(self, folder: str, recorded: Any, *, with_kinds: bool) -> Any:
        if self.files[folder].exists is False:
            return _error(errno.ENOENT, folder)
        if recorded is None and not self.files[folder].is_whole:
            raise Unknown
        entries = {each[0] if with_kinds else each: each for each in recorded or ()}
        for name in sorted(self._known | self.changed):
            if name != folder and _folder_of(name) == folder:
                file, base = self.files[name], os.path.basename(name)
                if file.exists:
                    entries.setdefault(
                        base, [base, 0, False, file.is_folder, not file.is_folder] if with_kinds else base
                    )
                elif base in entries and not self._exists(name):
                    del entries[base]
        return list(entries.values())

    def saw(self, task: str, what: str, name: str, value: Any) -> None:
        """Follows a read that succeeded."""
        if what == "open":
            self._open(task, name)
        elif what in ("file", "rest of file") and isinstance(value, bytes):
            self.opening(task, name).offset += len(value)
        elif what.startswith("seek"):
            self.opening(task, name).offset = value

    def answer_to_write(self, verb: str, name: str, args: dict[str, Any]) -> Any:
        file, flags = self.files[name], args.get("flags") or ()
        creates = verb == "mkdir" or (verb == "open" and "CREAT" in flags)
        if creates and self.files[os.path.dirname(name)].exists is False:
            return _error(errno.ENOENT, name)
        if (verb == "mkdir" or (creates and "EXCL" in flags)) and self._exists(name):
            return _error(errno.EEXIST, name)
        if verb in ("open", *_REMOVING, *_MOVING) and not creates and not self._exists(name):
            return _error(errno.ENOENT, name)
        if verb == "open":
            return len(file.content) if "APPEND" in flags and "TRUNC" not in flags else 0
        if verb in ("write", "mkdir", "remove", "unlink", *_MOVING):
            return None
        raise Unknown

    def change(self, task: str, verb: str, name: str, args: dict[str, Any], target: str | None) -> None:
        """Follows a write that succeeded. `target` is where it moves or copies the file to."""
        file = self.files[name]
        if target:
            self.changed.add(target)
            self.files[target] = file if verb in _MOVING else file.copy() if verb in _COPYING else File()
            self.files[target].exists = True
            self.files[target].history = hash((file.history or name, verb in (*_MOVING, *_COPYING)))
            if verb not in (*_MOVING, "move"):
                return
        self.changed.add(name)
        if target or verb in (*_REMOVING, "rmtree"):
            self.files[name] = File(False, history=hash("removed"))
        elif verb == "mkdir":
            file.fill(b"", verb)
            file.is_folder = True
        elif verb == "open":
            if "TRUNC" in args["flags"] or file.exists is False:
                file.fill(b"", "empty")
            elif file.exists is None:
                file.exists, file.history = True, hash("opened")
            self._open(task, name, appends="APPEND" in args["flags"])
        elif verb == "write" and isinstance(data := args.get("data"), str | bytes):
            self._write(self.opening(task, name), data.encode() if isinstance(data, str) else data)
        elif verb == "truncate" and file.is_whole and type(size := args.get("size")) is int:
            file.fill(bytes(file.content[:size]).ljust(size, b"\0"), (file.history, size))
        elif not _KEEPING_CONTENT.fullmatch(verb):
            file.fill(None, (file.history, verb))

    def _write(self, opening: _Opening, data: bytes) -> None:
        file = opening.file
        at = opening.offset if file.is_whole and not opening.appends else len(file.content)
        file.content.extend(bytes(max(at - len(file.content), 0)))
        file.content[at : at + len(data)] = data
        opening.offset, file.history = at + len(data), hash((file.history, at, data))


def _folder_of(name: str) -> str:
    return os.path.dirname(name) or "."


def _error(number: int, name: str) -> OSError:
    return OSError(number, os.strerror(number), name)


class RecordedDisk:
    """What a recording shows of the files that it changed: how they began, and what each use of them met."""

    def __init__(self, calls: RecordedCalls) -> None:
        writes = [each for each in calls.writes if each.call.type == "file" and each.answers]
        self.names = {name for each in writes for name in changed_by(each.call)}
        # By an event's number, the `Disk.history` that it met.
        self.met: dict[int, int] = {}
        # Files that something else changed too, as a read shows.
        self.shared: set[str] = set()
        self.before: dict[str, File] = {name: File() for name in self.names}
        uses: list[tuple[int, ReadEvent | RecordedCall]] = [(each.call.seq, each) for each in writes]
        reads = ((each.seq, each) for each in calls.reads if look_in(each.source)) if writes else ()
        uses = list(heapq.merge(uses, reads, key=operator.itemgetter(0)))
        # The first pass learns how the files began, which the second needs from its start.
        for _ in range(2):
            self.after = Disk(self.before)
            for _, use in uses:
                if isinstance(use, ReadEvent):
                    self._read(use)
                else:
                    self._write(use)

    def _read(self, event: ReadEvent) -> None:
        what, name = look_in(event.source) or ("", "")
        disk, value = self.after, None if event.value is None else codec.decode(event.value)
        self.met[event.seq] = disk.history(event.task, what, name)
        if what in LISTING and value is not None:
            listed = {each if what == "listdir" else each[0] for each in value}
            for each in self.names - disk.changed:
                if _folder_of(each) == name:
                    self.before[each].exists = os.path.basename(each) in listed
        if name not in disk.changed:
            if name in self.names:
                self._learn(name, event, what, value)
        elif what == "open" and (event.error is None) != disk.files[name].exists:
            self.shared.add(name)
        elif what == "rest of file" and disk.files[name].is_whole:
            with contextlib.suppress(Unknown):
                if value != disk.answer_to_read(event.task, what, name, None):
                    self.shared.add(name)
        if event.error is None:
            disk.saw(event.task, what, name, value)

    def _learn(self, name: str, event: ReadEvent, what: str, value: Any) -> None:
        """Notes what a read shows of a file that has not been changed yet."""
        file = self.before[name]
        if what in ("open", "stat", "lstat", "listdir", "scan"):
            file.exists = event.error is None or (False if _is_errno(event.error, errno.ENOENT) else None)
            if what.endswith("stat") and value:
                file.is_folder = stat.S_ISDIR(value[0][0])
        elif what.endswith("file") and isinstance(value, bytes) and not file.is_whole:
            offset = 0 if what == "whole of file" else self.after.opening(event.task, name).offset
            if offset <= len(file.content):
                file.content[offset:] = value
                file.is_whole = what != "file" or not value

    def _write(self, entry: RecordedCall) -> None:
        call, result, disk = entry.call, entry.answers[-1], self.after
        verb, _, name = call.name.partition(" ")
        args = codec.decode(call.args)
        self.met[call.seq] = disk.history(call.task, verb, name)
        if name not in disk.changed:
            file, flags = self.before.get(name, File()), args.get("flags") or ()
            if result.error is not None:
                file.exists = True if _is_errno(result.error, errno.EEXIST) else file.exists
            elif verb == "mkdir" or "EXCL" in flags:
                file.exists = False
            elif verb != "open" or "CREAT" not in flags:
                file.exists = True
            elif "APPEND" in flags and "TRUNC" not in flags and result.value is not None:
                size = codec.decode(result.value)
                file.exists, file.is_whole = True if size else file.exists, file.is_whole or size == 0
        if result.error is None:
            disk.change(call.task, verb, name, args, target_of(call.name, call.args))


def _is_errno(error: Encoded, number: int) -> bool:
    return bool(codec.to_json(error).get("errno") == number)
