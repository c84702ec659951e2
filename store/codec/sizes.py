"""Compares a value's size with the memory that is left, so that one too large only raises `MemoryError`.

Asking first is the only safe way: native code aborts when an allocation fails, and a container's limit kills.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LEAVES = frozenset({type(None), bool, int, float, str, bytes})
# Bytes. Below this, asking how much memory is left would take longer than the work.
LARGE = 1 << 20
# About what an item takes beside its text.
ITEM = 9
# How many times over a value is in memory, at most, on its way to the disk.
COPIES_TO_LOG = 6

# Twice the log's own limit, since sizes here are estimates.
_LARGEST = 1 << 29
_NUMBERS = LEAVES - {str, bytes}
_DEEPEST = 10
# A list that holds itself many times would make each level that many times longer.
_MOST_CONTAINERS = 1 << 20

# Each limit of the process, and the line of its status that counts against it.
_LIMITS = {"Max address space": "VmSize:", "Max data size": "VmData:"}
# For each version of control groups: its line in /proc/self/cgroup, its folder, and its names for the limit,
# the usage, and the part of that which is only cached files.
_GROUPS = (
    (r"^0::/(.*)", "sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    (
        r":memory:/(.*)",
        *("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ),
)


def plain_size(value: Any) -> int | None:
    """Roughly the size of `value` if it holds only JSON-like data, which CBOR takes as it is. Else None."""
    level: list[Any] = [(value,)]
    size = 0
    for _ in range(_DEEPEST):
        below = []
        for items in level:
            size += ITEM * len(items)
            if type(items) is dict:
                for key in items:
                    if type(key) is not str:
                        return None
                    size += len(key)
                items = items.values()
            for each in items:
                cls = type(each)
                if cls is str:
                    # Python keeps other text in about as many bytes as UTF-8 does.
                    size += len(each) if each.isascii() else each.__sizeof__()
                elif cls is dict or cls is list:
                    below.append(each)
                elif cls is bytes:
                    size += len(each)
                elif cls not in _NUMBERS:
                    return None
            if len(below) > _MOST_CONTAINERS:
                return None
        if not below:
            return size
        level = below
    return None


def has_room(size: int) -> bool:
    return headroom() >= size


def need_room(size: int, copies: int) -> None:
    if size > _LARGEST:
        raise MemoryError("a value is too large for the log")
    if size > LARGE and not has_room(size * copies):
        raise MemoryError(f"there is too little memory left for a value of {size >> 20} MiB")


def headroom(root: Path = Path("/")) -> float:
    """How many more bytes this process can take. Infinite where the system does not say."""
    return min(_under_each_limit(root), default=float("inf"))


def _under_each_limit(root: Path) -> Iterator[int]:
    limits, status = _text(root / "proc/self/limits"), _text(root / "proc/self/status")
    for name, counted in _LIMITS.items():
        if limit := _number(limits, name):
            yield limit - 1024 * _number(status, counted)
    machine = _text(root / "proc/meminfo")
    if available := _number(machine, "MemAvailable:"):
        yield 1024 * (available + _number(machine, "SwapFree:"))
    for line, mount, most, used, cached in _GROUPS:
        if found := re.search(line, _text(root / "proc/self/cgroup"), re.MULTILINE):
            # The limit may be on any group above ours. A container sees its own as the root.
            for group in (Path(found[1]), *Path(found[1]).parents):
                folder = root / mount / group
                if limit := _number(_text(folder / most)):
                    yield (
                        limit - _number(_text(folder / used)) + _number(_text(folder / "memory.stat"), cached)
                    )


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_bytes().decode("latin-1")
    return ""


def _number(text: str, name: str = "") -> int:
    """The number that follows `name` at the start of a line, or 0."""
    found = re.search(rf"^{name}\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0
