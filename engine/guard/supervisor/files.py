"""Answers a guarded call on a file: from the real one if it is only read, or from the throwaway copy."""

import ctypes
import errno
import os
import re
import stat
from pathlib import Path
from typing import Any

from redrive.engine.guard import kernel, places
from redrive.engine.guard.client import Kind
from redrive.engine.guard.seccomp import AT_EMPTY_PATH, Act, Stopped, Watched
from redrive.engine.guard.supervisor import threads
from redrive.engine.guard.supervisor.shadow import NoCopy, Shadow, failure
from redrive.engine.guard.supervisor.state import Drive

_HERE, _NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW = -100, 0x100, 0x200, 0x400
_FILES = ("path", "link", "fd")
_TIMES, _LARGEST_ANSWER = 32, 4096
# The size of what `stat` and its kin fill.
_STAT, _SIZES = 144 if os.uname().machine == "x86_64" else 128, {"statx": 256, "statfs": 120}
_DESCRIPTOR = re.compile(r"/proc/(?:self|thread-self)/fd/(\d+)(.*)")
# The same call on a path, for those that take a descriptor.
_BY_PATH = {"fchmod": "fchmodat"}
_THE_MACHINE = re.compile(r"/(proc|sys|dev(?!/shm))/")
# What a database adds to its file's name for a journal.
_JOURNAL = re.compile(r"[-.]\w+$")
# The modes by which `mkdtemp` and `mkstemp` are known.
_PRIVATE_FOLDER, _PRIVATE_FILE = 0o700, 0o600


def _how_of(call: Watched, stopped: Stopped) -> int:
    if call.act is not Act.OPEN:
        return 0
    at = call.position_of("how")
    return os.O_CREAT | os.O_WRONLY | os.O_TRUNC if at is None else threads.as_int(stopped.args[at])


def is_read(call: Watched, stopped: Stopped) -> bool:
    return call.act is Act.LOOK or (
        call.act is Act.OPEN and not _how_of(call, stopped) & places.CHANGING_FLAGS
    )


