"""The small files of a store, which only its owner may read, and the records in some of them."""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterable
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


def packed_record(record: bytes, separator: bytes) -> bytes:
    """A record twice, with a checksum, so that damage at one place changes none. It must lack `separator`."""
    return 2 * b"".join([separator, _checksum(record), b" ", record, separator])


def read_records(
    file: Path, separator: bytes, is_bare: Callable[[bytes], bool] = lambda line: False
) -> list[bytes]:
    """The file's sound records, each once. `is_bare` knows those from before there were checksums."""
    try:
        lines = file.read_bytes().split(separator)
    except FileNotFoundError:
        return []
    found: dict[bytes, None] = {}
    for line in dict.fromkeys(lines):
        checksum, _, record = line.partition(b" ")
        if checksum == _checksum(record) and record:
            found[record] = None
        elif is_bare(line):
            found[line] = None
    return list(found)


def _checksum(record: bytes) -> bytes:
    return b"%08x" % zlib.crc32(record)
