"""The files that a stopped call names, and the same call made on other files."""

import ctypes
import errno
import os
import re
from typing import Any

from redrive.engine.guard import kernel, threads
from redrive.engine.guard.seccomp import AT_EMPTY_PATH, Stopped
from redrive.engine.guard.shadow import Shadow, failure
from redrive.engine.guard.watched import Act, Watched

_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HERE, _NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW = -100, 0x100, 0x200, 0x400
_FILES = ("path", "link", "fd")
_TIMES, _LARGEST_ANSWER = 32, 4096
# The size of what `stat` and its kin fill.
_STAT, _SIZES = 144 if os.uname().machine == "x86_64" else 128, {"statx": 256, "statfs": 120}
_DESCRIPTOR = re.compile(r"/proc/(?:self|thread-self)/fd/(\d+)(.*)")
# The same call on a path, for those that take a descriptor.
_BY_PATH = {"fchmod": "fchmodat"}


def _how_of(call: Watched, stopped: Stopped) -> int:
    if call.act is not Act.OPEN:
        return 0
    at = call.position_of("how")
    return os.O_CREAT | os.O_WRONLY | os.O_TRUNC if at is None else threads.as_int(stopped.args[at])


def is_read(call: Watched, stopped: Stopped) -> bool:
    return call.act is Act.LOOK or (call.act is Act.OPEN and not _how_of(call, stopped) & _CHANGING)


class Targets:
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
        """Of what the call makes."""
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
