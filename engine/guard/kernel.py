"""System calls that Python has no function for."""

import ctypes
import functools
import os
from typing import Any

import system_calls

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
_DUMPABLE, _NO_NEW_PRIVILEGES, _PARENT_DEATH_SIGNAL = 4, 38, 1
_CLOSE_ON_EXEC = 1
_CAPABILITIES_VERSION = 0x2008_0522
# Those that let root read any file, and become another user.
_HARMLESS_CAPABILITIES = 0b1100_0110


@functools.cache
def numbers() -> dict[str, int]:
    """This processor's system calls, by name."""
    machine = os.uname().machine
    table: dict[str, int] = system_calls.syscalls().load_arch_table(
        {"aarch64": "arm64"}.get(machine, machine)
    )
    return table


def call(name: str, *args: Any) -> int:
    given = (ctypes.c_long(each) if isinstance(each, int) else each for each in args)
    result: int = _libc.syscall(ctypes.c_long(numbers()[name]), *given)
    if result == -1:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def file_in_memory() -> int:
    """Some builds of Python lack `os.memfd_create`."""
    return call("memfd_create", b"redrive", _CLOSE_ON_EXEC)


def let_parent_look() -> None:
    """A process that has changed its user hides its memory, and so the arguments of its calls."""
    call("prctl", _DUMPABLE, 1, 0, 0, 0)


def end_with_parent(signal: int) -> None:
    call("prctl", _PARENT_DEATH_SIGNAL, signal, 0, 0, 0)


def gain_no_privileges() -> None:
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def drop_privileges() -> None:
    """Root can then no longer change the machine: its routes, clock, mounts or modules."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    call("capget", header, sets)
    # The effective, permitted and inheritable sets, and then the upper half of each.
    for at in range(6):
        sets[at] &= _HARMLESS_CAPABILITIES if at < 3 else 0
    call("capset", header, sets)
