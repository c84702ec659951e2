"""How a run's folder appears, is held by its one writer, and goes away."""

import contextlib
import fcntl
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from redrive.store.errors import RedriveError
from redrive.store.files import open_private, sync

RUNS = "runs"
STAGING = "staging"

_locks: "weakref.WeakSet[FolderLock]" = weakref.WeakSet()


class FolderLock:
    """An `flock` on a folder. It ends with its process, however that dies."""

    def __init__(self, path: Path, how: int = fcntl.LOCK_EX) -> None:
        self._fd = -1
        self._fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        _locks.add(self)
        try:
            fcntl.flock(self._fd, how)
        except BaseException:
            self.forget()
            raise

    def release(self) -> None:
        if self._fd >= 0:
            # Explicit, because a child that was just forked may not have closed its copy yet.
            fcntl.flock(self._fd, fcntl.LOCK_UN)
            self.forget()

    def forget(self) -> None:
        """Close this process's copy, which leaves the lock with any process that shares it."""
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = forget

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()


def _forget_locks() -> None:
    for lock in list(_locks):
        lock.forget()


os.register_at_fork(after_in_child=_forget_locks)


def is_held(folder: Path) -> bool:
    try:
        FolderLock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB).release()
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


def make_store(store: Path) -> None:
    """Runs hold prompts and customers' data, so git is kept out. A folder that is there is the user's."""
    if not store.is_dir():
        _make_folder(store)
        with open_private(store / ".gitignore", os.O_TRUNC) as file:
            file.write(b"# Made by redrive.\n*\n")


@contextlib.contextmanager
def _staging(store: Path) -> Iterator[Path]:
    """The staging folder, locked so that nobody sweeps a new folder before its writer holds it."""
    make_store(store)
    _make_folder(store / STAGING)
    with FolderLock(store / STAGING):
        yield store / STAGING


def sweep(store: Path) -> None:
    """Delete what killed processes left in staging."""
    with _staging(store) as staging:
        for folder in staging.iterdir():
            with contextlib.suppress(OSError):
                if not is_held(folder):
                    shutil.rmtree(folder)


def at_rest(folder: Path) -> FolderLock:
    """Keeps writers away from a run that has none."""
    try:
        return FolderLock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise RedriveError(f"Run {folder.name} is still being written: stop its process first.") from None


def delete(store: Path, id: str) -> None:
    """Moves the run out first, so that it is never seen half deleted."""
    folder = store / RUNS / id
    with _staging(store) as staging:
        doomed = folder.rename(staging / f".{os.urandom(8).hex()}")
        sync_folder(folder.parent)
        shutil.rmtree(doomed)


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
            with contextlib.suppress(FileNotFoundError):
                if is_held(self.path):
                    raise Taken(f"Run {id} is already being written in {store}: choose another id.")
                shutil.rmtree(self.path)
            if os.path.lexists(self._target):
                raise Taken(f"Run {id} already exists in {store}: choose another id, or remove it.")
            self.path.mkdir(0o700)
            self._lock = FolderLock(self.path)

    def publish(self) -> None:
        """Safe to call again after it was interrupted."""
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
                self._lock = FolderLock(self.path, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.005)
        raise Taken(f"Run {id} is being written by another process.")
