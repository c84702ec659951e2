"""A recording's calls with their answers, indexed by what they ask. No run that looks in it changes it."""

import bisect
import collections
import functools
import json
import operator
import re
import time
from collections.abc import Callable, Container, Hashable, Iterable
from typing import Any

import attrs

from redrive.engine.events import call_keys
from redrive.engine.run.divergence import Alike, changed_fields
from redrive.store import codec
from redrive.store.events import (
    EVERY_CALL,
    AnswerEvent,
    CallEvent,
    Encoded,
    Event,
    ExitEvent,
    OutputMark,
    PickChoice,
    ReadEvent,
    ResultEvent,
    TimedEvent,
    TimerEvent,
)

_CLOCK_FACE = r"\d\d:\d\d:\d\d(?:\.\d+|,\d{3}\b)?"
_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{6,}(?!\.?\d)"
_DURATION = r"\d+(?:\.\d+)?(?:e-\d+)? ?ms\b|\d+\.\d+(?:e-\d+)?"
TOKEN = re.compile(f"({_CLOCK_FACE}|{_ID}|{_DURATION})")
# Enough of an id to know it by, and seconds by which a timestamp may be rounded.
_PREFIX, _ROUNDING = 6, 1.0
_deadline = operator.attrgetter("deadline")


@attrs.define(eq=False)
class RecordedCall:
    """One recorded call. Sets of writes are masks of their `bit`s."""

    call: CallEvent
    # Its chunks and its result, unless that is a cancellation or a closing, which is its `stop`.
    answers: list[AnswerEvent] = attrs.Factory(list)
    stop: AnswerEvent | None = None
    output: list[OutputMark] = attrs.Factory(list)
    bit: int = 0
    # The writes that had ended when it began, and those that had begun when it was answered.
    after: int = 0
    by: int = 0
    # By an answer's number: how many calls had fed its channel before it.
    follows: dict[int, int] = attrs.Factory(dict)

    def said(self) -> Hashable:
        """Without a response's headers, since those hold the time."""
        said = [event.error if event.value is None else event.value for event in self.answers]
        if self.call.type == "http" and len(said) > 1 and (head := self.answers[0].value):
            return codec.to_json(head).get("status"), *said[1:]
        return tuple(said)


