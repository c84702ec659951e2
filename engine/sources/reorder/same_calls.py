"""The recorded calls that ask one thing, indexed so that finding one does not take longer in a long run.

An agent that polls asks the same thousands of times, and each time must not look through all the others.
"""

import collections
import functools
import itertools
import operator
from collections.abc import Container, Iterator

from redrive.engine.events import call_keys
from redrive.engine.sources.reorder.recorded_calls import RecordedCall, RecordedCalls


class SameCalls:
    """One run's view of `entries`. It relies on `used`, and the writes that are done, only ever growing."""

    def __init__(
        self, calls: RecordedCalls, entries: list[RecordedCall], used: Container[RecordedCall]
    ) -> None:
        self.entries, self._calls, self._used = entries, calls, used
        self._by_task: dict[str, list[RecordedCall]] = {}
        for entry in entries:
            self._by_task.setdefault(entry.call.task, []).append(entry)
        # By task, or None for all: how many of its first entries are known to be used.
        self._skipped: dict[str | None, int] = {}
        # How many of the first changes of answer have had all their possible causes.
        self._passed = 0

    def of_task(self, task: str) -> list[RecordedCall]:
        return self._by_task.get(task, [])

    def unused(self, task: str | None = None) -> RecordedCall | None:
        """The first that is not used yet, of those that `task` made or of all."""
        entries, at = self.entries if task is None else self.of_task(task), self._skipped.get(task, 0)
        while at < len(entries) and entries[at] in self._used:
            at += 1
        self._skipped[task] = at
        return entries[at] if at < len(entries) else None

    @functools.cached_property
    def answered(self) -> "SameCalls":
        entries = [entry for entry in self.entries if entry.answers]
        return self if len(entries) == len(self.entries) else SameCalls(self._calls, entries, self._used)

    @functools.cached_property
    def all_agree(self) -> bool:
        return len({entry.said() for entry in self.entries}) == 1

    def valid_after(self, done: int) -> tuple["SameCalls", bool]:
        """Those whose answers are valid after the writes `done`, and whether that is certain."""
        if len(self.entries) == 1:
            return self, True
        changes = self._changes
        while self._passed < len(changes.between) and not changes.between[self._passed] & ~done:
            self._passed += 1
        state = sum(times * (done & causes).bit_count() for times, causes in changes.causes.items())
        return changes.states[state], not done & changes.still_to_come[self._passed]

    @functools.cached_property
    def _changes(self) -> "_Changes":
        return _Changes(self._calls, self.entries, self._used)


class _Changes:
    """Where the answer to one question changed across writes. Sets of writes are masks."""

    def __init__(
        self, calls: RecordedCalls, entries: list[RecordedCall], used: Container[RecordedCall]
    ) -> None:
        states = [[entries[0]]]
        # For each change, the writes that may have caused it.
        self.between: list[int] = []
        likeliest: collections.Counter[RecordedCall] = collections.Counter()
        for earlier, later in itertools.pairwise(entries):
            between = later.by & ~earlier.after
            if between and earlier.said() != later.said():
                states.append([])
                self.between.append(between)
                likeliest[_likeliest_cause(calls, earlier, between)] += 1
            states[-1].append(later)
        self.states = [SameCalls(calls, each, used) for each in states]
        # For each change, and for the end: the writes that may have caused it or a later one.
        self.still_to_come = [*itertools.accumulate(reversed(self.between), operator.or_, initial=0)][::-1]
        # The likeliest causes, by the number of changes that each is taken to have made.
        self.causes: dict[int, int] = collections.defaultdict(int)
        for write, times in likeliest.items():
            self.causes[times] |= write.bit


def _likeliest_cause(calls: RecordedCalls, earlier: RecordedCall, between: int) -> RecordedCall:
    """The write that most likely changed an answer: one with the same words, by the same task."""
    asked = set(call_keys.words(earlier.call.args))

    def likelihood(write: RecordedCall) -> tuple[bool, bool]:
        is_related = not asked.isdisjoint(call_keys.words(write.call.args))
        return is_related, write.call.task == earlier.call.task

    return max(_writes_in(calls, between), key=likelihood)


def _writes_in(calls: RecordedCalls, mask: int) -> Iterator[RecordedCall]:
    while mask:
        lowest = mask & -mask
        yield calls.writes[lowest.bit_length() - 1]
        mask ^= lowest
