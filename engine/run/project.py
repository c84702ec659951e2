"""The project's own source files: kept with a run, compared with today's, and run again."""

import contextlib
import functools
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import Any

from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.modules import file_of, source_text
from redrive.scheduler.origins import adopted, is_adopted, loaded_files
from redrive.store import codec
from redrive.store.events import Encoded, KeptSource


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def project_globals() -> Iterator[tuple[str, str, Any]]:
    """The module, name and value of each global of the project. A server asks for every run."""
    for module in _project_modules(len(sys.modules), adopted()):
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            yield module, name, value


@functools.lru_cache(1)
def _project_modules(*whatever_would_change_it: object) -> list[str]:
    """Each comes after those that it imports, so a value is first found where a replay is sure to load it."""
    return sorted(loaded_files(), key="__main__".__eq__)


def relative_to(folder: str, file: str) -> str:
    return os.path.abspath(file).removeprefix(os.path.join(folder, ""))


class KeptSources:
    """The text of the project's modules, as a run logs it: each once, and cleared of secrets."""

    def __init__(self, secrets: Secrets) -> None:
        self.folder = os.getcwd()
        self._secrets = secrets
        self._modules: set[str] = set()

    @property
    def modules(self) -> frozenset[str]:
        return frozenset(self._modules)

    def go_on_from(self, folder: str, modules: Iterable[str] = ()) -> None:
        self.folder = folder
        self._modules.update(modules)

    def add(self, files: Mapping[str, str]) -> Encoded | None:
        """Those of `files` that are new, as the log keeps them."""
        texts = {
            name: text
            for name, file in files.items()
            if name not in self._modules and (text := source_text(file)) is not None
        }
        self._modules.update(texts)
        for text in texts.values():
            self._secrets.learn_source(text)
        kept = {
            name: KeptSource(
                path=relative_to(self.folder, files[name]),
                text=self._secrets.scrub_text(text),
                sha256=_digest(text),
            )
            for name, text in texts.items()
        }
        return codec.encode(kept) if kept else None


def changed_files(
    kept: Mapping[str, KeptSource], folder: str, secrets: Secrets, *, is_script: bool
) -> list[str]:
    """The kept files that read otherwise today. Learns the secrets written into them on the way."""
    loaded, changed = loaded_files(), set()
    for name, source in kept.items():
        file = os.path.join(folder, source["path"])
        if is_adopted(file):
            # Today's environment may be another.
            file = file_of(name) or file
        text = source_text(file if os.path.exists(file) else loaded.get(name, file))
        secrets.learn_source(text or "")
        # A function's sources are all that its process had loaded, its tests too.
        if is_script:
            secrets.register.recognise_in(text or "")
        if text is None or _digest(text) != source["sha256"]:
            changed.add(source["path"] if text is not None else f"{source['path']} (gone)")
    return sorted(changed)


class _KeptModules(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    """An import hook that loads modules from a recording's text instead of from the disk."""

    def __init__(self, kept: Mapping[str, KeptSource], folder: str) -> None:
        self._kept, self._folder = kept, folder

    def file_of(self, name: str) -> str:
        return os.path.join(self._folder, self._kept[name]["path"])

    def find_spec(self, name: str, *unused: object) -> importlib.machinery.ModuleSpec | None:
        if name in self._kept:
            file = self.file_of(name)
            inside = [os.path.dirname(file)] if file.endswith("__init__.py") else None
            return importlib.util.spec_from_file_location(
                name, file, loader=self, submodule_search_locations=inside
            )
        if any(other.startswith(f"{name}.") for other in self._kept):
            # A folder with no __init__.py.
            return importlib.machinery.ModuleSpec(name, None, is_package=True)
        return None

    def get_source(self, name: str) -> str:
        return self._kept[name]["text"]

    def text_at(self, file: str) -> str | None:
        return next((self.get_source(name) for name in self._kept if self.file_of(name) == file), None)

    def get_code(self, name: str) -> CodeType:
        return compile(self.get_source(name), self.file_of(name), "exec", dont_inherit=True)


def runs_as_recorded() -> bool:
    return any(isinstance(finder, _KeptModules) for finder in sys.meta_path)


def kept_text(file: str) -> str | None:
    """The recorded text of a file, in a run of the recorded sources."""
    return next((each.text_at(file) for each in sys.meta_path if isinstance(each, _KeptModules)), None)


@contextlib.contextmanager
def as_recorded(kept: Mapping[str, KeptSource], folder: str) -> Iterator[None]:
    """Imports and tracebacks see the kept sources, under the names of the files they came from."""
    finder = _KeptModules(kept, folder)
    for name, source in kept.items():
        file = finder.file_of(name)
        # With no time of change, linecache never goes back to the disk.
        linecache.cache[file] = len(source["text"]), None, source["text"].splitlines(keepends=True), file
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in kept:
            linecache.cache.pop(finder.file_of(name), None)


@contextlib.contextmanager
def imported_afresh(kept: Mapping[str, KeptSource]) -> Iterator[None]:
    """Sets aside the copies that this process has of the kept modules, with whatever state is in them."""
    names = [name for name in kept if name != "__main__"]
    todays = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    try:
        yield
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(todays)
