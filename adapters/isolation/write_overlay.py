"""Diverts sealed code's changes to files into nameless copies, where no supervisor does so.

That code is the top level of the agent's module as it is loaded, ambient modules, finalizers and exit
handlers. Refusing its changes would end a replay that is otherwise faithful.
"""

import contextlib
import contextvars
import errno
import fcntl
import functools
import io
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from redrive.adapters.proxies import caller_module
from redrive.engine.guard import client, notices, places
from redrive.engine.guard.client import Kind
from redrive.engine.guard.notices import Phase
from redrive.engine.run import isolation
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.patching import rebinding
from redrive.scheduler.patching.rebinding import Replacement
from redrive.scheduler.task import here
from redrive.store.errors import RedriveError

CHANGING_MODES = frozenset("wxa+")
# Which arguments name what a function changes, if not just the first.
_TARGETS = {"rename": (0, 1), "replace": (0, 1), "link": (1,), "symlink": (1,)}
_KEYWORDS = (("path", "src"), ("dst",))
_FOLDERS = (("dir_fd", "src_dir_fd"), ("dir_fd", "dst_dir_fd"))

# Not found by `tempfile`, whose choice of a folder and of names is the agent's.
ON_DISK = tuple(filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp")))
# Syncing costs nothing there, but a container gives it little room.
_IN_MEMORY = "/dev/shm"
_LONGEST_PATH = 1024

_exempt = contextvars.ContextVar("redrive.exempt", default=False)
# Temporary files and folders that this world has made, and may do with as it likes.
_own: set[str] = set()
_removed: set[str] = set()


@contextlib.contextmanager
def exempt(is_exempt: bool = True) -> Iterator[None]:
    """Lets an installed package write as it is imported: it may build a cache and then count on it."""
    token = _exempt.set(is_exempt)
    try:
        with notices.during(Phase.LIBRARY) if is_exempt else contextlib.nullcontext():
            yield
    finally:
        _exempt.reset(token)


def is_importing() -> bool:
    return _exempt.get()


def _is_by_the_store() -> bool:
    """Whether the caller is the store, as when a rerun logs its new run."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users_frame(frame):
        if frame.f_globals.get("__name__", "").startswith("redrive.store."):
            return True
        frame = frame.f_back
    return False


def must_leave(path: Any, dir_fd: int | None = None) -> bool:
    """Whether the caller is sealed, and must leave `path` as it is."""
    if (
        here.task
        or client.lets_files_change
        or not isolation.is_sealed()
        or not isinstance(path, str | bytes | os.PathLike)
    ):
        return False
    full = _full(path, dir_fd)
    if caller_module() == "tempfile" and tempfile.tempdir in (None, os.path.dirname(full)):
        _own.add(_resolved(full))
    if _is_within(full, _own) or places.is_harmless(full) or _is_by_the_store():
        return False
    return not is_importing() or (places.is_data(full, os.getcwd()) and not places.is_temporary(full))


def is_spared(path: Any, dir_fd: int | None = None) -> bool:
    """Like `must_leave`, for a caller that then pretends to change the file. The verdict will say so."""
    if is_left := must_leave(path, dir_fd):
        notices.add(Kind.DIVERTED, _full(path, dir_fd))
    return is_left


def is_there(path: Any) -> bool:
    """Whether the file exists, and sealed code has not pretended to remove it."""
    return os.path.isfile(path) and not _is_within(_full(path, None), _removed)


def _full(path: Any, dir_fd: int | None) -> str:
    folder = "" if dir_fd is None else _path_of(dir_fd)
    return os.path.abspath(os.path.join(folder, os.fsdecode(path)))


def _path_of(fd: int) -> str:
    """Returns a descriptor's path. No one system call does that on both macOS and Linux."""
    if command := getattr(fcntl, "F_GETPATH", None):
        return os.fsdecode(fcntl.fcntl(fd, command, bytes(_LONGEST_PATH)).partition(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{fd}")


def _resolved(full: str) -> str:
    """Spells a path as `_path_of` would. On macOS the temporary folder lies behind a link."""
    folder, name = os.path.split(full)
    return os.path.join(os.path.realpath(folder), name)


def _is_within(full: str, places: set[str]) -> bool:
    if not places:
        return False
    inside = f"{_resolved(full)}/"
    return any(inside.startswith(f"{place}/") for place in places.copy())


def stand_in(folders: tuple[str, ...] = (_IN_MEMORY, *ON_DISK)) -> int:
    """Opens an empty file with no name, which can be locked and synced."""
    if folders[0] == _IN_MEMORY and client.is_supervised:
        from redrive.engine.guard import kernel

        return kernel.file_in_memory()
    name = f"redrive-{os.urandom(8).hex()}"
    for folder in (*folders, *filter(None, [tempfile.tempdir])):
        _own.add(own := _resolved(path := f"{folder}/{name}"))
        try:
            fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise
        else:
            os.unlink(path)
            return fd
        finally:
            _own.discard(own)
    raise RedriveError("A replay needs a temporary folder that it can write to: set TMPDIR.")


def _copy_of(path: Any, flags: int) -> int:
    fd = stand_in((*ON_DISK, _IN_MEMORY))
    if flags & os.O_RDWR and not flags & os.O_TRUNC and is_there(path):
        with io.FileIO(path) as real, io.FileIO(fd, "w", closefd=False) as copy:
            shutil.copyfileobj(real, copy)
            copy.seek(0)
    return fd


def opening(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("file", "mode"), args, strict=False)) | kwargs
    changes = not CHANGING_MODES.isdisjoint(str(given.get("mode", "")))
    if changes and len(args) < 8 and not kwargs.get("opener") and is_spared(given.get("file")):
        file = original(*args, **kwargs | {"opener": _copy_of})
        if isolation.is_loading() and (run := isolation.loading_for.get()):
            run.before_going_live(functools.partial(_reopen, weakref.ref(file), _full(given["file"], None)))
        return file
    return original(*args, **kwargs)


def _reopen(weak: Callable[[], Any], path: str) -> None:
    """Lets a resumed run go on writing to a file that its module opened, after what is there."""
    if (file := weak()) and not file.closed:
        file.flush()
        real = os.open(path, os.O_CREAT | (os.O_RDWR if file.readable() else os.O_WRONLY), 0o666)
        os.dup2(real, file.fileno(), inheritable=False)
        os.close(real)
        file.seek(0, os.SEEK_END)


def opening_descriptor(original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    if flags & places.CHANGING_FLAGS and is_spared(path, kwargs.get("dir_fd")):
        return _copy_of(path, flags)
    return original(path, flags, *args, **kwargs)


def changing(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def keyword(names: tuple[str, ...]) -> Any:
        return next((kwargs[name] for name in names if name in kwargs), None)

    for at in _TARGETS.get(original.__name__, (0,)):
        path, dir_fd = args[at] if at < len(args) else keyword(_KEYWORDS[at]), keyword(_FOLDERS[at])
        if is_spared(path, dir_fd):
            if original.__name__ in ("remove", "unlink"):
                _removed.add(_resolved(_full(path, dir_fd)))
            return None
    return original(*args, **kwargs)


class Sparing(Replacement):
    """A `Replacement` that has a second handler, for sealed code."""

    __slots__ = ("_for_sealed",)

    def __init__(
        self, original: Callable[..., Any], for_agent: Callable[..., Any], for_sealed: Callable[..., Any]
    ) -> None:
        super().__init__(original, for_agent)
        self._for_sealed = for_sealed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if here.task:
            return self._for_agent(self._original, *args, **kwargs)
        if isolation.is_sealed():
            return self._for_sealed(self._original, *args, **kwargs)
        return self._original(*args, **kwargs)


def replacing(handlers: dict[Any, Any], for_sealed: Callable[..., Any]) -> list[tuple[Any, Any]]:
    return rebinding.for_agent(handlers, lambda original, for_agent: Sparing(original, for_agent, for_sealed))
