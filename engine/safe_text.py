"""An object's `str` and `repr`, unless taking them could do something: load a row, count, fetch a page."""

import builtins
import contextlib
import inspect
import types
from collections.abc import Callable
from typing import Any

from redrive.engine.bytecode import names_if_it_stores, nested_code
from redrive.scheduler.stacks import Origin, origin_of
from redrive.store.codec import classes, objects
from redrive.store.codec.sizes import plain_size

_HARMLESS = frozenset(
    {"__class__", "__name__", "__qualname__", "__dict__", "items", "keys", "values", "isoformat", *dir(str)}
    | {*dir(builtins)} - {"print", "input", "open", "next", "exec", "eval", "getattr", "setattr", "delattr"}
)
# A library is trusted to print without doing anything, but these run a query or make an object.
_LAZY = (("django.db.models.query", "QuerySet"), ("django.utils.functional", "LazyObject"))
_DEEPEST = 8


def texts(value: object) -> list[str | None]:
    """`str` and `repr`, with None for one that was not taken."""
    shown = _taken(repr, value) if _is_safe(value, "__repr__", 0) else None
    if _method(value, "__str__") is object.__str__:
        return [shown, shown]
    return [_taken(str, value) if _is_safe(value, "__str__", 0) else None, shown]


def _taken(how: Callable[[object], str], value: object) -> str | None:
    with contextlib.suppress(Exception):
        return str.__str__(how(value))
    return None


def _method(value: object, name: str) -> Any:
    return next((vars(base)[name] for base in type(value).__mro__ if name in vars(base)), None)


def _prints_safely(value: object, depth: int) -> bool:
    return plain_size(value) is not None or all(
        _is_safe(value, each, depth) for each in ("__repr__", "__str__")
    )


def _is_safe(value: Any, name: str, depth: int) -> bool:
    """Whether this method or property only reads what the object has already."""
    cls: type = type(value)
    if depth > _DEEPEST or any(classes.derives_from(cls, *each) for each in _LAZY):
        return False
    if cls in (list, tuple, set, frozenset, dict):
        return all(_prints_safely(each, depth + 1) for each in (value.items() if cls is dict else value))
    method = _method(value, name)
    method = method.fget if type(method) is property else method
    if type(method) is not types.FunctionType:
        return type(method) in (types.WrapperDescriptorType, types.MethodDescriptorType) or (
            name in ("__repr__", "__str__") and not _is_users(method)
        )
    if not _is_users(method):
        return True
    code, state = inspect.unwrap(method).__code__, objects.state(value)
    if names_if_it_stores(code):
        return False
    # What it does to the whole object, as in `len(self)` or `vars(self)`, goes by no name.
    named = {each for inner in nested_code(code) for each in inner.co_names}
    named |= {"__len__", "__iter__"} & vars(cls).keys() - {name} if depth == 0 else set()
    named |= state.keys() if named & {"vars", "__dict__"} else set()
    return all(
        _prints_safely(state[each], depth + 1)
        if each in state
        else _is_safe(value, each, depth + 1)
        if _method(value, each) is not None and each not in ("__class__", "__dict__")
        else each in _HARMLESS and not _method(value, "__getattr__")
        for each in named
    )


def _is_users(method: Any) -> bool:
    code = getattr(inspect.unwrap(method), "__code__", None) if callable(method) else None
    return code is not None and origin_of(code.co_filename) is Origin.PROJECT
