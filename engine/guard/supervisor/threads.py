"""What /proc shows of a guarded thread: its memory, its open files and its family."""

import contextlib
import ctypes
import inspect
import os
import re
import struct
from collections.abc import Iterator
from typing import Any

from redrive.engine.guard import kernel

# Without the hooks, which a caller of `redrive.replay` has: each system call that stops waits for these.
_UNHOOKED: list[Any] = [os.open, os.pread, os.close, os.readlink]
_open, _read, _close, _readlink = map(inspect.unwrap, _UNHOOKED)
_LONGEST_PATH = 4096
_HERE = -100
# ARM keeps a tag in an address's top byte.
_UNTAGGED = (1 << 56) - 1
_FAMILY = re.compile(rb"\nTgid:\s+(\d+).*?\nPPid:\s+(\d+)", re.DOTALL)


def as_int(register: int) -> int:
    """Only the lower half of a register holds a C `int`."""
    return ctypes.c_int(register).value


def _contents(path: str, size: int, offset: int = 0) -> bytes:
    file = _open(path, os.O_RDONLY)
    try:
        data: bytes = _read(file, size, offset)
        return data
    finally:
        _close(file)


def read(thread: int, address: int, size: int) -> bytes:
    return _contents(f"/proc/{thread}/mem", size, address & _UNTAGGED)


def read_text(thread: int, address: int) -> str:
    return os.fsdecode(read(thread, address, _LONGEST_PATH).partition(b"\0")[0])


def write(thread: int, address: int, data: bytes) -> None:
    """Writes to a thread's memory. Not through /proc, which a sandbox around the supervisor may forbid."""
    source = ctypes.create_string_buffer(data)
    here, there = (struct.pack("PN", at, len(data)) for at in (ctypes.addressof(source), address & _UNTAGGED))
    kernel.call("process_vm_writev", thread, here, 1, there, 1, 0)


def path_of(thread: int, descriptor: int = _HERE) -> str:
    """The path of an open file or the working folder. What is on no disk has a name such as "pipe:[17]"."""
    descriptor = as_int(descriptor)
    path: str = _readlink(f"/proc/{thread}/cwd" if descriptor == _HERE else f"/proc/{thread}/fd/{descriptor}")
    return path


def process_behind(thread: int, descriptor: int) -> int:
    found = re.search(rb"\nPid:\s+(\d+)", _contents(f"/proc/{thread}/fdinfo/{as_int(descriptor)}", 4096))
    return int(found[1]) if found else -1


def protocol_of(thread: int, descriptor: int) -> str:
    """A socket's protocol, such as "TCP", "UDPv6", "UNIX-STREAM", or "UNIX" for datagrams."""
    return (
        os.getxattr(f"/proc/{thread}/fd/{as_int(descriptor)}", "system.sockprotoname").rstrip(b"\0").decode()
    )


def children_of(thread: int) -> list[int]:
    return list(map(int, _contents(f"/proc/{thread}/task/{thread}/children", 1 << 16).split()))


def ancestry(thread: int) -> Iterator[int]:
    """The thread's process, that one's parent, and so on."""
    with contextlib.suppress(OSError):
        while thread > 1 and (found := _FAMILY.search(_contents(f"/proc/{thread}/status", 1024))):
            yield int(found[1])
            thread = int(found[2])
