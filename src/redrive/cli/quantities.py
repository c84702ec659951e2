"""Times and sizes, as people type and read them."""

import datetime
import re
import time

import click

_QUANTITY = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def moment(context: click.Context, option: click.Parameter, given: str | None) -> float | None:
    """In seconds since the epoch."""
    if given is None:
        return None
    if parts := _QUANTITY.fullmatch(given.strip()):
        if parts[2] in _SECONDS:
            return time.time() - float(parts[1]) * _SECONDS[parts[2]]
        # A small number is more likely an age that lacks its unit.
        if not parts[2] and float(parts[1]) >= 1e8:
            return float(parts[1])
    try:
        return datetime.datetime.fromisoformat(given.strip()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{given!r} is neither an age (90s, 30m, 12h, 7d, 2w) nor a time (2026-03-17, 2026-03-17T09:30)"
        ) from None


def size(context: click.Context, option: click.Parameter, given: str | None) -> int | None:
    if given is None:
        return None
    if (parts := _QUANTITY.fullmatch(given.strip().lower())) and parts[2] in _BYTES:
        return int(float(parts[1]) * _BYTES[parts[2]])
    raise click.BadParameter(f"{given!r} is no size, such as 500MB, 20GB or 1.5GiB")


def in_units(bytes: int) -> str:
    power = min((len(str(bytes)) - 1) // 3, 4)
    return f"{bytes / 1000**power:.1f} {' KMGT'[power]}B" if power else f"{bytes} bytes"