class FileCall:
    """Decides and answers one stopped call on a file."""

    def __init__(self, call: Watched, stopped: Stopped, drive: Drive, store: Path | None) -> None:
        """`store` is where a rerun logs its new run."""
        self._call, self._act, self._stopped, self._store = call, call.act, stopped, store
        self._drive, self._shadow = drive, drive.shadow
        self._targets = Targets(call, stopped, drive.shadow)
        self._paths, self.path = self._targets.paths, self._targets.paths[-1]

    def answer(self) -> None:
        if is_read(self._call, self._stopped):
            self._read()
        elif not self.path or self._is_the_stores():
            self._stopped.let_through()
        elif any(map(_THE_MACHINE.match, self._paths)):
            self._change_the_machine()
        elif self._act in (Act.LABEL, Act.LOCK, Act.CONTROL):
            self._pretend()
        else:
            try:
                self._change()
            except NoCopy as why:
                self._refuse(f"a change to {self._paths[0]} ({why})")

    def answer_a_live_call(self, *, is_write: bool, is_guess: bool) -> None:
        """Answers live code, which sees the agent's writes but must not mix them with real files."""
        named = self._paths if is_read(self._call, self._stopped) else self._with_databases()
        copied = [each for each in named if self._shadow.has(each)]
        if not copied and self._targets.are_plain:
            is_change = self.path and not is_read(self._call, self._stopped) and not self._is_the_stores()
            if is_guess and is_change and places.is_data(self.path, self._drive.project):
                self._drive.tell(Kind.LET_THROUGH, self.path)
            self._stopped.let_through()
        elif (
            is_write
            and not is_read(self._call, self._stopped)
            and not all(map(self._drive.is_own, copied or named))
        ):
            self._drive.tell(Kind.LOST, (copied or named)[0])
            self._stopped.fail(errno.EACCES)
        else:
            self.answer()

    def _with_databases(self) -> list[str]:
        databases = (_JOURNAL.sub("", each) for each in self._paths)
        return self._paths + [each for each in databases if os.path.isfile(self._shadow.place_of(each))]

    def _is_the_stores(self) -> bool:
        if (store := self._store) is None:
            return False
        from redrive.store.disk.folders import belongs_to

        if self._act is Act.LOCK and Path(self.path) == store:
            return True
        is_mkdir = self._act is Act.CREATE and self._targets.is_a_folder
        return all(
            belongs_to(store, Path(each)) or (is_mkdir and store.is_relative_to(each)) for each in self._paths
        )

    def _refuse(self, what: str) -> None:
        self._drive.tell(Kind.REFUSED, what)
        self._stopped.fail(errno.EACCES)

    def _repeat_at(self, places: list[str], *, is_news: bool = False) -> None:
        result = self._targets.repeat_at(places)
        if is_news:
            self._tell_of_change()
        self._targets.hand_over(result)

    def _tell_of_change(self) -> None:
        for path in self._paths:
            if not (self._drive.is_own(path) or places.is_bytecode(path)):
                self._drive.tell(Kind.DIVERTED, path)

    def _read(self) -> None:
        path, shadow, is_opening = self.path, self._shadow, self._act is Act.OPEN
        if path.startswith("/proc/") or not path:
            return self._stopped.let_through()
        if path in shadow.changed_folders and self._targets.is_lstat:
            # `rmtree` checks that the folder which it opened is the one that it looked at.
            place = shadow.folder + path
        else:
            place = shadow.listing(path) if is_opening else shadow.place_of(path)
        if is_opening and place == path and not self._targets.how & os.O_PATH:
            if stat.S_ISFIFO(mode := os.lstat(path).st_mode):
                return self._refuse(f"a read from the pipe {path}")
            if stat.S_ISREG(mode):
                self._note_read()
        if place == path and self._targets.are_plain:
            return self._stopped.let_through()
        return self._repeat_at([place])

    def _note_read(self) -> None:
        if places.is_data(self.path, self._drive.project) and not self._drive.is_own(self.path):
            self._drive.tell(Kind.READ, self.path)

    def _change_the_machine(self) -> None:
        path, is_new = self.path, self._act is Act.CREATE
        own = ("/proc/self/", "/proc/thread-self/", f"/proc/{self._drive.process}/")
        if self._act is Act.CONTROL:
            self._refuse(f"a command to {path}")
        elif self._act in (Act.OPEN, Act.LOCK) and (
            path.startswith(own) or places.HARMLESS_DEVICE.match(path)
        ):
            self._stopped.let_through()
        elif os.path.lexists(path) == is_new:
            self._stopped.fail(errno.EEXIST if is_new else errno.ENOENT)
        else:
            self._refuse(f"a change to {path}")

    def _pretend(self) -> None:
        if self._act is Act.LOCK and (self._drive.is_private(self.path) or not self._targets.are_plain):
            self._stopped.let_through()
        else:
            os.lstat(self._shadow.place_of(self.path))
            self._tell_of_change()
            self._stopped.give()

    def _change(self) -> None:
        act, path, paths, drive = self._act, self.path, self._paths, self._drive
        if self._is_caching_bytecode() or all(map(drive.is_private, paths)):
            return self._repeat_at(paths)
        if any(map(drive.is_private, paths)):
            # Callers then copy.
            raise failure(errno.EXDEV)
        exists = os.path.lexists(place := self._shadow.place_of(path))
        if act is Act.OPEN:
            return self._open(exists)
        if act is not Act.CREATE:
            os.lstat(self._shadow.place_of(paths[0]))
        elif exists:
            raise failure(errno.EEXIST)
        if act is Act.ALTER and os.path.isdir(place) and not self._shadow.has(path):
            return self._stopped.fail(errno.EISDIR) if self._call.name == "truncate" else self._pretend()
        for each in paths if act is not Act.ALTER else ():
            self._check_may_write(os.path.dirname(each))
        if act is Act.REMOVE:
            self._shadow.remove(path, is_folder=self._targets.is_a_folder)
            self._tell_of_change()
            return self._stopped.give()
        if places.is_temporary(path) and not exists:
            if self._targets.is_a_folder and self._targets.mode == _PRIVATE_FOLDER:
                drive.make_private_folder(path)
                return self._stopped.give()
            if drive.is_own(paths[0]):
                drive.own.add(path)
        return self._repeat_at([self._shadow.take(each) for each in paths], is_news=True)

    def _is_caching_bytecode(self) -> bool:
        """Bytecode is cached for real, or each re-drive would compile everything anew."""
        if self._act not in (Act.OPEN, Act.CREATE, Act.MOVE) or not all(map(places.is_bytecode, self._paths)):
            return False
        folder, _, name = self.path.partition("/__pycache__")
        source = f"{folder}{name.partition('.')[0]}.py"
        return not (self._shadow.has(source) or self._shadow.has(self.path))

    def _open(self, exists: bool) -> None:
        how, path, drive = self._targets.how, self.path, self._drive
        if how & os.O_TMPFILE == os.O_TMPFILE:
            # Its callers then make a file with a name, and remove it.
            raise failure(errno.EOPNOTSUPP)
        if exists and how & os.O_CREAT and how & os.O_EXCL:
            raise failure(errno.EEXIST)
        if not exists and not how & os.O_CREAT:
            raise failure(errno.ENOENT)
        keeps_content = exists and not how & os.O_TRUNC
        if exists and not self._shadow.has(path):
            if stat.S_ISDIR(mode := os.lstat(path).st_mode):
                raise failure(errno.EISDIR)
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                return self._refuse(f"a write to the pipe or device {path}")
            if keeps_content and how & os.O_RDWR:
                self._note_read()
        self._check_may_write(path if exists else os.path.dirname(path))
        if how & os.O_EXCL and self._targets.mode == _PRIVATE_FILE and places.is_temporary(path):
            drive.own.add(path)
        place = self._shadow.take(path, content=keeps_content)
        if keeps_content and not drive.is_own(path):
            # A database is opened so even to be read.
            drive.opened.setdefault(path, os.lstat(place).st_mtime_ns)
        return self._repeat_at([place], is_news=not keeps_content)

    def _check_may_write(self, path: str) -> None:
        """What would fail for real must fail here, since programs try folders until one works."""
        is_real = not self._shadow.has(path) and os.path.exists(path)
        if is_real and not os.access(path, os.W_OK, effective_ids=True):
            if not places.is_bytecode(self.path):
                self._drive.tell(Kind.DROPPED, f"a change to {self.path}, which this user may not make")
            raise failure(errno.EACCES)


