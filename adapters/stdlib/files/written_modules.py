"""Imports Python files that the agent itself wrote. They are data, so their text is a read."""

import importlib.machinery
import importlib.util
import io
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from redrive.adapters.stdlib.files import paths
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

_written: weakref.WeakKeyDictionary[ActiveRun, set[str]] = weakref.WeakKeyDictionary()


def notice(file: paths.CapturedPath) -> None:
    """Notes that the agent is writing this file, or putting another in its place."""
    paths.notice_content(file)
    if file.name.endswith(".py") and (run := current_run()):
        _written.setdefault(run, set()).add(file.name)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _Finder)


def written(path: Any) -> paths.CapturedPath | None:
    if not (run := here.task and current_run()) or run not in _written or not isinstance(path, str):
        return None
    with acting_as(None):
        name = paths.short(run, os.path.abspath(path))
    return paths.CapturedPath(name) if name in _written[run] else None


class _Finder:
    """An import finder for modules that the agent wrote, which in a replay are not on the disk."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        for folder in path or sys.path:
            stem = os.path.join(folder, name.rpartition(".")[2])
            for file in filter(written, (os.path.join(str(stem), "__init__.py"), f"{stem}.py")):
                return importlib.util.spec_from_file_location(name, file)
        return None


def _text(file: paths.CapturedPath, path: str) -> Any:
    def fetch() -> bytes:
        with io.FileIO(path) as real:
            return real.readall()

    return file.look("code of", fetch)


def _open_code(original: Callable[[str], Any], path: str) -> Any:
    return io.BytesIO(_text(file, path)) if (file := written(path)) else original(path)


def adapt(patch: Patch) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    from_disk = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        file = written(self.path)
        return self.source_to_code(_text(file, self.path), self.path) if file else from_disk(self, name)

    # Python drops importlib's frames from a traceback by their file name.
    get_code.__code__ = get_code.__code__.replace(co_filename=from_disk.__code__.co_filename)
    patch.set(loader, "get_code", get_code)
    patch.rebind(*for_agent({io.open_code: _open_code}))
