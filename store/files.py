"""Writing the small files of a store, which only its owner may read."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from redrive.store.system import IS_WINDOWS

if not IS_WINDOWS:
    import fcntl


def open_private(path: Path, how: int) -> BinaryIO:
    """Opens a file for writing. `how` is `os.O_APPEND`, `os.O_TRUNC`, `os.O_EXCL` or 0."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | how, 0o600), "wb")


def write_synced(path: Path, how: int, pieces: Iterable[bytes]) -> None:
    with open_private(path, how) as file:
        file.writelines(pieces)
        file.flush()
        sync(file.fileno())


def sync(fd: int) -> None:
    if not flush_drive(fd):
        os.fsync(fd)


def flush_drive(fd: int) -> bool:
    """Flushes the drive's cache, which on macOS `fsync` does not. False where there is no such command."""
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        # Not every file system has it.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, command)
            return True
    return False
