"""The types that the user has added with `redrive.register`, and those that adapters add."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from redrive.store.codec.classes import name_of
from redrive.store.codec.wire import LEAVES

T = TypeVar("T")


@attrs.frozen
class Registration:
    """A registered class's name, and the user's functions for it."""

    name: str
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]


_by_class: dict[type, Registration] = {}
_defaults: dict[type, Registration] = {}
by_name: dict[str, Registration] = {}


def register(cls: type[T], encode: Callable[[T], object], decode: Callable[[Any], T]) -> None:
    """Let instances of `cls`, and of its subclasses, be arguments and results.

    `encode(obj)` gives any value that can be logged already, and `decode(value)` makes the object from it.
    """
    if not isinstance(cls, type) or not callable(encode) or not callable(decode):
        raise TypeError("redrive.register takes a class, an encode function and a decode function.")
    if cls in LEAVES or cls in (list, dict, object):
        raise TypeError(f"{cls.__name__} cannot be registered: all other values are built from it.")
    registration = Registration(name_of(cls), encode, decode)
    _by_class[cls] = by_name[registration.name] = registration


def register_default(cls: type[T], encode: Callable[[T], object], decode: Callable[[Any], T]) -> None:
    """`register`, for an adapter. A registration of the user's comes first, whenever it is made."""
    _defaults[cls] = registration = Registration(name_of(cls), encode, decode)
    by_name.setdefault(registration.name, registration)


def covering(cls: type) -> Registration | None:
    """The registration of `cls`, or of its nearest base that has one."""
    for table in (_by_class, _defaults):
        for base in cls.__mro__ if table else ():
            if base in table:
                return table[base]
    return None
