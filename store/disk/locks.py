"""Locks on a store's folders, which hold across hosts and end with their process, however that dies.

Each is two locks. An `flock` on the folder needs no file and no right to write, but a network file system
keeps it on the host that took it. A lock on a regular file is carried to the server. That file serves
nothing else, and is opened only once the folder is locked: some file systems end a process's lock when it
closes any descriptor of the file.
"""

import contextlib
import errno
import functools
import os
import struct
import sys
import weakref
from pathlib import Path

from redrive.store.system import IS_WINDOWS, after_fork

if not IS_WINDOWS:
    import fcntl

LOCK = "lock"
# Far past the end, since SMB keeps others from reading what is locked.
_LOCKED_BYTE = 1 << 30
# F_OFD_SETLK and F_OFD_SETLKW, which a Python that was built for an old Linux has no names for.
_SET, _SET_OR_WAIT = 37, 38
_TABLE = Path("/proc/self/mountinfo")
# The mount options (of NFS, SMB and Lustre) and the file systems that keep locks from their server.
_OPTIONS = frozenset({"nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock"})
_TYPES = ("fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone")

_locks: "weakref.WeakSet[FolderLock]" = weakref.WeakSet()


class FolderLock:
    """A lock on a folder, taken when it is made. Without `file` it holds on this host only.

    Raises `BlockingIOError` if it is held and may not `wait`.
    """

    def __init__(
        self,
        folder: Path,
        file: Path | None = None,
        *,
        shared: bool = False,
        wait: bool = True,
        create: bool = False,
    ) -> None:
        self._folder_fd = self._file_fd = -1
        # Why the file system would not lock the file. Whoever would destroy something must look here.
        self.failure: OSError | None = None
        how = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        self._folder_fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        _locks.add(self)
        try:
            fcntl.flock(self._folder_fd, how)
            if file:
                self._lock(file, how, os.O_CREAT if create else 0)
        except BaseException:
            self.release()
            raise

    def _lock(self, file: Path, how: int, flags: int) -> None:
        flags |= os.O_NONBLOCK | (os.O_RDONLY if how & fcntl.LOCK_SH else os.O_RDWR)
        try:
            self._file_fd = os.open(file, flags, 0o600)
        except OSError as error:
            # Nobody holds a file that is not there, and nothing is harmed in a store that is read-only.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS) and os.path.exists(file):
                self.failure = error
            return
        try:
            _lock_file(self._file_fd, how)
        except (BlockingIOError, PermissionError) as error:
            raise BlockingIOError(errno.EAGAIN, error.strerror) from None
        except OSError as error:
            self.failure = error

    def release(self) -> None:
        # Explicit, because a child that was just forked may not have closed its copy yet.
        if self._file_fd >= 0:
            with contextlib.suppress(OSError):
                _lock_file(self._file_fd, fcntl.LOCK_UN)
        if self._folder_fd >= 0:
            fcntl.flock(self._folder_fd, fcntl.LOCK_UN)
        self.forget()

    def forget(self) -> None:
        """Close this process's copy, which leaves the lock with any process that shares it."""
        descriptors, self._folder_fd, self._file_fd = (self._folder_fd, self._file_fd), -1, -1
        for fd in descriptors:
            if fd >= 0:
                os.close(fd)

    __del__ = forget

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.release()


def _lock_file(fd: int, how: int) -> None:
    """Locks an open file. Not with `lockf`, whose lock ends if any code in the process closes the file."""
    if sys.platform == "linux":
        # Unlike an `flock`, the file server's own processes see this one too.
        command = _SET if how & fcntl.LOCK_NB else _SET_OR_WAIT
        kinds = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK, fcntl.LOCK_UN: fcntl.F_UNLCK}
        region = struct.pack("hhqqi4x", kinds[how & ~fcntl.LOCK_NB], os.SEEK_SET, _LOCKED_BYTE, 1, 0)
        try:
            fcntl.fcntl(fd, command, region)
            return
        except OSError as error:
            # From WSL 1 and some sandboxes, which lack that kind.
            if error.errno != errno.EINVAL:
                raise
    fcntl.flock(fd, how)


def why_locks_are_local(path: Path) -> str | None:
    """Why the network file system at `path` grants locks without telling its server. Only Linux says."""
    return _of_device(os.stat(path).st_dev)


@functools.cache
def _of_device(device: int) -> str | None:
    try:
        lines = _TABLE.read_bytes().decode(errors="replace").split("\n")
    except OSError:
        return None
    for line in lines:
        if line.split(" ")[2:3] == [f"{os.major(device)}:{os.minor(device)}"]:
            kind, *_, options = line.partition(" - ")[2].split(" ")
            if kind in _TYPES:
                return f"it is on {kind}"
            if found := _OPTIONS.intersection(options.split(",")):
                return f"it is on {kind} mounted with {max(found)}"
    return None


def store_lock(store: Path) -> FolderLock:
    """The lock for changing the index or the tombstones of removed runs."""
    return FolderLock(store, store / LOCK, create=True)


def _forget_locks() -> None:
    for lock in list(_locks):
        lock.forget()


after_fork(_forget_locks)
