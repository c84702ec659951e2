"""Clocks and entropy for reads that a recording lacks."""

import random

from redrive.store.events import Event


class MadeUp:
    def __init__(self, start: Event) -> None:
        self.random = random.Random(start.data["seed"])
        self._epoch: float = start.data["epoch"]
        self._now = start.time

    def reach(self, event: Event) -> None:
        self._now = max(self._now, event.time)

    def time(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self.on_monotonic_clock(self._now)

    def on_monotonic_clock(self, time: float) -> float:
        return time - self._epoch
