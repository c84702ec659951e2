"""How old a stored run is. A damaged run has an age too, or `last` and `prune` would skip it."""

import contextlib
from pathlib import Path

from redrive.store.disk.pages import DATA
from redrive.store.disk.state import read_state
from redrive.store.errors import RedriveError
from redrive.store.format.chain import Damaged


def made(folder: Path) -> int:
    """When it was made or imported, in nanoseconds since the epoch."""
    try:
        return read_state(folder).made
    except (Damaged, RedriveError, OSError):
        return _modified(folder)


def last_written(folder: Path) -> int:
    return max(made(folder), _modified(folder / DATA))


def _modified(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
