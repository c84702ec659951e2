"""Answers a guarded call on a file, by making the same call in the throwaway copy."""

import ctypes
import errno
import functools
import os
import re
import stat
from pathlib import Path
from typing import Any

import attrs

from redrive.engine.guard import kernel, places, threads
from redrive.engine.guard.drives import Drive
from redrive.engine.guard.folder import Folder
from redrive.engine.guard.notices import Kind
from redrive.engine.guard.seccomp import AT_EMPTY_PATH, Stopped
from redrive.engine.guard.shadow import TooLarge, failure
from redrive.engine.guard.watched import Act, Watched
from redrive.store import folders

CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HERE, _NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW = -100, 0x100, 0x200, 0x400
_TIMES, _LARGEST_ANSWER = 32, 4096
# The size of what `stat` and its kin fill.
_STAT, _SIZES = 144 if os.uname().machine == "x86_64" else 128, {"statx": 256, "statfs": 120}
_DESCRIPTOR = re.compile(r"/proc/(?:self|thread-self)/fd/(\d+)(.*)")
# The same call on a path, for those that take a descriptor.
_BY_PATH = {"fchmod": "fchmodat"}


def how_of(call: Watched, stopped: Stopped) -> int:
    at = call.index("how")
    return os.O_CREAT | os.O_WRONLY | os.O_TRUNC if at is None else threads.as_int(stopped.args[at])


@attrs.frozen(slots=False)
class Grounds:
    """What is the same for all of a supervisor's calls."""

    home: Folder
    # Where a rerun logs its new run.
    store: Path | None

    @functools.cached_property
    def in_a_copy(self) -> re.Pattern[str]:
        return re.compile(re.escape(self.home.path) + r"/\d+")