class Targets:
    """The files that a stopped call names, and a way to make the same call on other files."""

    def __init__(self, call: Watched, stopped: Stopped, shadow: Shadow) -> None:
        self._call, self._stopped, self._shadow = call, stopped, shadow
        self._flags = stopped.args[at] if (at := call.position_of("flags")) else 0
        # The O_ flags.
        self.how = _how_of(call, stopped)
        # Whether the kernel, left to itself, would come to the same files.
        self.are_plain = True
        # Each is whole and has no link in it. It is empty for a descriptor of something that is on no disk.
        self.paths = [self._path_in(at) for at, role in enumerate(call.roles) if role in _FILES]

    @property
    def mode(self) -> int:
        """The mode of the file or folder that the call makes."""
        return self._stopped.args[len(self._call.roles) - 1]

    @property
    def is_a_folder(self) -> bool:
        return self._call.name.startswith(("mkdir", "rmdir")) or (
            self._call.act is Act.REMOVE and bool(self._flags & _REMOVE_FOLDER)
        )

    @property
    def is_lstat(self) -> bool:
        return self._call.name == "lstat" or bool(self._flags & _NO_FOLLOW)

    def _path_in(self, at: int) -> str:
        thread, args, roles = self._stopped.thread, self._stopped.args, self._call.roles
        folder = args[at - 1] if at and roles[at - 1] == "at" else _HERE
        given = threads.read_text(thread, args[at]) if roles[at] != "fd" and args[at] else ""
        if not given:
            if roles[at] != "fd" and args[at] and not self._flags & AT_EMPTY_PATH:
                raise failure(errno.ENOENT)
            return self._behind(args[at] if roles[at] == "fd" else folder)
        if not given.startswith("/"):
            if not (base := self._behind(folder)):
                raise failure(errno.ENOENT)
            given = f"{base}/{given}"
        path = self._shadow.resolve(self._as_seen(given), follow=(follows := self._follows(at)))
        found = _DESCRIPTOR.fullmatch(path)
        if found and int(found[1]) > 2 and (follows or found[2]) and (behind := self._behind(int(found[1]))):
            path = self._shadow.resolve(behind + found[2], follow=follows)
        self.are_plain &= not self._shadow.taken or path == os.path.normpath(given)
        return path

    def _follows(self, at: int) -> bool:
        if self._call.name == "linkat":
            return at == 1 and bool(self._flags & _FOLLOW)
        is_exclusive = self.how & os.O_CREAT and self.how & os.O_EXCL
        is_asked_not_to = self._flags & _NO_FOLLOW or self.how & os.O_NOFOLLOW or is_exclusive
        return self._call.roles[at] == "path" and not is_asked_not_to

    def _behind(self, descriptor: int) -> str:
        path = threads.path_of(self._stopped.thread, descriptor)
        is_gone = path.endswith(" (deleted)") and not os.path.lexists(path)
        return self._as_seen(path) if path.startswith("/") and not is_gone else ""

    def _as_seen(self, path: str) -> str:
        """A descriptor that came from a copy shows where it really is."""
        seen = self._shadow.home.as_seen(path)
        self.are_plain &= seen == path
        return seen

    def repeat_at(self, places: list[str]) -> int:
        """Makes the call here, and gives its result, which `hand_over` passes on."""
        call, stopped, remaining = self._call, self._stopped, iter(places)
        answer = ctypes.create_string_buffer(_LARGEST_ANSWER)
        args: list[Any] = []
        for role, value in zip(call.roles, stopped.args, strict=False):
            if role in _FILES:
                args += [_HERE] * (role == "fd") + [os.fsencode(next(remaining))]
            elif role == "text":
                args.append(os.fsencode(threads.read_text(stopped.thread, value)))
            elif role == "times":
                args.append(threads.read(stopped.thread, value, _TIMES) if value else None)
            elif role == "how":
                # The supervisor must not wait for a pipe's other end, and cannot hand over a bare path.
                args.append(value & ~os.O_PATH | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC)
            elif role == "flags":
                args.append(value & ~(AT_EMPTY_PATH | _FOLLOW))
            else:
                args.append(
                    {"at": _HERE, "out": answer, "size": min(value, _LARGEST_ANSWER)}.get(role, value)
                )
        result = kernel.call(_BY_PATH.get(call.name, call.name), *args)
        if (out := call.position_of("out")) is not None:
            size = (
                min(result, stopped.args[at])
                if (at := call.position_of("size"))
                else _SIZES.get(call.name, _STAT)
            )
            threads.write(stopped.thread, stopped.args[out], answer.raw[:size])
        return result

    def hand_over(self, result: int) -> None:
        if self._call.act is not Act.OPEN:
            return self._stopped.give(result)
        try:
            os.set_blocking(result, not self.how & os.O_NONBLOCK)
            return self._stopped.give_descriptor(result, self.how)
        finally:
            os.close(result)
