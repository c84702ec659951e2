"""Under the guard, the import system reads installed packages without stopping at the supervisor.

Importing an SDK makes thousands of such calls.
"""

import functools
import importlib.machinery
import inspect
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from redrive.engine.guard import client, places
from redrive.scheduler.patching import Patch

# The hooks would take the marked folder for a real one. Inside a partial, these are not replaced by them.
_stat = functools.partial(inspect.unwrap(os.stat), dir_fd=client.UNWATCHED)
_open = functools.partial(inspect.unwrap(os.open), dir_fd=client.UNWATCHED)


def _read(path: str) -> bytes:
    with io.FileIO(_open(path, os.O_RDONLY)) as file:
        return file.readall()


def _unwatched(direct: Callable[[str], Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def for_anyone(*args: Any, **kwargs: Any) -> Any:
        if client.is_supervised and type(path := args[-1]) is str and path.startswith(places.INSTALLED):
            return direct(path)
        return original(*args, **kwargs)

    # Python drops importlib's frames from a traceback by their file name.
    for_anyone.__code__ = for_anyone.__code__.replace(co_filename=original.__code__.co_filename)
    return for_anyone


def adapt(patch: Patch) -> None:
    external = sys.modules["_frozen_importlib_external"]
    patch.set(external, "_path_stat", _unwatched(_stat, patch.get(external, "_path_stat")))
    loader = importlib.machinery.SourceFileLoader
    patch.set(loader, "get_data", _unwatched(_read, loader.get_data))
