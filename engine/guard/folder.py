"""The supervisor's temporary folder: the throwaway copies, and links to its process's private folders."""

import contextlib
import os
import shutil
from pathlib import Path

_PREFIX = "redrive-guard-"
_PRIVATE = "private-"


def unused_name() -> str:
    """Makes up a path for the folder, without `tempfile`, whose choice of names is the agent's."""
    usable = (
        each for each in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp") if each and os.access(each, os.W_OK)
    )
    return os.path.join(os.path.realpath(next(usable, "/dev/shm")), f"{_PREFIX}{os.urandom(8).hex()}")


class Folder:
    """The folder, made when first needed. It is locked, so that one left by a kill can be told apart."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lock: int | None = None

    def make(self) -> None:
        import fcntl

        if self._lock is None:
            _sweep(Path(self.path).parent)
            # Under its own name only once it is locked.
            os.mkdir(unnamed := self.path.replace(_PREFIX, f".{_PREFIX}"), 0o700)
            self._lock = os.open(unnamed, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            os.rename(unnamed, self.path)

    def as_seen(self, path: str) -> str:
        """The path that a place in any of the copies stands for. Any other path stands for itself."""
        name, _, inside = path.removeprefix(f"{self.path}/").partition("/")
        return f"/{inside}" if name.isdigit() else path

    def remove_later(self, private: str) -> None:
        self.make()
        os.symlink(private, f"{self.path}/{_PRIVATE}{os.urandom(8).hex()}")

    def close(self) -> None:
        remove(self.path)
        if self._lock is not None:
            os.close(self._lock)


def remove(path: str) -> None:
    if os.path.isdir(path):
        for link in Path(path).glob(f"{_PRIVATE}*"):
            shutil.rmtree(link.readlink(), ignore_errors=True)
        shutil.rmtree(path, ignore_errors=True)


def _sweep(temporary: Path) -> None:
    """Removes the folders that killed supervisors have left behind."""
    import fcntl

    for folder in temporary.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock).st_uid == os.geteuid():
                    remove(os.fspath(folder))
            finally:
                os.close(lock)
