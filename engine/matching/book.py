"""A recording's calls with their answers, indexed. No run that looks in it changes it."""

import bisect
import collections
import functools
import json
from collections.abc import Callable, Hashable, Iterable

import attrs

from redrive.engine.divergence import Alike, changed_fields
from redrive.engine.matching import questions
from redrive.engine.matching.drawn import TOKEN, Drawn, redrawn
from redrive.store import codec
from redrive.store.events import Encoded, Event


@attrs.define(eq=False)
class Entry:
    """One recorded call. Sets of writes are masks of their `bit`s."""

    call: Event
    # Its chunks and its result, unless that is a cancellation or a closing, which is its `stop`.
    answers: list[Event] = attrs.Factory(list)
    stop: Event | None = None
    output: list[Event] = attrs.Factory(list)
    bit: int = 0
    # The writes that had ended when it began, and those that had begun when it was answered.
    after: int = 0
    by: int = 0

    def said(self) -> Hashable:
        return tuple(event.data.get("value", event.data.get("error")) for event in self.answers)


class Book:
    def __init__(self, events: Iterable[Event], alike: Alike) -> None:
        self.alike = alike
        self.by_seq: dict[int, Entry] = {}
        self.by_name: dict[str, list[Entry]] = collections.defaultdict(list)
        self.writes: list[Entry] = []
        self.reads: list[Event] = []
        self.admissions: list[Event] = []
        # By how many admissions came before, and the pick's number.
        self.choices: dict[tuple[int, int], int] = {}
        self.errors = {""}
        self.printed: list[Event] = []
        self._begun = self._ended = 0
        for event in events:
            self._add(event)
        timers = (event for event in self.admissions if event.kind == "timer")
        self._timers = sorted(timers, key=_deadline)
        self._index = functools.cache(self._make_index)

    def _add(self, event: Event) -> None:
        kind, data = event.kind, event.data
        entry = self.by_seq.get(data.get("call", -1))
        if kind == "call" and "inner" not in data:
            self._add_call(Entry(event, after=self._ended))
        elif kind in ("chunk", "result") and entry:
            if not entry.answers:
                entry.by = self._begun
            if "inner" in data or data.get("status") == "cancelled":
                entry.stop = event
            else:
                entry.answers.append(event)
                self._ended |= entry.bit
        elif kind == "read":
            self.reads.append(event)
        elif kind == "choice" and "pick" in data:
            self.choices[len(self.admissions), data["pick"]] = data["index"]
        elif kind == "exit":
            self.errors.add(data.get("error", ""))
        elif kind == "mark" and data["type"] == "output":
            (entry.output if entry else self.printed).append(event)
        if kind in ("chunk", "result", "timer", "wake") and not ("inner" in data or "at_once" in data):
            self.admissions.append(event)

    def _add_call(self, entry: Entry) -> None:
        self.by_seq[entry.call.seq] = entry
        self.by_name[entry.call.data["name"]].append(entry)
        if entry.call.data["effect"] == "write":
            entry.bit = 1 << len(self.writes)
            self.writes.append(entry)
            self._begun |= entry.bit

    def named(self, name: str) -> list[Entry]:
        same = (entries for other, entries in self.by_name.items() if self.alike(other, name))
        return self.by_name.get(name) or next(same, [])

    def asking(self, name: str, args: Encoded, *, is_write: bool) -> list[Entry]:
        key = questions.but_for_key if is_write else bytes
        return self._index(name, key).get(key(args)) or [
            entry
            for entry in self.named(name)
            if not changed_fields(entry.call.data["args"], args, self.alike)
        ]

    def asking_in_another_order(self, name: str, args: Encoded) -> list[Entry]:
        return self._index(name, questions.in_any_order).get(questions.in_any_order(args), [])

    def asking_but_for(self, drawn: Drawn, name: str, args: Encoded) -> list[Entry]:
        """The same but for the times and ids that each run drew."""
        asked = questions.but_for_key(args)
        return [
            entry
            for text, entries in self._index(name, questions.but_for_key).items()
            if self.redrawn(str(text), asked, drawn) is not None
            for entry in entries
        ]

    def redrawn(self, recorded: str, now: str, drawn: Drawn) -> list[tuple[str, str]] | None:
        return redrawn(recorded, now, self.drawn, drawn, self._heard)

    @functools.cached_property
    def drawn(self) -> Drawn:
        return Drawn.of(self.reads)

    @functools.cached_property
    def _heard(self) -> set[str]:
        said = (event.data.get("value") for entry in self.by_seq.values() for event in entry.answers)
        return {token for each in said if each for token in TOKEN.findall(json.dumps(codec.to_json(each)))}

    def _make_index(self, name: str, key: Callable[[Encoded], Hashable]) -> dict[Hashable, list[Entry]]:
        index: dict[Hashable, list[Entry]] = {}
        for entry in self.named(name):
            index.setdefault(key(entry.call.data["args"]), []).append(entry)
        return index

    def timer_at(self, deadline: float) -> Event | None:
        """The timer that fired with this deadline, give or take rounding."""
        at = bisect.bisect_left(self._timers, deadline - 1e-7, key=_deadline)
        return next((each for each in self._timers[at : at + 1] if _deadline(each) < deadline + 1e-7), None)


def _deadline(timer: Event) -> float:
    return float(timer.data["deadline"])