class RecordedCalls:
    """The calls, reads and admissions of a recording. Calls made inside a body are left out."""

    def __init__(self, events: Iterable[Event], alike: Alike) -> None:
        self.alike = alike
        self.by_seq: dict[int, RecordedCall] = {}
        self.by_name: dict[str, list[RecordedCall]] = collections.defaultdict(list)
        self.writes: list[RecordedCall] = []
        self.reads: list[ReadEvent] = []
        self.admissions: list[TimedEvent] = []
        # By how many admissions came before, and the pick's number.
        self.choices: dict[tuple[int, int], int] = {}
        self.errors = {""}
        self.printed: list[OutputMark] = []
        self._begun = self._ended = 0
        # By channel: the calls that an answer there may depend on.
        self.feeders: dict[str, list[RecordedCall]] = collections.defaultdict(list)
        self.has_channels = False
        for event in events:
            self._add(event)
        timers = (event for event in self.admissions if isinstance(event, TimerEvent))
        self._timers = sorted(timers, key=_deadline)
        self._index = functools.cache(self._make_index)
        self._by_generated = functools.cache(self._group_by_generated)

    def _add(self, event: Event) -> None:
        entry = None if event.call is None else self.by_seq.get(event.call)
        if type(event) is CallEvent and not event.inner:
            self._add_call(RecordedCall(event, after=self._ended))
        elif isinstance(event, AnswerEvent) and entry:
            if not entry.answers:
                entry.by = self._begun
            if event.inner or (type(event) is ResultEvent and event.status == "cancelled"):
                entry.stop = event
            else:
                entry.answers.append(event)
                self._ended |= entry.bit
                if channel := entry.call.channel:
                    entry.follows[event.seq], self.has_channels = len(self.feeders[channel]), True
        elif type(event) is ReadEvent:
            self.reads.append(event)
        elif type(event) is PickChoice:
            self.choices[len(self.admissions), event.pick] = event.index
        elif type(event) is ExitEvent:
            self.errors.add(event.error or "")
        elif type(event) is OutputMark:
            (entry.output if entry else self.printed).append(event)
        if isinstance(event, TimedEvent) and event.is_admission:
            self.admissions.append(event)

    def _add_call(self, entry: RecordedCall) -> None:
        self.by_seq[entry.call.seq] = entry
        self.by_name[entry.call.name].append(entry)
        if entry.call.effect == "write":
            entry.bit = 1 << len(self.writes)
            self.writes.append(entry)
            self._begun |= entry.bit
            if (channel := entry.call.channel or entry.call.feeds) and channel != EVERY_CALL:
                self.feeders[channel].append(entry)
        # How often a socket is polled differs from one order to the next.
        if entry.call.effect == "write" or entry.call.type != "socket":
            self.feeders[EVERY_CALL].append(entry)

    def named(self, name: str) -> list[RecordedCall]:
        same = (entries for other, entries in self.by_name.items() if self.alike(other, name))
        return self.by_name.get(name) or next(same, [])

    def asking_exactly(self, name: str, args: Encoded, *, is_write: bool) -> list[RecordedCall]:
        key = call_keys.without_idempotency_key if is_write else bytes
        return self._index(name, key).get(key(args), [])

    def asking(self, name: str, args: Encoded, *, is_write: bool) -> list[RecordedCall]:
        """Allows for secrets too, and for that has to compare with every call of the name."""
        return self.asking_exactly(name, args, is_write=is_write) or [
            entry for entry in self.named(name) if not changed_fields(entry.call.args, args, self.alike)
        ]

    def asking_in_another_order(self, name: str, args: Encoded) -> list[RecordedCall]:
        return self._index(name, call_keys.in_any_order).get(call_keys.in_any_order(args), [])

    def asking_but_for_generated(
        self, drawn: "GeneratedValues", name: str, args: Encoded
    ) -> list[RecordedCall]:
        """The recorded calls that differ only in times and ids that each run generated."""
        asked = call_keys.without_idempotency_key(args)
        parts = TOKEN.split(asked)
        found = []
        for places, groups in self._by_generated(name, _shape(args)).items():
            entries = groups.get(_without(parts, places), [])
            if entries and not all(drawn.explains(parts[at]) for at in places):
                texts = ((call_keys.without_idempotency_key(each.call.args), each) for each in entries)
                entries = [
                    each for text, each in texts if self.generated_differences(text, asked, drawn) is not None
                ]
            found += [entries] if entries else []
        # The same list each time if it can be, since the matcher indexes each list that it is given.
        return found[0] if len(found) == 1 else [entry for entries in found for entry in entries]

    def _group_by_generated(
        self, name: str, shape: Hashable
    ) -> dict[frozenset[int], dict[Hashable, list[RecordedCall]]]:
        """The calls of one shape, by the places of their generated values and then by all the rest."""
        is_generated = functools.cache(lambda token: self.drawn.explains(token) and token not in self._heard)
        groups: dict[frozenset[int], dict[Hashable, list[RecordedCall]]] = {}
        for entry in self._index(name, _shape).get(shape, []):
            parts = TOKEN.split(call_keys.without_idempotency_key(entry.call.args))
            places = frozenset(at for at in range(1, len(parts), 2) if is_generated(parts[at]))
            groups.setdefault(places, {}).setdefault(_without(parts, places), []).append(entry)
        return groups

    def generated_differences(
        self, recorded: str, now: str, drawn: "GeneratedValues"
    ) -> list[tuple[str, str]] | None:
        return generated_differences(recorded, now, self.drawn, drawn, self._heard)

    @functools.cached_property
    def drawn(self) -> "GeneratedValues":
        return GeneratedValues.of(self.reads)

    @functools.cached_property
    def _heard(self) -> set[str]:
        said = (event.value for entry in self.by_seq.values() for event in entry.answers)
        return {token for each in said if each for token in TOKEN.findall(json.dumps(codec.to_json(each)))}

    def _make_index(
        self, name: str, key: Callable[[Encoded], Hashable]
    ) -> dict[Hashable, list[RecordedCall]]:
        index: dict[Hashable, list[RecordedCall]] = {}
        for entry in self.named(name):
            index.setdefault(key(entry.call.args), []).append(entry)
        return index

    def timer_at(self, deadline: float) -> TimerEvent | None:
        """The timer that fired with this deadline, give or take rounding."""
        at = bisect.bisect_left(self._timers, deadline - 1e-7, key=_deadline)
        return next((each for each in self._timers[at : at + 1] if each.deadline < deadline + 1e-7), None)


def _shape(args: Encoded) -> Hashable:
    """The arguments without anything that looks like a time or an id."""
    return tuple(TOKEN.split(call_keys.without_idempotency_key(args))[::2])


def _without(parts: list[str], places: Container[int]) -> Hashable:
    return tuple(part for at, part in enumerate(parts) if at not in places)


class GeneratedValues:
    """The times and ids that one run drew itself. They differ in every order, and mean nothing by it."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._readings: dict[str, list[float]] = collections.defaultdict(list)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "GeneratedValues":
        drawn = cls()
        for event in events:
            if isinstance(event, ReadEvent) and event.value is not None and _is_drawn(event.source):
                drawn.add(event.source, codec.decode(event.value))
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


def generated_differences(
    was: str, now: str, recorded: GeneratedValues, drawn: GeneratedValues, heard: Container[str]
) -> list[tuple[str, str]] | None:
    """The two texts' differences, if each is a time or an id that its own run generated.

    A value that appears in a recorded answer does not count, since the world has seen it.
    """
    before, after = TOKEN.split(was), TOKEN.split(now)
    if before[::2] != after[::2]:
        return None
    pairs = [(one, other) for one, other in zip(before, after, strict=True) if one != other]
    is_drawn = all(recorded.explains(one) and drawn.explains(other) for one, other in pairs)
    return pairs if is_drawn and not any(one in heard for one, _ in pairs) else None
