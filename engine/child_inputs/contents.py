"""Reads files for their digests and the names in them, in a way that the agent cannot notice."""

import contextlib
import functools
import hashlib
import os
import stat
from collections.abc import Callable
from typing import TypeVar

from redrive.scheduler import real

T = TypeVar("T")
# In place of a digest.
GONE, UNREAD = "gone", "unread"
# Bytes, for a file that a command names and for any other.
LARGEST, LARGEST_UNNAMED = 8 << 20, 256 << 10
# Seconds within which a file may change again and keep its times.
_GRAIN = 2.1


def status_of(path: str) -> os.stat_result | None:
    """The `stat` of a regular file, and None for anything else."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


class Contents:
    """Reads files during one scan of the disk. What is made of a file is cached until the file changes."""

    def digest(self, path: str, status: os.stat_result | None, largest: int = LARGEST) -> str:
        if status is None:
            return GONE
        return (status.st_size <= largest and self.made_from(path, status, _digest)) or UNREAD

    def made_from(self, path: str, status: os.stat_result, make: Callable[[str, bytes], T]) -> T | None:
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not (cached := _slot(path, version, make)):
            # Closing a file drops every POSIX lock that the process has on it.
            if (status.st_dev, status.st_ino) in self._open_files:
                return None
            try:
                with open(path, "rb", buffering=0) as file:
                    made = make(path, file.readall())
            except OSError:
                return None
            if status.st_ctime > real.time() - _GRAIN:
                return made
            cached.append(made)
        return cached[0]  # type: ignore[return-value]

    @functools.cached_property
    def _open_files(self) -> set[tuple[int, int]]:
        """The files that this process has open for writing, on which it may have a lock."""
        import fcntl

        found = set()
        with contextlib.suppress(OSError):
            for descriptor in map(int, os.listdir("/dev/fd")):
                with contextlib.suppress(OSError):
                    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                        status = os.fstat(descriptor)
                        found.add((status.st_dev, status.st_ino))
        return found


@functools.lru_cache(8192)
def _slot(*key: object) -> list[object]:
    return []


def _digest(path: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]
