"""Encodes the standard library's values that hold no other value, such as dates, decimals and paths."""

import contextlib
import datetime as dt
import decimal
import fractions
import importlib
import pathlib
import uuid
import zoneinfo
from typing import Any

from redrive.store.codec import classes
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.wire import Node, text, untext
from redrive.store.codec.writer import Write, Writer

_MAX_FRACTION_BITS = 1 << 18
_PATHS: dict[str, type[pathlib.PurePath]] = {
    "PosixPath": pathlib.PosixPath,
    "WindowsPath": pathlib.WindowsPath,
    "PurePosixPath": pathlib.PurePosixPath,
    "PureWindowsPath": pathlib.PureWindowsPath,
}


def _write_moment(writer: Writer, value: dt.datetime | dt.time) -> Node:
    detail: dict[str, Any] = {}
    zone = value.tzinfo
    if isinstance(zone, zoneinfo.ZoneInfo) and zone.key is not None:
        detail["zone"] = zone.key
    elif isinstance(zone, dt.timezone) and str(zone) != str(dt.timezone(zone.utcoffset(None))):
        detail["name"] = zone.tzname(None)
    elif writer.is_result and zone is not None and not isinstance(zone, dt.timezone):
        if described := _describe_zone(zone):
            detail["made"] = described
        else:
            writer.lose(f"its time zone, {type(zone).__name__}, is logged as a fixed offset")
    if value.fold:
        detail["fold"] = 1
    return Node(type(value).__name__, value.isoformat(), detail=detail)


def _read_moment(reader: Reader, node: Node) -> dt.datetime | dt.time:
    value = (dt.time if node.kind == "time" else dt.datetime).fromisoformat(node.body)
    zone = value.tzinfo
    if "zone" in node.detail:
        try:
            zone = zoneinfo.ZoneInfo(node.detail["zone"])
        except zoneinfo.ZoneInfoNotFoundError:
            zone = value.tzinfo  # The offset still gives the right instant.
    elif "name" in node.detail:
        zone = dt.timezone(value.utcoffset() or dt.timedelta(), node.detail["name"])
    elif "made" in node.detail and reader.imports:
        zone = _make_zone(node.detail["made"]) or zone
    return value.replace(tzinfo=zone, fold=node.detail.get("fold", 0))


def _describe_zone(zone: dt.tzinfo) -> list[Any] | None:
    """What it takes to make a library's time zone again, equal and printing the same."""
    module, _, name = classes.name_of(type(zone)).partition(":")
    is_dateutils = module.startswith("dateutil.")
    described: list[Any]
    if is_dateutils and name == "tzfile":
        # Older releases have no `key`, and print the path of the file.
        path = repr(zone).removeprefix("tzfile('").removesuffix("')")
        described = ["gettz", getattr(zone, "key", None) or path.rpartition("zoneinfo/")[2]]
    elif is_dateutils and name == "tzoffset":
        described = [name, zone.tzname(None), _seconds(zone)]
    elif is_dateutils and name in ("tzutc", "tzlocal"):
        described = [name]
    elif module.startswith("pydantic_core") and name == "TzInfo":
        described = [name, _seconds(zone)]
    elif (module, name) == ("bson.tz_util", "FixedOffset"):
        # It has no equality of its own to check.
        return [name, zone.tzname(None), _seconds(zone)]
    else:
        return None
    made = _make_zone(described)
    return described if made is zone or (made == zone and repr(made) == repr(zone)) else None


def _seconds(zone: dt.tzinfo) -> int:
    return int((zone.utcoffset(None) or dt.timedelta()).total_seconds())


