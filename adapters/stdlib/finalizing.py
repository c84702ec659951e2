"""Lets Python finalize the user's globals at exit as it would without redrive: files flush, `__del__` runs.

That is the work of a last garbage collection, after the modules are dropped. Our hooks outlive it, and so
does all that they refer to: `typing` and its caches, for example, and through a class in those, the globals
of that class's module. So the contents of the user's modules are handed to the collector explicitly.
"""

import atexit
import ctypes
import gc
import sys
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

from redrive.scheduler.origins import loaded_files
from redrive.scheduler.patching.patch import Patch

_Names = dict[str, Any]


class _Garbage:
    """Holds the contents of some namespaces, in a cycle, while the collector looks for what is dead."""

    def __init__(self, namespaces: list[tuple[_Names, list[str]]]) -> None:
        self.cycle = self
        self.taken = [(names, {key: names.pop(key) for key in keys}) for names, keys in namespaces]
        address = id(self)
        # Callbacks come before any finalizer, and that may need its module's globals.
        watch = weakref.ref(self, lambda _: ctypes.cast(address, ctypes.py_object).value.put_back())
        # A reference that is garbage itself calls nothing, and by now any module may be garbage.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(watch))

    def put_back(self) -> None:
        for names, taken in self.taken:
            names.update(taken)


class _LastModule(types.ModuleType):
    """A dummy module that Python drops after the real ones, just before the last collection."""

    def __init__(self, namespaces: list[_Names]) -> None:
        super().__init__(f"{__name__}.last")
        self.namespaces = namespaces

    def __del__(self) -> None:
        if sys.is_finalizing():
            # A collection of young objects alone would put everything back too soon.
            gc.disable()
            kept = _kept_by_others(self.namespaces)
            _Garbage([*map(_class_attributes, _classes_in(kept)), *((names, list(names)) for names in kept)])


def _kept_by_others(namespaces: list[_Names]) -> list[_Names]:
    """Returns the namespaces that something else refers to. The rest die at once, as they would have."""
    kept: list[_Names] = []
    while namespaces:
        names, unshared = namespaces.pop(0), dict[str, Any]()
        if sys.getrefcount(names) > sys.getrefcount(unshared):
            kept.append(names)
    return kept


def _classes_in(namespaces: list[_Names]) -> list[type]:
    found = (
        each
        for names in namespaces
        for each in names.values()
        if issubclass(type(each), type) and vars(each).get("__module__") == names.get("__name__")
    )
    return list({id(each): each for each in found}.values())


def _class_attributes(cls: type) -> tuple[_Names, list[str]]:
    """Returns a class's real dictionary and its plain names. A metaclass may refuse `delattr`."""
    names = gc.get_referents(vars(cls))[0]
    return names, [key for key in names if not str(key).startswith("__")]


def _prepare(clear_caches: list[Callable[[], None]]) -> None:
    for clear in clear_caches:
        clear()
    # A module may have two names.
    modules = {id(module): module for module in map(sys.modules.get, loaded_files()) if module}
    last = _LastModule(list(map(vars, modules.values())))
    sys.modules[last.__name__] = last


def adapt(patch: Patch) -> None:
    patch.then(atexit.register, _prepare, patch.get(typing, "_cleanups"))
