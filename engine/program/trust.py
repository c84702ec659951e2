"""Decides which code a bundle may run without `--trust`.

Whoever made the bundle chose its sources, and also the names of its agent and of its values' classes. So a
name counts only if it leads to a file of the user's own, and the bundle has a version of that file.
"""

import collections
import contextlib
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import re
import symtable
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence

from redrive.engine.logs.recording import Recording
from redrive.engine.program import entry as entries
from redrive.engine.run import project
from redrive.scheduler.modules import source_text
from redrive.scheduler.origins import installed_as, is_users_file, is_users_source
from redrive.scheduler.task import acting_as
from redrive.store.codec import classes
from redrive.store.errors import RedriveError
from redrive.store.events import AgentEntry, FunctionEntry, KeptSource, ModuleEntry, ScriptEntry
from redrive.store.runs import DEFAULT_FOLDER

# The share of their text that two versions of one file have in common, at the least.
_ALIKE = 0.6


def objection(recording: Recording, folder: str, store: str) -> str | None:
    """Why a bundle's agent may not be run, if there is a reason. Nothing is imported to find out."""
    entry = recording.start.entry
    if isinstance(entry, FunctionEntry) and entry.importable is False:
        # Only the process that recorded it has it.
        return None
    name, file = _agents_file(entry, folder)
    label = entry.path if isinstance(entry, ScriptEntry) else entry.module
    if file is None:
        # There is nothing to run, and whoever tries will say so.
        return None
    if not _is_own(file, folder, store):
        return f"its agent {label} is not your own"
    if not _was_recorded_from(recording.sources.get(name), file):
        return f"its agent is not a version of your {project.relative_to(os.getcwd(), file)}"
    if isinstance(entry, FunctionEntry) and not _defines(file, entry.name):
        return f"its agent {entry.name} is not defined in your {project.relative_to(os.getcwd(), file)}"
    return None


def _agents_file(entry: AgentEntry, folder: str) -> tuple[str, str | None]:
    """The agent's name among the sources, and the file that would run: "" for a module that has none."""
    name = "__main__" if isinstance(entry, ScriptEntry) else str(entry.module)
    file = entry.path and os.path.join(folder, entry.path)
    if isinstance(entry, ModuleEntry):
        spec = _find(name, [folder, *sys.path])
        if spec and spec.submodule_search_locations is not None:
            spec = _find(name := f"{name}.__main__", [folder, *sys.path])
    elif name == "__main__" or not isinstance(entry, FunctionEntry):
        return name, "" if not file else file if os.path.exists(file) else None
    elif name in sys.modules:
        return name, getattr(sys.modules[name], "__file__", None) or ""
    else:
        root = file and entries.root_of(file, entry.package)
        spec = _find(name, [root, *sys.path] if root and root not in sys.path else sys.path)
    if spec is None:
        # To look for it would be to run its package, if that is there.
        return name, "" if _find(name.partition(".")[0], [folder, *sys.path]) else None
    return name, spec.origin if spec.has_location and spec.origin else ""


def _find(name: str, path: Sequence[str]) -> importlib.machinery.ModuleSpec | None:
    """Finds a module as an import would, but without running its packages."""
    top, *rest = name.split(".")
    spec = None
    with contextlib.suppress(ValueError, ImportError):
        if top not in sys.builtin_module_names:
            spec = importlib.machinery.PathFinder.find_spec(top, list(path))
        spec = spec or importlib.util.find_spec(top)
        for part in rest:
            inside = spec and spec.submodule_search_locations
            spec = importlib.machinery.PathFinder.find_spec(part, list(inside)) if inside else None
    return spec


def _is_own(file: str, folder: str, store: str) -> bool:
    """Whether `file` is in the user's own project.

    Anyone can have a copy of an installed program, and the bundle may have chosen `folder` too.
    """
    homes = [os.getcwd(), os.path.dirname(os.path.abspath(store))]
    if os.path.isdir(os.path.join(folder, DEFAULT_FOLDER)):
        homes.append(folder)
    if not file or not is_users_file(file) or installed_as(file):
        return False
    return not _is_inside(file, os.path.join(sys.prefix, "bin")) and any(
        _is_inside(file, home) for home in homes
    )


def _is_inside(file: str, folder: str) -> bool:
    return any(
        spell(file).startswith(os.path.join(spell(folder), ""))
        for spell in (os.path.abspath, os.path.realpath)
    )


def _was_recorded_from(kept: KeptSource | None, file: str) -> bool:
    """Whether `kept` is a version of `file`. Padding it does not help, since the share is of both texts."""
    text = source_text(file)
    if kept is None or text is None:
        return False
    if kept["sha256"] == hashlib.sha256(text.encode(errors="replace")).hexdigest():
        return True
    then, now = (collections.Counter(re.findall(r"\w+", each)) for each in (kept["text"], text))
    shared, total = (
        sum(len(word) * times for word, times in each.items()) for each in (then & now, then + now)
    )
    return 2 * shared >= _ALIKE * total


def _defines(file: str, name: str) -> bool:
    """Whether `file` itself defines `name`: `os.system` is no agent of a module that imports `os`."""
    text, (first, *rest) = source_text(file) or "", name.split(".")
    try:
        symbol = symtable.symtable(text, file, "exec").lookup(first)
    except SyntaxError:
        # It cannot run, and importing it will say why.
        return True
    except KeyError:
        return not re.search(r"\bimport\s*\*", text)
    return not symbol.is_imported() and not any(part.startswith("__") and part != "__call__" for part in rest)


class _Imports(importlib.abc.MetaPathFinder):
    """An import hook that refuses the codec any of the user's modules that the bundle has no version of."""

    def __init__(self, sources: Mapping[str, KeptSource]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        with acting_as(None):
            spec = importlib.machinery.PathFinder.find_spec(name, path) if _is_decoding() else None
            if not (spec and spec.origin and is_users_source(spec.origin)):
                return
            if not _was_recorded_from(self._sources.get(name), spec.origin):
                file = project.relative_to(os.getcwd(), spec.origin)
                raise RedriveError(f"the bundle has no version of your {file}: add --trust to run it")


def _is_decoding() -> bool:
    """Whether it is the codec that asks for this import, and not a module."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code is classes.import_home.__code__ or frame.f_code.co_name == "<module>":
            return frame.f_code.co_name != "<module>"
    return False


@contextlib.contextmanager
def guarding_imports(sources: Mapping[str, KeptSource]) -> Iterator[None]:
    """Checks the codec's imports. Decoding a value imports its class's module, which may be any script."""
    sys.meta_path.insert(0, finder := _Imports(sources))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
