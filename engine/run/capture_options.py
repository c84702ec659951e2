"""Where the user has moved the line between agent and world. A replay draws it as its recording did."""

import fnmatch
import inspect
import sys
import urllib.parse
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Self

import attrs

from redrive.scheduler.task import ambient

_MARK = "_redrive_ambient"


@attrs.frozen
class Capture:
    # Globs of the tools that are re-driven.
    open: Sequence[str] = ()
    # Functions that are tools with no decorator, as MODULE:NAME.
    tools: Sequence[str] = ()
    # Modules and packages whose work is the world's, and globs of hosts whose requests are.
    ambient: Sequence[str] = ()

    @classmethod
    def from_start(cls, start: Mapping[str, Any]) -> Self:
        return cls(*(start.get(field.name, ()) for field in attrs.fields(cls)))

    def lists(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{name}.") for name in self.ambient)

    def lists_host(self, url: str) -> bool:
        """With its port or without. An entry may be written as a URL, whose path does not count."""
        if not self.ambient:
            return False
        parts = urllib.parse.urlsplit(url)
        names = parts.hostname or "", parts.netloc.rpartition("@")[2].lower()
        globs = (entry.lower().rpartition("//")[2].partition("/")[0] for entry in self.ambient)
        return any(fnmatch.fnmatchcase(name, glob) for glob in globs for name in names)

    def mute_if_listed(self, module: ModuleType) -> None:
        if self.ambient and self.lists(module.__name__):
            make_ambient(module)

    def mute_loaded(self) -> None:
        for module in sys.modules.copy().values() if self.ambient else ():
            if type(module) is ModuleType:
                self.mute_if_listed(module)


def make_ambient(module: ModuleType) -> None:
    """Every plain function and method that it defines. Threads that those start are the world's too."""
    own = [
        each for each in vars(module).values() if inspect.isclass(each) and each.__module__ == module.__name__
    ]
    for owner in (module, *own):
        for name, fn in list(vars(owner).items()):
            if _is_plain(fn) and fn.__module__ == module.__name__ and not hasattr(fn, _MARK):
                setattr(owner, name, wrapper := ambient(fn))
                setattr(wrapper, _MARK, True)


def _is_plain(fn: Any) -> bool:
    suspends = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return inspect.isfunction(fn) and not fn.__code__.co_flags & suspends
