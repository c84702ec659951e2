"""The life cycle of a run's folder: it is made in staging, held by its one writer, published and deleted.

The writer holds the run's lock exclusively, and whoever removes the run shares it. A reader tries for a
shared lock, to see whether the run is active. The staging lock is held while a folder enters staging or is
deleted there.
"""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from redrive.store.disk.changes import CHANGED, INDEX
from redrive.store.disk.locks import LOCK, FolderLock, why_locks_are_local
from redrive.store.errors import RedriveError
from redrive.store.files import open_private, sync

RUNS = "runs"
STAGING = "staging"
LEDGER = "removed"
_OWN_NAMES = (RUNS, STAGING, LEDGER, LOCK, INDEX, CHANGED, ".gitignore")


class StoreFolder(Protocol):
    """What shipping and pruning need of a `Store`, which lies above them."""

    path: Path

    def ids(self) -> list[str]: ...


def _run_lock(folder: Path, **how: bool) -> FolderLock:
    return FolderLock(folder, folder / LOCK, **how)


def _trusted_lock(folder: Path, *, shared: bool) -> FolderLock:
    """A run's lock for deleting it or adding to it, which takes knowing that no other host is writing it."""
    local = why_locks_are_local(folder)
    lock = _run_lock(folder, shared=shared, wait=False, create=True)
    if why := local or (lock.failure and f"its file system answers {lock.failure.strerror!r}"):
        lock.release()
        raise Unlockable(
            f"Run {folder.name} is left as it is, since another host may be writing it: {why}. "
            "Keep the store on a local disk, or on a mount whose locks reach the server."
        )
    return lock


class Unlockable(RedriveError):
    """The store's file system cannot say whether another host holds a run."""


def is_held(folder: Path) -> bool:
    """Whether a writer has the run open."""
    try:
        _run_lock(folder, shared=True, wait=False).release()
    except BlockingIOError:
        return True
    return False


def sync_folder(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(fd)
    finally:
        os.close(fd)


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        # The folder that holds the store need not be readable.
        with contextlib.suppress(PermissionError):
            sync_folder(path.parent)


def belongs_to(store: Path, path: Path) -> bool:
    """Whether writing or removing a run may touch `path`. The store may hold the user's files too."""
    inside = path.relative_to(store).parts if path.is_relative_to(store) else ()
    return bool(inside) and inside[0].startswith(_OWN_NAMES)


def make_store(store: Path) -> None:
    """Creates the store, with a .gitignore since runs hold private data, unless its folder exists."""
    if not store.is_dir():
        _make_folder(store)
        with open_private(store / ".gitignore", os.O_TRUNC) as file:
            file.write(b"# Made by redrive.\n*\n")


@contextlib.contextmanager
def _staging(store: Path) -> Iterator[Path]:
    """The staging folder, locked so that nobody sweeps a new folder before its writer holds it."""
    make_store(store)
    _make_folder(store / STAGING)
    with FolderLock(store / STAGING, store / f"{STAGING}.{LOCK}", create=True):
        yield store / STAGING


def sweep(store: Path) -> None:
    """Delete what killed processes left in staging."""
    with _staging(store) as staging:
        for folder in staging.iterdir():
            with contextlib.suppress(OSError, Unlockable):
                _discard_abandoned(folder)


def _discard_abandoned(folder: Path) -> None:
    """Raises `BlockingIOError` if it is held."""
    _trusted_lock(folder, shared=True).release()
    # Over NFS its name here may still lead to it after it was published. Renaming asks the server.
    _delete_moved(folder.rename(folder.with_name(_unused_name())))


def _unused_name() -> str:
    return f".{os.urandom(8).hex()}"


def _delete_moved(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except OSError as error:
        # NFS hides an open file under another name until it is closed. The next sweep takes the rest.
        if error.errno not in (errno.ENOTEMPTY, errno.EBUSY):
            raise


def at_rest(folder: Path) -> FolderLock:
    """A lock that keeps writers away from a run. Raises `RedriveError` if it has one already."""
    try:
        return _trusted_lock(folder, shared=True)
    except BlockingIOError:
        raise RedriveError(f"Run {folder.name} is still being written: stop its process first.") from None


def delete(store: Path, id: str) -> None:
    """Deletes a run. It is moved out first, so that it is never seen half deleted."""
    folder = store / RUNS / id
    with _staging(store) as staging:
        doomed = folder.rename(staging / _unused_name())
        sync_folder(folder.parent)
        _delete_moved(doomed)


class Taken(RedriveError):
    """The id belongs to another run."""


class NewFolder:
    """A run's folder, held by its writer. It stays in staging, reserving its id, until it is published."""

    def __init__(self, store: Path, id: str) -> None:
        self.id = id
        self.published = False
        self._target = store / RUNS / id
        make_store(store)
        _make_folder(store / RUNS)
        with _staging(store) as staging:
            self.path = staging / id
            try:
                _discard_abandoned(self.path)
            except FileNotFoundError:
                pass
            except (BlockingIOError, Unlockable):
                raise Taken(f"Run {id} is already being written in {store}: choose another id.") from None
            if os.path.lexists(self._target):
                raise Taken(f"Run {id} already exists in {store}: choose another id, or remove it.")
            self.path.mkdir(0o700)
            self._lock = _run_lock(self.path, create=True)

    def publish(self) -> None:
        """Moves it among the runs. Safe to call again after it was interrupted."""
        if self.path != self._target and self.path.exists():
            sync_folder(self.path)
            self.path.rename(self._target)
        self.path = self._target
        sync_folder(self._target.parent)
        self.published = True

    def release(self) -> None:
        if self.path != self._target:
            shutil.rmtree(self.path, ignore_errors=True)
        self._lock.release()


class OldFolder(NewFolder):
    """The folder of a run that is being resumed, held by its next writer."""

    def __init__(self, store: Path, id: str) -> None:
        self.id, self.published = id, True
        self.path = self._target = store / RUNS / id
        # A reader holds the lock for an instant, to see whether anyone else does.
        for _ in range(20):
            with contextlib.suppress(BlockingIOError):
                self._lock = _trusted_lock(self.path, shared=False)
                return
            time.sleep(0.005)
        raise Taken(f"Run {id} is being written by another process.")
