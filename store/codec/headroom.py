"""How much more memory this process can take.

Asking first is the only safe way: native code aborts when an allocation fails, and a container's limit kills.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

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


def headroom(root: Path = Path("/")) -> float:
    """In bytes. Infinite where the system does not say."""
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
    """The one that follows `name` at the start of a line, or 0."""
    found = re.search(rf"^{name}\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0
