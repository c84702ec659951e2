"""Replacing a built-in function everywhere, including where it was bound before redrive came."""

import ctypes
import gc
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

from redrive.scheduler import real
from redrive.scheduler.task import here

# The flag of a type that refuses `setattr`.
_IMMUTABLE = 1 << 8


class Replacement:
    """Stands in for a built-in function: the agent gets a handler, and the world the original.

    It is not a function, so that like a built-in it does not turn into a method in a class.
    """

    __slots__ = ("__dict__", "__weakref__", "_for_agent", "_original")

    def __init__(self, original: Callable[..., Any], for_agent: Callable[..., Any]) -> None:
        self._original, self._for_agent = original, for_agent
        # A framework that is given one as a tool builds its schema from these.
        vars(self).update(__wrapped__=original, __doc__=original.__doc__, __module__=original.__module__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if here.task is None:
            return self._original(*args, **kwargs)
        return self._for_agent(self._original, *args, **kwargs)

    def wrap_original(self, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        self._original = wrap(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> Any:
        return getattr, (_Module(self._original.__module__), self._original.__name__)


class _Module:
    """Unpickles as the named module."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> Any:
        return importlib.import_module, (self._name,)


def set_anywhere(owner: Any, name: str, value: Any) -> None:
    """`setattr` that also works on a built-in type, which takes methods only through its own dictionary."""
    if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE:
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    else:
        setattr(owner, name, value)


def rebind(replacements: list[tuple[Any, Any]]) -> None:
    """Replaces objects in globals, classes, closures and defaults, as after `from time import time`."""
    originals = tuple(original for original, _ in replacements)
    by_id = {id(original): replacement for original, replacement in replacements}
    # Each tuple more to look for makes the second search slower.
    own, defaults = {id(originals), *map(id, replacements)}, []
    for holder in gc.get_referrers(*originals):
        if type(holder) is dict and holder is not vars(real):
            for key, value in holder.copy().items():
                if id(value) in by_id and key != "__wrapped__":
                    holder[key] = by_id[id(value)]
        elif type(holder) is types.CellType:
            holder.cell_contents = by_id[id(holder.cell_contents)]
        elif type(holder) is staticmethod:
            staticmethod.__init__(holder, by_id[id(holder.__func__)])
        elif type(holder) is set:
            # Such as `os.supports_fd`, which says what a function can do.
            holder.update([by_id[id(each)] for each in holder.copy() if callable(each) and id(each) in by_id])
        elif type(holder) is tuple and id(holder) not in own:
            defaults.append(holder)
    for function in gc.get_referrers(*defaults) if defaults else ():
        if type(function) is types.FunctionType and function.__defaults__:
            function.__defaults__ = tuple(by_id.get(id(value), value) for value in function.__defaults__)
    # A class's dictionary may have been among them.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()


def for_agent(
    handlers: dict[Any, Any], make: Callable[[Any, Any], Any] = Replacement
) -> list[tuple[Any, Any]]:
    """Pairs for `rebind`. In the agent each function gives way to its handler, which is passed it."""
    return [(original, make(original, handler)) for original, handler in handlers.items()]
