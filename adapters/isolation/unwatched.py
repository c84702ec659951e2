"""A fast path under the guard: Python looks at files and reads modules without stopping at the supervisor.

Importing an SDK makes thousands of such calls. They need the supervisor only once its throwaway copy has
changed.
"""

import functools
import importlib.machinery
import inspect
import io
import os
import stat
from collections.abc import Callable
from typing import Any

from redrive.engine.guard import client
from redrive.engine.guard.places import INSTALLED
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import Replacement

# The hooks would take the marked folder for a real one. Inside a partial, they do not replace these.
_open = functools.partial(inspect.unwrap(os.open), dir_fd=client.UNWATCHED)
_stat = functools.partial(inspect.unwrap(os.stat), dir_fd=client.UNWATCHED)


def _is_real(path: object) -> bool:
    if type(path) is not str:
        return False
    if client.mailbox[client.IS_UNCHANGED]:
        return path.startswith("/")
    return bool(client.mailbox[client.LIBRARIES_ARE_UNCHANGED]) and path.startswith(INSTALLED)


def _looking(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def look(path: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_real(path if type(path) in (str, int) else os.fspath(path)):
            kwargs["dir_fd"] = client.UNWATCHED
        return original(path, *args, **kwargs)

    return look


def _listing(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def listdir(path: Any = None) -> Any:
        if not _is_real(path):
            return original(path)
        folder = _open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return original(folder)
        finally:
            os.close(folder)

    return listdir


def _opening(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def open_file(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        # The hook passes every argument, and the opener is the last.
        has_opener = any(args[5:]) or kwargs.get("opener")
        path = os.fspath(file) if isinstance(file, os.PathLike) else file
        # Reading a named pipe is an effect.
        if mode in ("r", "rb") and not has_opener and _is_real(path) and _is_a_file(path):
            return original(file, mode, *args[:5], **kwargs | {"opener": _open})
        return original(file, mode, *args, **kwargs)

    return open_file


def _is_a_file(path: str) -> bool:
    try:
        return stat.S_ISREG(_stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _reading(original: Callable[..., bytes]) -> Callable[..., bytes]:
    def get_data(loader: Any, path: Any) -> bytes:
        if not (client.is_supervised and _is_real(path) and path.endswith((".py", ".pyc"))):
            return original(loader, path)
        with io.FileIO(_open(path, os.O_RDONLY)) as file:
            return file.readall()

    # Python drops importlib's frames from a traceback by their file name.
    get_data.__code__ = get_data.__code__.replace(co_filename=original.__code__.co_filename)
    return get_data


@functools.cache
def begin() -> None:
    """Switches the fast path on, in a guarded process with the hooks in. A recording pays nothing for it."""
    wraps = dict.fromkeys((os.stat, os.lstat, os.readlink), _looking) | {os.listdir: _listing, open: _opening}
    for hook, wrap in wraps.items():
        if isinstance(hook, Replacement):
            hook.wrap_original(wrap)


def adapt(patch: Patch) -> None:
    loader = importlib.machinery.SourceFileLoader
    patch.set(loader, "get_data", _reading(loader.get_data))
