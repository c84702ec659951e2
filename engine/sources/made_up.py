"""Clocks and entropy for reads that a recording lacks."""

import random
from collections.abc import Sequence

from redrive.store.events import Event


class MadeUp:
    def __init__(self, start: Event, resumes: Sequence[Event] = ()) -> None:
        self.random = random.Random(start.data["seed"])
        # The monotonic clock stands still until a run is resumed, so each resume has its own epoch.
        self._beginnings = [start, *resumes]
        self._now = start.time

    def reach(self, event: Event) -> None:
        self._now = max(self._now, event.time)

    def time(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self.on_monotonic_clock(self._now)

    def on_monotonic_clock(self, time: float) -> float:
        last = next((each for each in reversed(self._beginnings) if each.time <= time), self._beginnings[0])
        return time - float(last.data["epoch"])
