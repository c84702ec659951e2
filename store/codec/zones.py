"""The time zones of dateutil and pydantic, each as what it takes to make it again."""

import contextlib
import datetime as dt
import importlib
from typing import Any

from redrive.store.codec import classes


def describe(zone: dt.tzinfo) -> list[Any] | None:
    """None unless a zone that is equal, and prints the same, can be made from it."""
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
    else:
        return None
    made = make(described)
    return described if made is zone or (made == zone and repr(made) == repr(zone)) else None


def _seconds(zone: dt.tzinfo) -> int:
    return int((zone.utcoffset(None) or dt.timedelta()).total_seconds())


def make(described: list[Any]) -> Any:
    """None if this machine lacks the package or the zone."""
    with contextlib.suppress(ImportError, TypeError, ValueError):
        match described:
            case ["TzInfo", int(seconds)]:
                return importlib.import_module("pydantic_core").TzInfo(seconds)
            # It would also take the path of any file.
            case ["gettz", str(key)] if key[:1].isalpha() and ".." not in key:
                return importlib.import_module("dateutil.tz").gettz(key)
            case ["tzoffset" | "tzutc" | "tzlocal" as name, *args]:
                return getattr(importlib.import_module("dateutil.tz"), name)(*args)
    return None
