"""The type arguments of a generic pydantic model, such as the `list[int]` of `Page[list[int]]`."""

import functools
import operator
import types
import typing
from typing import Any

from redrive.store.codec.classes import name_of
from redrive.store.codec.reader import Reader


def arguments(cls: Any) -> list[Any]:
    return [_describe(argument) for argument in cls.__pydantic_generic_metadata__["args"]]


def _describe(hint: Any) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if generic := getattr(hint, "__pydantic_generic_metadata__", None):
        origin, args = generic["origin"], generic["args"]
    if hint is None or hint is type(None):
        return None
    if hint is ...:
        return "..."
    if origin is typing.Annotated:
        return _describe(args[0])
    if origin is typing.Literal:
        return ["literal", *(arg if type(arg) in (str, int, bool) else None for arg in args)]
    if origin in (typing.Union, types.UnionType):
        return ["union", *map(_describe, args)]
    if isinstance(origin, type):
        return [name_of(origin), *map(_describe, args)]
    return name_of(hint) if isinstance(hint, type) else "?"


def _resolve(reader: Reader, description: Any) -> Any:
    if description is None:
        return None
    if description == "...":
        return ...
    if isinstance(description, str):
        if ":" not in description or (cls := reader.lookup(description)) is None:
            raise LookupError(description)
        return cls
    head, *rest = description
    if head == "literal":
        return operator.getitem(typing.cast(Any, typing.Literal), tuple(rest))
    args = tuple(_resolve(reader, item) for item in rest)
    if head == "union":
        return functools.reduce(operator.or_, args)
    return _resolve(reader, head)[args] if args else _resolve(reader, head)


def parametrise(reader: Reader, origin: Any, described: list[Any]) -> Any:
    """`origin[...]`, or failing that `origin`, whose instances pydantic counts as equal all the same."""
    for cls in reversed(type.__subclasses__(origin)):
        generic = vars(cls).get("__pydantic_generic_metadata__", {})
        if generic.get("origin") is origin and arguments(cls) == described:
            return cls
    # Making a class runs the hooks of its bases, which looking at a log must not.
    if not reader.imports:
        return origin
    try:
        return origin[tuple(_resolve(reader, item) for item in described)]
    except (LookupError, TypeError):
        return origin
