"""A replay's world changes none of the user's files: what it writes goes to a copy in memory.

That world is the top level of an agent's module as it is loaded, log handlers, ambient modules and
finalizers. Refusing them would end a replay that is otherwise faithful.
"""

import contextlib
import contextvars
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.remote import caller_module
from redrive.adapters.stdlib import paths
from redrive.engine import seal
from redrive.scheduler import rebinding
from redrive.scheduler.rebinding import Replacement
from redrive.scheduler.task import here

CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Which arguments name what a function changes, if not just the first.
_TARGETS = {"rename": (0, 1), "replace": (0, 1), "link": (1,), "symlink": (1,)}
_KEYWORDS = (("path", "src"), ("dst",))
_FOLDERS = (("dir_fd", "src_dir_fd"), ("dir_fd", "dst_dir_fd"))

_exempt = contextvars.ContextVar("redrive.exempt", default=False)
# Temporary files and folders that this world has made, and may do with as it likes.
_own: set[str] = set()
_removed: set[str] = set()


@contextlib.contextmanager
def exempt(is_exempt: bool = True) -> Iterator[None]:
    token = _exempt.set(is_exempt)
    try:
        yield
    finally:
        _exempt.reset(token)


def is_spared(path: Any, dir_fd: int | None = None) -> bool:
    """Whether the caller is a sealed world, and must leave `path` as it is."""
    if here.task or not seal.is_sealed() or not isinstance(path, str | bytes | os.PathLike):
        return False
    full = _full(path, dir_fd)
    if caller_module() == "tempfile" and tempfile.tempdir in (None, os.path.dirname(full)):
        _own.add(full)
    return not (_exempt.get() or _is_within(full, _own)) and paths.is_users(full)


def is_there(path: Any) -> bool:
    """As this world would have left it."""
    return os.path.isfile(path) and not _is_within(_full(path, None), _removed)


def _full(path: Any, dir_fd: int | None) -> str:
    folder = "" if dir_fd is None else os.path.realpath(f"/dev/fd/{dir_fd}")
    return os.path.abspath(os.path.join(folder, os.fsdecode(path)))


def _is_within(full: str, places: set[str]) -> bool:
    return any(f"{full}/".startswith(f"{place}/") for place in places.copy())


def stand_in() -> int:
    """An empty file that can be locked and synced, where the system has such."""
    return os.memfd_create("redrive") if hasattr(os, "memfd_create") else os.open(os.devnull, os.O_RDWR)


def _copy_of(path: Any, flags: int) -> int:
    fd = stand_in()
    if flags & os.O_RDWR and not flags & os.O_TRUNC and is_there(path):
        with io.FileIO(path) as real, io.FileIO(fd, "w", closefd=False) as copy:
            shutil.copyfileobj(real, copy)
            copy.seek(0)
    return fd


def opening(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("file", "mode"), args, strict=False)) | kwargs
    changes = not set(str(given.get("mode", ""))).isdisjoint("wxa+")
    if changes and len(args) < 8 and not kwargs.get("opener") and is_spared(given.get("file")):
        kwargs["opener"] = _copy_of
    return original(*args, **kwargs)


def opening_descriptor(original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    if flags & CHANGING and is_spared(path, kwargs.get("dir_fd")):
        return _copy_of(path, flags)
    return original(path, flags, *args, **kwargs)


def changing(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def keyword(names: tuple[str, ...]) -> Any:
        return next((kwargs[name] for name in names if name in kwargs), None)

    for at in _TARGETS.get(original.__name__, (0,)):
        path, dir_fd = args[at] if at < len(args) else keyword(_KEYWORDS[at]), keyword(_FOLDERS[at])
        if is_spared(path, dir_fd):
            if original.__name__ in ("remove", "unlink"):
                _removed.add(_full(path, dir_fd))
            return None
    return original(*args, **kwargs)


class Sparing(Replacement):
    """A replacement with a handler for a sealed world as well."""

    __slots__ = ("_for_sealed",)

    def __init__(
        self, original: Callable[..., Any], for_agent: Callable[..., Any], for_sealed: Callable[..., Any]
    ) -> None:
        super().__init__(original, for_agent)
        self._for_sealed = for_sealed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if here.task:
            return self._for_agent(self._original, *args, **kwargs)
        if seal.is_sealed():
            return self._for_sealed(self._original, *args, **kwargs)
        return self._original(*args, **kwargs)


def replacing(handlers: dict[Any, Any], for_sealed: Callable[..., Any]) -> list[tuple[Any, Any]]:
    return rebinding.for_agent(handlers, lambda original, for_agent: Sparing(original, for_agent, for_sealed))
