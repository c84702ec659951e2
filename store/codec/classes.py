"""Names classes for the log, and finds them again by those names."""

import contextlib
import importlib
import sys
import weakref
from types import BuiltinFunctionType, ModuleType
from typing import Any

from redrive.store.codec.own_classes import LIBRARY_FIRST, LOGGED_NAMES, REAL_NAMES
from redrive.store.codec.wire import Undecodable

_IMMUTABLE_TYPE = 1 << 8

# Classes that were encoded but cannot be reached through their module: the last one of each name.
_seen: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


class NoSuchClass(Exception):
    """The class that a node names is not here, or is not of the node's kind."""


def name_of(cls: Any) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    return LOGGED_NAMES.get(name, name)


def dotted(name: str) -> str:
    """A class's name as people write it."""
    return name.removeprefix("builtins:").replace(":", ".")


def in_module(name: str) -> Any:
    """What a loaded module holds under this name, or None."""
    module, _, qualname = REAL_NAMES.get(name, name).partition(":")
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        if not issubclass(type(found), (ModuleType, type)):
            return None
        # getattr would wake lazy modules, which import things.
        base: Any = type if issubclass(type(found), type) else object
        found = base.__getattribute__(found, "__dict__").get(part)
    return found


def note_seen(name: str, cls: type) -> None:
    _seen[name] = cls


def import_home(name: str) -> None:
    """Import the module of the class `name`, if there is such a module."""
    module = REAL_NAMES.get(name, name).partition(":")[0]
    # Importing a package's __main__ would run its program.
    if module in sys.modules or module.rpartition(".")[2] == "__main__":
        return
    try:
        if module in LIBRARY_FIRST:
            importlib.import_module(LIBRARY_FIRST[module])
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            return
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise Undecodable(f"The log holds a {dotted(name)}, but importing it failed ({reason}).") from error


def _wake(name: str) -> None:
    """A lazy package, such as anyio, holds a class only once someone has asked it for that."""
    module, _, qualname = name.partition(":")
    if "<" not in qualname and in_module(name) is None:
        with contextlib.suppress(Exception):
            getattr(sys.modules[module], qualname.partition(".")[0])


def find(name: str, *, imports: bool) -> type | None:
    if imports:
        import_home(name)
        _wake(name)
    found = in_module(name)
    if isinstance(found, type):
        return found
    # A replay runs the function that defines the class again, and must get that new class.
    return _newest(name) if imports else _seen.get(name) or _newest(name)


def _newest(name: str) -> type | None:
    """Python lists subclasses in the order they were made, so look at the last ones first."""
    qualname = name.partition(":")[2]
    pending: list[type] = [object]
    while pending:
        cls = pending.pop()
        if cls.__qualname__ == qualname and name_of(cls) == name and "_redrive_stand_in" not in vars(cls):
            return cls
        pending += type.__subclasses__(cls)
    return None


def native_base(cls: type) -> Any:
    """The native class that allocates instances of `cls`. Its `__new__` runs none of the user's code."""
    while not (cls.__flags__ & _IMMUTABLE_TYPE or isinstance(vars(cls).get("__new__"), BuiltinFunctionType)):
        cls = cls.__base__ or object
    return cls


def derives_from(cls: type, module: str, name: str) -> bool:
    """`issubclass`, for a base in an optional package: if that is not loaded, the answer is no."""
    base = in_module(f"{module}:{name}")
    return base is not None and base in cls.__mro__
