"""Marker files that keep a start-up run in the store for as long as a server or another run needs it."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from redrive.store.disk.folders import RUNS
from redrive.store.disk.locks import LOCK, FolderLock

# A folder within a start-up's, on which its server holds a lock.
_STARTUP = "startup"
# How the name of an empty file begins, in the folder of a run that follows one.
_AFTER = "after."


def mark_follower(folder: Path, startups: Iterable[str]) -> None:
    for id in startups:
        os.close(os.open(f"{folder}/{_AFTER}{id}", os.O_CREAT | os.O_WRONLY, 0o600))


def hold(folder: Path) -> FolderLock:
    """Marks a run as a start-up, which is in use until the lock is released."""
    (folder / _STARTUP).mkdir(0o700, exist_ok=True)
    (folder / _STARTUP / LOCK).touch(0o600)
    return FolderLock(folder / _STARTUP, folder / _STARTUP / LOCK, shared=True)


def is_startup(folder: Path) -> bool:
    return os.path.isdir(folder / _STARTUP)


def is_in_use(folder: Path) -> bool:
    try:
        FolderLock(folder / _STARTUP, folder / _STARTUP / LOCK, wait=False).release()
    except BlockingIOError:
        return True
    return False


def followers(store: Path) -> dict[str, list[str]]:
    """The runs that follow each start-up."""
    found: dict[str, list[str]] = {}
    for id in os.listdir(store / RUNS):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for name in os.listdir(f"{store}/{RUNS}/{id}"):
                if name.startswith(_AFTER):
                    found.setdefault(name.removeprefix(_AFTER), []).append(id)
    return found
