"""Small records in a file, each twice and with a checksum, so that damage at one place changes none."""

import zlib
from collections.abc import Callable
from pathlib import Path


def packed(record: bytes, separator: bytes) -> bytes:
    """A record as it is stored. It must not hold the separator."""
    return 2 * b"".join([separator, _checksum(record), b" ", record, separator])


def read(file: Path, separator: bytes, is_bare: Callable[[bytes], bool] = lambda line: False) -> list[bytes]:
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
