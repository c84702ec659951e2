"""Gives a form for the log to the drivers' own types, such as ranges and addresses, and rebuilds them."""

import collections
import functools
import json
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs

from redrive.store import codec
from redrive.store.codec import classes, objects
from redrive.store.codec.sizes import LEAVES

_PACKAGES = ("psycopg", "psycopg2", "asyncpg", "ipaddress")
# These wrap a parameter, to say how it is to be sent.
_WRAPPED = ("obj", "adapted")
_NAMED_TUPLE = "namedtuple:"
_MOST_DESCRIPTIONS = 1024
_columns: dict[object, tuple[tuple[str, ...], Any]] = {}


@attrs.frozen
class DriverValue:
    """A value of a class that the codec does not know. Its `parts` are text, items or attributes."""

    cls: str
    parts: Any
    # For a record.
    names: list[str] | None = None


@functools.lru_cache(1024)
def _is_drivers(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _PACKAGES


def pack(value: Any) -> Any:
    cls: Any = type(value)
    if cls in LEAVES:
        return value
    if cls is list or cls is tuple:
        return cls([each if type(each) in LEAVES else pack(each) for each in value])
    if cls is dict:
        return {key: each if type(each) in LEAVES else pack(each) for key, each in value.items()}
    return _of_a_driver(value) if _is_drivers(cls) else value


def _of_a_driver(value: Any) -> Any:
    name = classes.name_of(cls := type(value))
    if cls.__module__ == "ipaddress" or isinstance(value, uuid.UUID):
        return DriverValue(name, str(value))
    if cls.__name__ == "BitString":
        return DriverValue(name, value.as_string())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        # Its class was made on the spot, so a replay could not import it.
        return DriverValue(f"{_NAMED_TUPLE}{cls.__name__}", pack(list(value)), list(value._fields))
    if cls.__name__ == "Record":
        return DriverValue(name, pack(list(value)), list(value.keys()))
    if wrapped := [each for each in _WRAPPED if hasattr(value, each)]:
        return pack(getattr(value, wrapped[0]))
    if classes.native_base(cls) is object:
        return DriverValue(name, pack(objects.state(value)))
    return value


def unpack(value: Any) -> Any:
    cls = type(value)
    if cls is list or cls is tuple:
        return cls(map(unpack, value))
    if cls is dict:
        return {key: unpack(each) for key, each in value.items()}
    return _rebuilt(value) if cls is DriverValue else value


@functools.lru_cache(256)
def _row_class(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


def _rebuilt(value: DriverValue) -> Any:
    if value.cls.startswith(_NAMED_TUPLE):
        return _row_class(value.cls.removeprefix(_NAMED_TUPLE), tuple(value.names or ()))(
            *unpack(value.parts)
        )
    is_known = value.cls.partition(":")[0].partition(".")[0] in _PACKAGES
    cls: Any = classes.find(value.cls, imports=True) if is_known else None
    if cls is not None and type(value.parts) is dict:
        return objects.restore(object.__new__(cls), unpack(value.parts))
    if cls is not None and value.names is not None:
        create = classes.in_module("asyncpg.protocol.protocol:_create_record")
        return create({name: at for at, name in enumerate(value.names)}, tuple(unpack(value.parts)))
    if cls is not None and cls.__name__.startswith(("IPv", "UUID", "BitString")):
        return cls(value.parts)
    raise codec.Undecodable(f"The log holds a {classes.dotted(value.cls)}, which no driver here has.")


class Column(NamedTuple):
    """A replayed column of a cursor's `description`."""

    name: str
    type_code: Any
    display_size: Any = None
    internal_size: Any = None
    precision: Any = None
    scale: Any = None
    null_ok: Any = None


def pack_columns(description: Any, cursor: Any) -> tuple[tuple[str, ...], Any]:
    """The columns' names, and the rest of what is said of them. That is text, which is quick to log."""
    if result := getattr(cursor, "pgresult", None):
        # psycopg is slow to work out the rest, which follows from these.
        key = tuple([(each.name, each.type_code, result.fmod(at)) for at, each in enumerate(description)])
    else:
        key = tuple(map(tuple, description))
    if not (packed := _columns.get(key)):
        rest = [list(each)[1:] for each in description]
        is_literal = all(type(part) in (int, bool, str, type(None)) for each in rest for part in each)
        if len(_columns) > _MOST_DESCRIPTIONS:
            _columns.clear()
        packed = _columns[key] = tuple(each[0] for each in key), json.dumps(rest) if is_literal else rest
    return packed


def unpack_columns(names: list[str], types: Any) -> tuple[Column, ...]:
    rest = json.loads(types) if type(types) is str else types
    return tuple(Column(name, *each[:6]) for name, each in zip(names, rest, strict=True))


def pack_rows(rows: Iterable[Any]) -> list[Any]:
    """Rows as lists, which are the quickest to log. Those of another shape, such as dicts, keep it."""
    return [
        [each if type(each) in LEAVES else pack(each) for each in row]
        if type(row) is tuple or type(row).__name__ == "Record"
        else pack(row)
        for row in rows
    ]


def unpack_rows(rows: list[Any]) -> list[Any]:
    return [tuple(map(unpack, row)) if type(row) is list else unpack(row) for row in rows]
