"""Reads and time in a run whose order is not its recording's."""

import collections
import random
from collections.abc import Iterable
from typing import Any

from redrive.engine.logs.recording import Recording
from redrive.engine.run.answers import Answer
from redrive.engine.run.encoder import Encoder
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.sites import checksums_in
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.recorded_calls import RecordedCalls
from redrive.scheduler.timers import Timer, Timers
from redrive.store.events import Event, ReadEvent, StartEvent, TimedEvent

_STEADY = ("deadline", "time.monotonic", "time.perf_counter")
# Seconds that a reading takes when the recording cannot say.
_TICK = 1e-5
_BEFORE_A_DEADLINE, _SOME_WAY = 0.001, 0.005


class ReadIndex:
    """A recording's reads, by what was read and where."""

    def __init__(self, events: Iterable[ReadEvent]) -> None:
        # By source, then by function and task, then by line.
        self.events: dict[str, dict[tuple[str, str], dict[int, list[ReadEvent]]]] = {}
        for event in events:
            function, checksum = event.site
            lines = self.events.setdefault(event.source, {}).setdefault((function, event.task), {})
            lines.setdefault(checksum, []).append(event)


class Reads:
    """Answers one run's reads from a recording. Each is matched by its task, its site and its ordinal."""

    def __init__(
        self,
        index: ReadIndex,
        recording: Recording,
        logged: LoggedAnswers,
        encoder: Encoder,
        clocks: "Clocks",
    ) -> None:
        self._index, self._settings = index.events, recording.settings
        self._logged, self._encoder, self._clocks = logged, encoder, clocks
        self._had: collections.Counter[tuple[str, int]] = collections.Counter()

    def answer(self, request: Read, event: ReadEvent | None) -> Answer | None:
        """The answer in `event`, or else one made up if it can be. A clock's never goes back."""
        source = request.source
        if event:
            answer = self._logged.answer_to_log(event)
        elif request.invent:
            answer = self._encoder.returned(request.invent(self._clocks), source)
        else:
            return None
        if (source == "deadline" or source.startswith("time.")) and answer.error is None:
            return self._encoder.returned(self._clocks.reading(source, event, answer.value), source)
        return answer

    def take(self, request: Read) -> ReadEvent | None:
        if request.kind is Kind.SETTING:
            return self._settings.get(request.source)
        site, places = request.site, self._index.get(request.source, {})
        lines = places.get((site.function, request.task.path))
        # Entropy must not be drawn twice, but a file holds the same whoever reads it.
        may_repeat = request.kind is Kind.EXACT
        if lines is None and may_repeat and places:
            lines = places[min(places, key=lambda place: place[0] != site.function)]
        if lines is None:
            return None
        events = lines.get(site.checksum)
        if events is None:
            today = () if may_repeat else checksums_in(site.file)
            events = next((each for checksum, each in lines.items() if checksum not in today), [])
        if not events:
            return None
        cursor = request.task.path, events[0].seq
        had, self._had[cursor] = self._had[cursor], self._had[cursor] + 1
        return events[had % len(events)] if may_repeat or had < len(events) else None


class Clocks:
    """The run's clocks: the recorded readings, but never going back. It also invents missing reads."""

    def __init__(self, start: StartEvent, calls: RecordedCalls, timers: Timers) -> None:
        self.random = random.Random(start.seed)
        self.is_in_step = True
        # While a live call runs, only `elapse` moves the clock, or its timeout would be used up.
        self.is_held = False
        self._calls, self._timers = calls, timers
        self._epoch = start.epoch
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

    def reach(self, event: TimedEvent) -> None:
        self._advance(self._arrival(event))

    def is_ahead(self, event: TimedEvent) -> bool:
        """Whether the answer was still some way off at this point of the recording."""
        return self._arrival(event) > self._now + _SOME_WAY

    def _arrival(self, event: TimedEvent) -> float:
        return event.time - self._epoch - event.late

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
        """Finds a timer in the recording. Its deadline is a recent reading plus a duration, now as then."""
        twins = (self._calls.timer_at(timer.deadline - shift) for shift in (*reversed(self._shifts), 0))
        if event := next(filter(None, twins), None):
            self.fired[timer] = event
        elif self._is_last_recorded:
            self.timeouts.add(timer)

    def reading(self, source: str, event: Event | None, value: Any) -> Any:
        """Gives a clock's reading: `value` as recorded in `event`, or with no `event` an invented one."""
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