class FileCall:
    def __init__(self, call: Watched, stopped: Stopped, drive: Drive, grounds: Grounds) -> None:
        self._call, self._stopped, self._grounds = call, stopped, grounds
        self._drive, self._shadow = drive, drive.shadow
        self._flags = stopped.args[at] if (at := call.index("flags")) else 0
        self._how = how_of(call, stopped) if call.act is Act.OPEN else 0
        # Whether the kernel, left to itself, would come to the same file as we do.
        self._is_plain = True
        self._paths = [
            self._path_in(at) for at, role in enumerate(call.roles) if role in ("path", "link", "fd")
        ]
        self.path = self._paths[-1]

    def _path_in(self, at: int) -> str:
        thread, args, roles = self._stopped.thread, self._stopped.args, self._call.roles
        folder = args[at - 1] if at and roles[at - 1] == "at" else _HERE
        given = threads.read_text(thread, args[at]) if roles[at] != "fd" and args[at] else ""
        if not given:
            if roles[at] != "fd" and args[at] and not self._flags & AT_EMPTY_PATH:
                raise failure(errno.ENOENT)
            return self._as_seen(threads.path_of(thread, args[at] if roles[at] == "fd" else folder))
        if not given.startswith("/"):
            given = f"{self._as_seen(threads.path_of(thread, folder))}/{given}"
        is_exclusive = self._how & os.O_CREAT and self._how & os.O_EXCL
        follow = roles[at] == "path" and not (
            self._flags & _NO_FOLLOW or self._how & os.O_NOFOLLOW or is_exclusive
        )
        follow |= self._call.name == "linkat" and at == 1 and bool(self._flags & _FOLLOW)
        path = self._shadow.resolve(self._as_seen(given), follow=follow)
        if (found := _DESCRIPTOR.fullmatch(path)) and int(found[1]) > 2 and (follow or found[2]):
            behind = threads.path_of(thread, int(found[1]))
            if _is_on_a_disk(behind):
                path = self._shadow.resolve(self._as_seen(behind) + found[2], follow=follow)
        self._is_plain &= not self._shadow.taken or path == os.path.normpath(given)
        return path

    def _as_seen(self, path: str) -> str:
        """A descriptor that came from the copy shows where it really is."""
        if found := self._grounds.in_a_copy.match(path):
            self._is_plain = False
            return path[found.end() :] or "/"
        return path

    @property
    def _is_read(self) -> bool:
        return self._call.act is Act.LOOK or (self._call.act is Act.OPEN and not self._how & CHANGING)

    def answer_a_live_call(self, *, is_write: bool, is_guess: bool) -> None:
        """It sees what the agent has written, but must not mix that with the real files."""
        shadow, paths = self._shadow, self._paths
        copied = [each for each in paths if shadow.has(each)]
        if self._is_read:
            return self._read() if copied or not self._is_plain else self._stopped.let_through()
        # Such as a database's journal.
        beside = [
            each for each in shadow.taken for path in paths if re.match(re.escape(each) + r"[-.]\w+$", path)
        ]
        if not (copied or beside) and self._is_plain:
            if is_guess and _is_on_a_disk(self.path) and places.is_data(self.path, self._drive.project):
                self._drive.tell(Kind.LET_THROUGH, self.path)
            return self._stopped.let_through()
        if is_write and not all(map(self._drive.is_own, copied + beside or paths)):
            self._drive.tell(Kind.LOST, (copied + beside or paths)[0])
            return self._stopped.fail(errno.EACCES)
        return self.answer()

    def _is_the_stores(self) -> bool:
        store, is_new_folder = self._grounds.store, self._call.name.startswith("mkdir")
        return store is not None and all(
            folders.belongs_to(store, Path(each)) or (is_new_folder and store.is_relative_to(each))
            for each in self._paths
        )

    def answer(self) -> None:
        act, path = self._call.act, self.path
        if self._is_read:
            self._read()
        elif not _is_on_a_disk(path) or self._is_the_stores():
            self._stopped.let_through()
        elif any(
            each.startswith(("/proc/", "/sys/", "/dev/")) and not each.startswith("/dev/shm")
            for each in self._paths
        ):
            self._change_the_machine()
        elif act in (Act.LABEL, Act.LOCK, Act.CONTROL):
            self._pretend()
        else:
            try:
                self._change()
            except TooLarge:
                self._refuse(f"a change to {self._paths[0]}, which is too large to copy")

    def _refuse(self, what: str) -> None:
        self._drive.tell(Kind.REFUSED, what)
        self._stopped.fail(errno.EACCES)

    def _read(self) -> None:
        path, is_opening = self.path, self._call.act is Act.OPEN
        # `rmtree` checks that the folder which it opened is the one that it looked at.
        if path in self._shadow.changed_folders and (self._call.name == "lstat" or self._flags & _NO_FOLLOW):
            place = self._shadow.folder + path
        else:
            place = self._shadow.listing(path) if is_opening else self._shadow.place_of(path)
        if is_opening and place == path and not self._how & os.O_PATH and not path.startswith("/proc/"):
            if stat.S_ISFIFO(mode := os.stat(path).st_mode):
                return self._refuse(f"a read from the pipe {path}")
            if stat.S_ISREG(mode):
                self._note_read()
        if (place == path and self._is_plain) or path.startswith("/proc/"):
            return self._stopped.let_through()
        return self._repeat([place])

    def _note_read(self) -> None:
        if places.is_data(self.path, self._drive.project) and not self._drive.is_own(self.path):
            self._drive.tell(Kind.READ, self.path)

    def _change_the_machine(self) -> None:
        path = self.path
        is_own = path.startswith(("/proc/self/", "/proc/thread-self/", f"/proc/{self._drive.process}/"))
        if self._call.act is Act.CONTROL:
            self._refuse(f"a command to {path}")
        elif self._call.act in (Act.OPEN, Act.LOCK) and (is_own or path.startswith(places.HARMLESS_DEVICES)):
            self._stopped.let_through()
        elif os.path.lexists(path) == (self._call.act is Act.CREATE):
            self._stopped.fail(errno.EEXIST if self._call.act is Act.CREATE else errno.ENOENT)
        else:
            self._refuse(f"a change to {path}")

    def _pretend(self) -> None:
        is_out_of_the_way = self._drive.is_private(self.path) or not self._is_plain
        if self._call.act is Act.LOCK and is_out_of_the_way:
            self._stopped.let_through()
        else:
            os.lstat(self._shadow.place_of(self.path))
            self._tell_of(self._paths)
            self._stopped.give()

    def _change(self) -> None:
        act, shadow, path = self._call.act, self._shadow, self.path
        if all(places.is_bytecode(each) and each.startswith(places.INSTALLED) for each in self._paths):
            # Or each replay would compile the libraries anew.
            return self._repeat(self._paths)
        if all(map(self._drive.is_private, self._paths)):
            return self._repeat(self._paths)
        if any(map(self._drive.is_private, self._paths)):
            # Callers then copy.
            raise failure(errno.EXDEV)
        place = shadow.place_of(path)
        exists = os.path.lexists(place)
        if act is Act.OPEN:
            return self._open(place, exists)
        if act is Act.CREATE and exists:
            raise failure(errno.EEXIST)
        if act is not Act.CREATE:
            os.lstat(shadow.place_of(self._paths[0]))
        if self._call.name == "truncate" and os.path.isdir(place):
            raise failure(errno.EISDIR)
        if act is Act.ALTER and os.path.isdir(place) and not shadow.has(path):
            return self._pretend()
        for each in self._paths if act is not Act.ALTER else ():
            self._check_may_write(os.path.dirname(each))
        if act is Act.REMOVE:
            shadow.remove(path, is_folder=self._call.name == "rmdir" or bool(self._flags & _REMOVE_FOLDER))
            self._tell_of(self._paths)
            return self._stopped.give()
        if places.is_temporary(path) and not exists:
            if self._call.name.startswith("mkdir") and self._stopped.args[len(self._call.roles) - 1] == 0o700:
                return self._make_private_folder()
            if self._drive.is_own(self._paths[0]):
                self._drive.own.add(path)
        return self._repeat([shadow.take(each) for each in self._paths], tell_of=self._paths)

    def _make_private_folder(self) -> None:
        """As `mkdtemp` does."""
        os.mkdir(self.path, 0o700)
        self._grounds.home.remove_later(self.path)
        self._drive.own.add(self.path)
        self._drive.private.add(self.path)
        self._stopped.give()

    def _open(self, place: str, exists: bool) -> None:
        how, path = self._how, self.path
        if how & os.O_TMPFILE == os.O_TMPFILE:
            # Its callers then make a file with a name, and remove it.
            raise failure(errno.EOPNOTSUPP)
        if exists and how & os.O_CREAT and how & os.O_EXCL:
            raise failure(errno.EEXIST)
        if not exists and not how & os.O_CREAT:
            raise failure(errno.ENOENT)
        if exists and place == path:
            if stat.S_ISDIR(mode := os.lstat(path).st_mode):
                raise failure(errno.EISDIR)
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                return self._refuse(f"a write to the pipe or device {path}")
            if how & os.O_RDWR and not how & os.O_TRUNC:
                self._note_read()
        self._check_may_write(path if exists else os.path.dirname(path))
        # As `mkstemp` does.
        if (
            how & os.O_EXCL
            and self._stopped.args[len(self._call.roles) - 1] == 0o600
            and places.is_temporary(path)
        ):
            self._drive.own.add(path)
        place = self._shadow.take(path, content=not how & os.O_TRUNC)
        if not exists or how & os.O_TRUNC:
            return self._repeat([place], tell_of=self._paths)
        if not self._drive.is_own(path):
            # A database is opened so even to be read.
            self._drive.opened.setdefault(path, os.lstat(place).st_mtime_ns)
        return self._repeat([place])

    def _check_may_write(self, path: str) -> None:
        """What would fail for real must fail here, since programs try folders until one works."""
        if (
            not self._shadow.has(path)
            and os.path.exists(path)
            and not os.access(path, os.W_OK, effective_ids=True)
        ):
            if not places.is_bytecode(self.path):
                self._drive.tell(Kind.DROPPED, f"a change to {self.path}, which this user may not make")
            raise failure(errno.EACCES)

    def _tell_of(self, paths: list[str]) -> None:
        for path in paths:
            if not (self._drive.is_own(path) or places.is_bytecode(path)):
                self._drive.tell(Kind.DIVERTED, path)

    def _repeat(self, at: list[str], tell_of: list[str] | None = None) -> None:
        """Makes the call itself, at these places, and hands the result over."""
        call, stopped = self._call, self._stopped
        remaining, answer = iter(at), ctypes.create_string_buffer(_LARGEST_ANSWER)
        args: list[Any] = []
        for role, value in zip(call.roles, stopped.args, strict=False):
            if role in ("path", "link", "fd"):
                args += [_HERE] * (role == "fd") + [os.fsencode(next(remaining))]
            elif role == "text":
                args.append(os.fsencode(threads.read_text(stopped.thread, value)))
            elif role == "times":
                args.append(threads.read(stopped.thread, value, _TIMES) if value else None)
            elif role == "how":
                # The supervisor must not wait for a pipe's other end, and cannot hand over a bare path.
                args.append(value & ~os.O_PATH | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC)
            else:
                given = {"at": _HERE, "out": answer, "size": min(value, _LARGEST_ANSWER)}
                args.append(value & ~(AT_EMPTY_PATH | _FOLLOW) if role == "flags" else given.get(role, value))
        result = kernel.call(_BY_PATH.get(call.name, call.name), *args)
        self._tell_of(tell_of or [])
        if call.act is Act.OPEN:
            try:
                os.set_blocking(result, not self._how & os.O_NONBLOCK)
                stopped.give_descriptor(result, self._how)
            finally:
                os.close(result)
            return
        if (out := call.index("out")) is not None:
            room = stopped.args[size] if (size := call.index("size")) else _SIZES.get(call.name, _STAT)
            threads.write(
                stopped.thread, stopped.args[out], answer.raw[: min(result, room) if size else room]
            )
        stopped.give(result)


def _is_on_a_disk(path: str) -> bool:
    return path.startswith("/") and not path.endswith(" (deleted)")