def _make_zone(described: list[Any]) -> Any:
    """The time zone that was described. None if this machine lacks the package or the zone."""
    with contextlib.suppress(ImportError, TypeError, ValueError):
        match described:
            case ["TzInfo", int(seconds)]:
                return importlib.import_module("pydantic_core").TzInfo(seconds)
            case ["FixedOffset", "UTC", 0]:
                return importlib.import_module("bson.tz_util").utc
            case ["FixedOffset", str(name), int(seconds)]:
                return importlib.import_module("bson.tz_util").FixedOffset(dt.timedelta(0, seconds), name)
            # It would also take the path of any file.
            case ["gettz", str(key)] if key[:1].isalpha() and ".." not in key:
                return importlib.import_module("dateutil.tz").gettz(key)
            case ["tzoffset" | "tzutc" | "tzlocal" as name, *args]:
                return getattr(importlib.import_module("dateutil.tz"), name)(*args)
    return None


def _write_bytearray(writer: Writer, value: bytearray) -> Node:
    writer.grow(len(value))
    return Node("bytearray", bytes(value))


def _write_memoryview(writer: Writer, value: memoryview) -> Node:
    writer.grow(value.nbytes)
    detail: dict[str, Any] = {} if value.readonly else {"writable": True}
    if (value.format, value.ndim) != ("B", 1):
        detail |= {"format": value.format, "shape": list(value.shape or ())}
    node = Node("memoryview", value.tobytes(), detail=detail)
    _as_memoryview(node)  # Python can make views of native formats only: refuse the others now.
    return node


def _as_memoryview(node: Node) -> Any:
    view = memoryview(bytearray(_bytes(node)) if node.detail.get("writable") else _bytes(node))
    if "format" not in node.detail:
        return view
    code, shape = node.detail["format"], node.detail["shape"]
    return view.cast(code) if len(shape) == 1 else view.cast(code, shape)


def _bytes(node: Node) -> bytes:
    # bytearray(10**12) would take the number for a size.
    if type(node.body) is not bytes:
        raise ValueError(f"a {node.kind} holds bytes")
    return node.body


def _read_fraction(_: Reader, node: Node) -> fractions.Fraction:
    # Reducing it takes time that grows with the square of its length.
    if min(map(int.bit_length, node.body)) > _MAX_FRACTION_BITS:
        raise ValueError(f"a fraction's terms are over the limit of {_MAX_FRACTION_BITS:,} bits")
    return fractions.Fraction(*node.body)


def _write_path(_: Writer, value: pathlib.PurePath) -> Node:
    return Node("path", text(str(value)), detail={"type": type(value).__name__})


WRITERS: dict[type, Write] = {
    bytearray: _write_bytearray,
    memoryview: _write_memoryview,
    complex: lambda _, value: Node("complex", [value.real, value.imag]),
    range: lambda _, value: Node("range", [value.start, value.stop, value.step]),
    dt.date: lambda _, value: Node("date", value.isoformat()),
    dt.time: _write_moment,
    dt.datetime: _write_moment,
    dt.timedelta: lambda _, value: Node("timedelta", [value.days, value.seconds, value.microseconds]),
    decimal.Decimal: lambda _, value: Node("decimal", str(value).replace("e", "E")),
    fractions.Fraction: lambda _, value: Node("fraction", [value.numerator, value.denominator]),
    uuid.UUID: lambda _, value: Node("uuid", str(value)),
    **dict.fromkeys(_PATHS.values(), _write_path),
}

READERS: dict[str, Read] = {
    "str": lambda _, node: untext(node),
    "bytearray": lambda _, node: bytearray(_bytes(node)),
    "memoryview": lambda _, node: _as_memoryview(node),
    "complex": lambda _, node: complex(*node.body),
    "range": lambda _, node: range(*node.body),
    "date": lambda _, node: dt.date.fromisoformat(node.body),
    "time": _read_moment,
    "datetime": _read_moment,
    "timedelta": lambda _, node: dt.timedelta(*node.body),
    "decimal": lambda _, node: decimal.Decimal(str.__str__(node.body)),
    "fraction": _read_fraction,
    "uuid": lambda _, node: uuid.UUID(node.body),
    "path": lambda _, node: _PATHS[node.detail["type"]](untext(node.body)),
}


def value_of(node: Node) -> Any:
    """The value of a node whose kind is in `READERS`."""
    return READERS[node.kind](Reader(READERS, imports=False), node)
