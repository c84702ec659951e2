"""Replaces the files and sockets that a fork inherits, since the guard does not watch writes to them."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import re
import socket
import stat
from collections.abc import Callable, Container
from pathlib import Path

from redrive.engine.guard import kernel, notices
from redrive.engine.guard.client import Kind

_LARGEST = 16 << 20
_SHARED = re.compile(r"^(\w+)-(\w+) rw.s (\w+) \S+ \d+ *(.*)$", re.MULTILINE)
_FIXED = 0x10


def replace_all(keep: Container[int]) -> None:
    """Gives each descriptor a harmless stand-in, but for `keep` and the standard streams."""
    # The listing's own descriptor is closed by now, and a stand-in will take its number.
    numbers = [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]
    for descriptor in numbers:
        if descriptor > 2 and descriptor not in keep:
            _replace(descriptor)
    for start, end, offset, path in _SHARED.findall(Path("/proc/self/maps").read_text(errors="replace")):
        with contextlib.suppress(OSError):
            _make_private(int(start, 16), int(end, 16) - int(start, 16), int(offset, 16), path)


def _replace(descriptor: int) -> None:
    link, found = f"/proc/self/fd/{descriptor}", os.fstat(descriptor)
    flags, name = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.readlink(link)
    # Such as a copy of standard output.
    if stat.S_ISDIR(found.st_mode) or (name.startswith("/dev/") and stat.S_ISCHR(found.st_mode)):
        return
    stand_in = None
    with contextlib.suppress(OSError):
        if stat.S_ISREG(found.st_mode):
            stand_in = _for_file(descriptor, link, name, flags, found)
        elif stat.S_ISSOCK(found.st_mode) or stat.S_ISFIFO(found.st_mode):
            stand_in = _for_connection(descriptor, found)
    if stand_in is None:
        # Such as a loop's `epoll`, which the host goes on using.
        stand_in = os.open(os.devnull, os.O_RDONLY)
    os.dup2(stand_in, descriptor, os.get_inheritable(descriptor))
    os.close(stand_in)


def _for_file(descriptor: int, link: str, name: str, flags: int, found: os.stat_result) -> int:
    """A stand-in for a file. Even to read, the fork needs a position of its own."""
    position, access = os.lseek(descriptor, 0, os.SEEK_CUR), flags & os.O_ACCMODE
    if access == os.O_RDONLY or (access == os.O_RDWR and found.st_size > _LARGEST):
        stand_in = os.open(link, os.O_RDONLY)
    else:
        stand_in = kernel.file_in_memory()
        if access == os.O_RDWR:
            os.sendfile(stand_in, descriptor, 0, found.st_size)
        os.utime(stand_in, (0, 0))
        fcntl.fcntl(stand_in, fcntl.F_SETFL, flags & os.O_APPEND)
        if found.st_nlink:
            watched = os.dup(stand_in)
            _note_if(lambda: os.fstat(watched).st_mtime, Kind.DIVERTED, name)
    os.lseek(stand_in, position, os.SEEK_SET)
    return stand_in


def _for_connection(descriptor: int, found: os.stat_result) -> int:
    """A socket that takes what is sent, as far as its buffer goes, and has nothing to say."""
    ours, theirs = socket.socketpair()
    ours.shutdown(socket.SHUT_WR)
    theirs.setblocking(False)
    if peer := _peer_of(descriptor) if stat.S_ISSOCK(found.st_mode) else "a pipe":
        ours.setblocking(False)
        # The hooks know a connection that leads out by its peer's having a name.
        ours.bind("")
        what = f"sending to {peer}, which was open before the replay"
        _note_if(lambda: ours.recv(1, socket.MSG_PEEK), Kind.DROPPED, what)
    else:
        ours.detach()
    return theirs.detach()


def _peer_of(descriptor: int) -> str:
    """Empty for a pair of sockets, by which a loop wakes itself."""
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as connection:
        peer = connection.getpeername()
        return f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else os.fsdecode(peer).replace("\0", "@")
    return ""


def _make_private(start: int, size: int, offset: int, path: str) -> None:
    """Remaps memory that the host shares with a file or another process, so that changes stay here."""
    access, private = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _FIXED
    if os.path.isfile(path):
        with open(path, "rb", buffering=0) as file:
            kernel.call("mmap", start, size, access, private, file.fileno(), offset)
        _note_if(lambda: _has_copied_pages(start), Kind.DIVERTED, path)
    elif path.endswith("(deleted)"):
        content = ctypes.string_at(start, size)
        kernel.call("mmap", start, size, access, private | mmap.MAP_ANONYMOUS, -1, 0)
        ctypes.memmove(start, content, size)


def _has_copied_pages(start: int) -> bool:
    described = Path("/proc/self/smaps").read_text(errors="replace").partition(f"\n{start:x}-")[2]
    found = re.search(r"^Anonymous: +(\d+)", described, re.MULTILINE)
    return bool(found and int(found[1]))


def _note_if(was_used: Callable[[], object], kind: Kind, what: str) -> None:
    def look() -> None:
        with contextlib.suppress(OSError):
            if was_used():
                notices.add(kind, what, is_native=True)

    notices.stand_in_checks.append(look)
