"""Time in a run whose order is not its recording's: the recorded readings, but never going back."""

import collections
import random
from typing import Any

from redrive.engine.matching.book import Book
from redrive.scheduler.timers import Timer, Timers
from redrive.store.events import Event

_STEADY = ("deadline", "time.monotonic", "time.perf_counter")
# Seconds that a reading takes when the recording cannot say.
_TICK = 1e-5
_BEFORE_A_DEADLINE, _SOME_WAY = 0.001, 0.005


class Clocks:
    """Is also the `Imagination` for reads that the recording lacks."""

    def __init__(self, start: Event, book: Book, timers: Timers) -> None:
        self.random = random.Random(start.data["seed"])
        self.is_in_step = True
        # While a live call runs, only `elapse` moves the clock, or its timeout would be used up.
        self.is_held = False
        self._book, self._timers = book, timers
        self._epoch: float = start.data["epoch"]
        self._now: float = start.time - self._epoch
        # By how much timers have moved the clock, and each other clock's last reading less that.
        self._slept = 0.0
        self._floors = {"time.time": start.time}
        # How far each of the last readings is from its recorded self.
        self._shifts: collections.deque[float] = collections.deque(maxlen=4)
        self._is_last_recorded = False
        # For each timer, the event at which it fired in the recording, if it did.
        self.fired: dict[Timer, Event] = {}
        # Those that the recording had too, and cancelled.
        self.timeouts: set[Timer] = set()

    def monotonic(self) -> float:
        return self._now

    def time(self) -> float:
        return self._floors["time.time"] + self._slept

    def reach(self, event: Event) -> None:
        self._advance(self._arrival(event))

    def is_ahead(self, event: Event) -> bool:
        """Whether the answer was still some way off at this point of the recording."""
        return self._arrival(event) > self._now + _SOME_WAY

    def _arrival(self, event: Event) -> float:
        return float(event.time - self._epoch - event.data.get("late", 0))

    def elapse(self, seconds: float) -> None:
        self._now += seconds
        self._slept += seconds

    def _advance(self, moment: float) -> None:
        if self.is_held:
            return
        # What comes ahead of a timer comes before its deadline, however long it took when recorded.
        if not self.is_in_step and (timer := self._timers.earliest()):
            moment = min(moment, timer.deadline - _BEFORE_A_DEADLINE)
        self._now = max(self._now, moment)

    def sleep_until(self, deadline: float) -> None:
        self._slept += max(deadline - self._now, 0)
        self._now = max(self._now, deadline)

    def identify(self, timer: Timer) -> None:
        """A deadline is one of the last readings plus a duration, now as then, or is as recorded."""
        twins = (self._book.timer_at(timer.deadline - shift) for shift in (*reversed(self._shifts), 0))
        if event := next(filter(None, twins), None):
            self.fired[timer] = event
        elif self._is_last_recorded:
            self.timeouts.add(timer)

    def reading(self, source: str, event: Event | None, value: Any) -> Any:
        """`value` is the recorded reading, or with no `event` a made-up one."""
        clock, scale = source.removesuffix("_ns"), 1e9 if source.endswith("_ns") else 1
        seconds = value / scale
        if clock in _STEADY:
            if event:
                self._advance(seconds)
            if not event or self._now != seconds:
                self._now += _TICK
            if event:
                self._shifts.append(self._now - seconds)
            self._is_last_recorded, now = event is not None, self._now
        else:
            floor = self._floors.get(clock, -self._slept) + self._slept
            now = seconds if event and (seconds >= floor or self.is_in_step) else floor + _TICK
            self._floors[clock] = now - self._slept
        return value if now == seconds else type(value)(now * scale)


def is_clock(source: str) -> bool:
    return source == "deadline" or source.startswith("time.")
