"""Objects' addresses in text, as in `<Cart object at 0x7f3a5c001230>`. They differ in every process.

A number counts as one only if a `repr` would put it there and it points into this process's memory. So
data, such as a checksum or an address in another program, is still compared.
"""

import ctypes
import functools
import mmap
import os
import re
from collections.abc import Callable

_COLOURS = r"(?:\x1b\[[\d;]*m)*"
# After "at", or where a line was wrapped just after that.
_NUMBER = re.compile(rf"(?m)(?: at |^ *(?={_COLOURS}0x\w+{_COLOURS}>)){_COLOURS}0x([0-9a-fA-F]{{6,16}})\b")
_PYTHONS_OWN = re.compile(r"(?:<[^<>]*(?:<\w+>[^<>]*)* object(?: \S+)?|<function \S+) at 0x\Z")
# Characters that are searched for the start of such a `repr`.
_LONGEST_NAME = 300
# Smaller numbers are too often data. They are addresses only in a Python that is loaded at a fixed one.
_HIGH = 1 << 32
# A dead object's memory may have gone back to the system, in arenas of this size, but seldom all around it.
_ARENA, _ARENAS_AROUND = 1 << 20, 256
_MS_ASYNC = 1


def as_recorded(recorded: str, now: str, start: int = 0) -> str:
    """`now` from `start` on, with each address replaced by the one that has the same turn in `recorded`."""
    parts, done = list[str](), start
    for old, new in zip(_NUMBER.finditer(recorded), _NUMBER.finditer(now), strict=False):
        if new.start(1) >= start and old[1] != new[1] and _may_be_address(old) and _is_address(new):
            parts += now[done : new.start(1)], old[1]
            done = new.end(1)
    return "".join([*parts, now[done:]])


def _is_pythons_own(number: re.Match[str]) -> bool:
    end = number.start(1)
    return bool(_PYTHONS_OWN.search(number.string, max(end - _LONGEST_NAME, 0), end))


def _may_be_address(number: re.Match[str]) -> bool:
    value = int(number[1], 16)
    return value % ctypes.sizeof(ctypes.c_void_p) == 0 and (value >= _HIGH or _is_pythons_own(number))


def _is_address(number: re.Match[str]) -> bool:
    """Whether it is one in this process."""
    if not _may_be_address(number):
        return False
    if os.name != "posix":
        return _is_pythons_own(number)
    value = int(number[1], 16)
    around = (value + each * _ARENA for each in range(-_ARENAS_AROUND, _ARENAS_AROUND))
    return _is_mapped(value) or (_is_pythons_own(number) and any(map(_is_mapped, around)))


def _is_mapped(address: int) -> bool:
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    return address > 0 and _msync()(page, ctypes.c_size_t(1), _MS_ASYNC) == 0


@functools.cache
def _msync() -> Callable[..., int]:
    """It fails for a page that is not mapped, and does nothing to an ordinary one."""
    return ctypes.CDLL(None).msync
