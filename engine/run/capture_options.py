"""The options by which the user moves the line between agent and world. A replay has its recording's."""

import fnmatch
import inspect
import sys
import urllib.parse
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import attrs

from redrive.scheduler.task import ambient

_MARK = "_redrive_ambient"


@attrs.frozen
class Capture:
    """The values of `--open`, `--tool` and `--ambient`."""

    # Globs of the tools that are re-driven.
    open: Sequence[str] = ()
    # Functions that are tools with no decorator, as MODULE:NAME.
    tools: Sequence[str] = ()
    # Modules and packages whose work is the world's, and globs of hosts whose requests are.
    ambient: Sequence[str] = ()

    def lists(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{name}.") for name in self.ambient)

    def lists_host(self, url: str) -> bool:
        """Whether the host is ambient, with or without its port. In an entry, a URL's path is ignored."""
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
    """Makes a module's plain functions and methods run as the world, with any threads that they start."""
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
