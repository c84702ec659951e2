"""Times and ids that the agent drew itself. They differ in every order, and mean nothing by it."""

import bisect
import collections
import re
import time
from collections.abc import Container, Iterable
from typing import Any

from redrive.store import codec
from redrive.store.events import Event

_CLOCK_FACE = r"\d\d:\d\d:\d\d(?:\.\d+)?"
_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{6,}(?!\.?\d)"
_DURATION = r"\d+(?:\.\d+)?(?:e-\d+)? ?ms\b|\d+\.\d+(?:e-\d+)?"
TOKEN = re.compile(f"({_CLOCK_FACE}|{_ID}|{_DURATION})")
# Enough of an id to know it by, and seconds by which a timestamp may be rounded.
_PREFIX, _ROUNDING = 6, 1.0


class Drawn:
    """What one run has read from clocks and entropy."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._readings: dict[str, list[float]] = collections.defaultdict(list)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Drawn":
        drawn = cls()
        for event in events:
            if event.kind == "read" and "value" in event.data and _is_drawn(event.data["source"]):
                drawn.add(event.data["source"], codec.decode(event.data["value"]))
        return drawn

    def add(self, source: str, value: Any) -> None:
        if not _is_drawn(source):
            return
        if isinstance(value, bytes):
            self._ids.add(value.hex()[:_PREFIX])
        elif isinstance(value, int | float):
            scale = 1e9 if source.endswith("_ns") else 1
            bisect.insort(self._readings[source.removesuffix("_ns")], value / scale)

    def has_id(self, token: str) -> bool:
        return token[:_PREFIX] in self._ids

    def explains(self, token: str) -> bool:
        wall = self._readings.get("time.time", [])
        if ":" in token:
            moments = (zone(each) for each in set(map(int, wall)) for zone in (time.localtime, time.gmtime))
            return any(time.strftime("%H:%M:%S", each) == token[:8] for each in moments)
        if self.has_id(token):
            return True
        if not re.fullmatch(rf"\d+|{_DURATION}", token):
            return False
        digits = token.rstrip("ms ")
        number, unit = float(digits), 1e-3 if token.endswith("ms") else 1
        if any(_has(wall, number / scale, _ROUNDING) for scale in (1, 1e3, 1e6, 1e9)):
            return True
        # Subtracting two wall-clock readings loses a microsecond.
        slack = max(unit * 10 ** -len(digits.partition(".")[2]), 1e-6)
        return not token.isdigit() and any(
            _has(readings[at + 1 :], start + number * unit, slack)
            for readings in self._readings.values()
            for at, start in enumerate(readings)
        )


def _is_drawn(source: str) -> bool:
    return source.startswith(("time.", "random bytes"))


def _has(readings: list[float], wanted: float, slack: float) -> bool:
    at = bisect.bisect_left(readings, wanted - slack)
    return at < len(readings) and readings[at] <= wanted + slack


def redrawn(
    was: str, now: str, recorded: Drawn, drawn: Drawn, heard: Container[str]
) -> list[tuple[str, str]] | None:
    """The two texts' differences, if each is in what its own run drew and the world never said it back."""
    before, after = TOKEN.split(was), TOKEN.split(now)
    if before[::2] != after[::2]:
        return None
    pairs = [(one, other) for one, other in zip(before, after, strict=True) if one != other]
    is_drawn = all(recorded.explains(one) and drawn.explains(other) for one, other in pairs)
    return pairs if is_drawn and not any(one in heard for one, _ in pairs) else None
