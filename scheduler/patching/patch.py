"""The one way in which redrive changes a library: plan every change, and only then make them all.

An adapter is a function `adapt(module, patch)`. It asks `patch` for each name that it relies on, those
that it uses much later too, and tells it what to replace. If any is missing, nothing has changed yet.
"""

import dis
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from types import CodeType, ModuleType
from typing import Any

from redrive.scheduler.modules import imported
from redrive.scheduler.patching.rebinding import rebind, set_anywhere

Adapter = Callable[[Any, "Patch"], None]
_ABSENT: Any = object()
_FIELD_TABLES = ("__dataclass_fields__", "__pydantic_fields__", "__private_attributes__")


class DoesNotFit(Exception):
    """The installed version of a library lacks something that its adapter relies on."""


class Patch:
    """The planned changes of one adapter. `version` is its library's, or "" if that is unknown."""

    def __init__(self, library: str, version: str) -> None:
        self.library, self.version = library, version
        # As `module:Class.name`, `module:name` or `module`.
        self.private_names: set[str] = set()
        # Inner modules of the library that are not loaded yet, with their adapters.
        self.awaited: list[tuple[str, Adapter]] = []
        self._values: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._rebindings: list[tuple[Any, Any]] = []
        self._steps: list[Callable[[], object]] = []

    def is_before(self, version: str) -> bool:
        """An unknown version counts as the newest."""
        return bool(self.version) and _numbers(self.version) < _numbers(version)

    def need(self, owner: Any, *names: str) -> None:
        """Raises `DoesNotFit` unless `owner` has each name.

        A class's fields count, as do attributes that its methods set, and those that a function uses.
        """
        for name in names:
            if not _has(owner, name):
                raise DoesNotFit(f"{_title(owner).replace(':', '.')} has no {name}")
            if _is_private(name):
                self.private_names.add(f"{_title(owner)}{':' if inspect.ismodule(owner) else '.'}{name}")

    def has(self, owner: Any, name: str, *, since: str) -> bool:
        """Like `need`, but gives False if the name is missing from a version older than `since`."""
        if self.is_before(since) and not _has(owner, name):
            return False
        self.need(owner, name)
        return True

    def need_parameters(self, fn: Any, *names: str) -> None:
        parameters = inspect.signature(fn).parameters
        for name in names:
            if name not in parameters:
                raise DoesNotFit(f"{fn.__module__}.{fn.__qualname__} has no parameter {name}")

    def get(self, owner: Any, path: str) -> Any:
        """Follows a dotted path, and sees what this patch has planned so far."""
        for name in path.split("."):
            if planned := self._values.get((id(owner), name)):
                owner = planned[2]
            else:
                self.need(owner, name)
                owner = getattr(owner, name)
        return owner

    def module(self, name: str) -> Any:
        """Imports a module of the library. For one that the program may never load, use `when_imported`."""
        self._need_module(name)
        return importlib.import_module(name)

    def when_imported(self, name: str, adapter: Adapter, *, since: str = "0") -> None:
        """Adapts an inner module: as part of this patch if it is loaded, and otherwise when it is."""
        if self.is_before(since) and not _exists(name):
            return
        self._need_module(name)
        if (module := imported(name)) is None:
            self.awaited.append((name, adapter))
        else:
            adapter(module, self)

    def set(self, owner: Any, name: str, value: Any) -> None:
        """Replaces an attribute, also one of a built-in type."""
        self.need(owner, name)
        self.add(owner, name, value)

    def add(self, owner: Any, name: str, value: Any) -> None:
        """Like `set`, for a name that need not be there."""
        self._values[id(owner), name] = owner, name, value

    def wrap(self, owner: Any, name: str, make: Callable[[Any], Any]) -> None:
        """Replaces a function by `make(function)`. A module's is also replaced where it was imported."""
        original = self.get(owner, name)
        wrapper = functools.wraps(original)(make(original))
        # A class method is bound already.
        self.set(owner, name, staticmethod(wrapper) if inspect.ismethod(original) else wrapper)
        if inspect.ismodule(owner):
            self.then(_replace_imports, name, original, wrapper)

    def for_each_subclass(self, base: Any, adapt: Callable[[type], None]) -> None:
        """Calls `adapt` with each subclass that exists once the patch applies, parents first, and later ones.

        `adapt` changes the class itself, so it must look up nothing that could be missing.
        """
        own = vars(base).get("__init_subclass__")

        def __init_subclass__(cls: Any, /, **options: Any) -> None:
            (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**options)
            adapt(cls)

        def below(cls: Any) -> set[type]:
            return {each for child in cls.__subclasses__() for each in (child, *below(child))}

        def adapt_existing() -> None:
            for cls in sorted(below(base), key=lambda cls: len(cls.__mro__)):
                adapt(cls)

        self.add(base, "__init_subclass__", classmethod(__init_subclass__))
        self.then(adapt_existing)

    def rebind(self, *pairs: tuple[Any, Any]) -> None:
        """Replaces the first of each pair by the second wherever it is held, by a search of the heap."""
        self._rebindings += pairs

    def then(self, step: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Plans any other change, such as registering a type. It must look up nothing that may be missing."""
        self._steps.append(functools.partial(step, *args, **kwargs))

    def apply(self, *others: "Patch") -> None:
        """Makes the planned changes. Patches that go in together share one search of the heap."""
        for patch in (self, *others):
            for owner, name, value in patch._values.values():
                set_anywhere(owner, name, value)
            for step in patch._steps:
                step()
        if pairs := [pair for patch in (self, *others) for pair in patch._rebindings]:
            rebind(pairs)

    def _need_module(self, name: str) -> None:
        if not _exists(name):
            raise DoesNotFit(f"there is no module {name}")
        parts = name.split(".")
        self.private_names |= {".".join(parts[:n]) for n, part in enumerate(parts, 1) if _is_private(part)}


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _title(owner: Any) -> str:
    if inspect.ismodule(owner):
        return str(owner.__name__)
    named = owner if hasattr(owner, "__qualname__") else type(owner)
    return f"{named.__module__}:{named.__qualname__}"


def _has(owner: Any, name: str) -> bool:
    if not isinstance(owner, type):
        return hasattr(owner, name) or (inspect.isfunction(owner) and name in owner.__code__.co_names)
    if inspect.getattr_static(owner, name, _ABSENT) is not _ABSENT:
        return True
    if any(name in getattr(owner, table, ()) for table in _FIELD_TABLES):
        return True
    if any(field.name == name for field in getattr(owner, "__attrs_attrs__", ())):
        return True
    return any(_stores(code, name) for code in _method_codes(owner) if name in code.co_names)


def _stores(code: CodeType, name: str) -> bool:
    """Whether the code assigns to such an attribute. Disassembling it would slow every start."""
    wanted = dis.opmap["STORE_ATTR"], code.co_names.index(name) % 256
    return wanted in zip(code.co_code[::2], code.co_code[1::2], strict=True)


def _method_codes(cls: type) -> Iterator[Any]:
    for base in cls.__mro__:
        for method in vars(base).values():
            if inspect.isfunction(method) and inspect.isfunction(inner := inspect.unwrap(method)):
                yield inner.__code__


def _exists(name: str) -> bool:
    """Finds a module without importing it or its packages, which would change what the program loads."""
    return name in sys.modules or _spec(name) is not None


def _spec(name: str) -> Any:
    parent, _, last = name.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name)
    folders = getattr(sys.modules.get(parent), "__path__", None)
    if folders is None:
        folders = getattr(_spec(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(last, list(folders or ()))


def _replace_imports(name: str, original: Any, wrapper: Any) -> None:
    """Updates each `from module import name`, in the library or in a script loaded before redrive."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is original:
                names[name] = wrapper
