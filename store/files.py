"""Writing the small files of a store, which only its owner may read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO


def open_private(path: Path, how: int) -> BinaryIO:
    """`how` is `os.O_APPEND`, `os.O_TRUNC` or `os.O_EXCL`."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | how, 0o600), "wb")


def write_synced(path: Path, how: int, pieces: Iterable[bytes]) -> None:
    with open_private(path, how) as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
