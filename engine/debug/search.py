"""Looks for where a condition holds, a line runs or a watched value changes, as a re-drive goes by.

The expressions run in the re-drive itself, which is of no other use afterwards.
"""

import os
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any

import attrs

from redrive.engine.debug import evaluation
from redrive.engine.debug.evaluation import Evaluator
from redrive.engine.debug.inspector import names_for
from redrive.engine.debug.positions import Change, Position
from redrive.engine.debug.stacks import TaskStacks, variables
from redrive.engine.debug.ticks import Tick
from redrive.engine.debug.watches import Watch, Watching
from redrive.engine.events.call_index import CallIndex
from redrive.store.events import Event


@attrs.frozen
class Breakpoint:
    """Some events or a line to stop at, perhaps with a condition."""

    number: int
    # As the user gave it, less the condition.
    what: str
    condition: str | None = None
    # The events that it is for, or else the real path of a file and a line.
    seqs: frozenset[int] | range = frozenset()
    line: tuple[str, int] | None = None


@attrs.frozen
class Search:
    """A request for the first or the last hit after `start`. One at `until` counts only going forward."""

    start: Position
    until: Position
    is_backward: bool
    breakpoints: tuple[Breakpoint, ...] = ()
    watches: tuple[Watch, ...] = ()
    # Whether to go line by line, as for the stretch in which a watch is known to have changed.
    by_line: bool = False


@attrs.frozen
class Hit:
    """A position to stop at, with the breakpoints and the changes that are the reason."""

    position: Position
    breakpoints: tuple[int, ...] = ()
    changes: tuple[Change, ...] = ()
    # If the changes were only seen at an event: the one before it.
    since: Position | None = None


@attrs.frozen
class Found:
    """The answer to a `Search`."""

    hit: Hit | None
    # By number, why an expression never had a value.
    errors: dict[int, str]


class Searching:
    """A re-drive's goal while it carries out a `Search`."""

    def __init__(self, search: Search, events: Iterator[Event], evaluator: Evaluator) -> None:
        self._search, self._events, self._evaluator = search, events, evaluator
        self._watches = [
            Watching(each, counts_first_value=search.is_backward or search.by_line or each.is_local)
            for each in search.watches
        ]
        self._has_lines = any(each.line for each in search.breakpoints)
        self._calls = CallIndex(keeps_chunks=False)
        self._event: Event | None = None
        self._previous: Position | None = None
        self._hit: Hit | None = None
        self._errors: dict[int, str] = {}

    def wants_ticks(self, seq: int) -> bool:
        search = self._search
        if search.by_line or self._has_lines:
            return seq >= search.start.seq
        return any(end.tick and end.seq == seq for end in (search.start, search.until))

    def look(self, now: Position, tick: Tick | None, stacks: Callable[[], TaskStacks]) -> bool:
        search = self._search
        for watch in self._watches:
            watch.track(stacks())
        if now < search.start:
            return False
        changes = self._changes()
        previous, self._previous = self._previous, now
        hits = [*self._at_line(now, tick), *(() if now.tick else self._at_events(now.seq, stacks))]
        if previous and changes:
            # It came before whatever else is here.
            since = None if now.tick else previous
            hits.insert(0, Hit(attrs.evolve(now, is_after_line=True), (), changes, since))
        for hit in hits:
            is_inside = hit.since or hit.position < search.until
            if search.is_backward and is_inside:
                self._hit = hit
            elif not search.is_backward and search.start < hit.position:
                self._hit = hit if hit.since or hit.position <= search.until else None
                return True
        return now >= search.until

    def report(self, pipe: Connection) -> None:
        hit = self._hit
        watches = zip(self._search.watches, self._watches, strict=True)
        errors = self._errors | {watch.number: watching.lacks for watch, watching in watches}
        scrub = self._evaluator.secrets.scrub_text
        if hit:
            changes = (attrs.evolve(c, old=c.old and scrub(c.old), new=scrub(c.new)) for c in hit.changes)
            hit = attrs.evolve(hit, changes=tuple(changes))
        pipe.send(Found(hit, {number: scrub(error) for number, error in errors.items() if error}))

    def _changes(self) -> tuple[Change, ...]:
        with self._evaluator.apart():
            return tuple(filter(None, [watch.look() for watch in self._watches]))

    def _at_line(self, now: Position, tick: Tick | None) -> Iterator[Hit]:
        if self._has_lines and tick and tick.frame and tick.kind == "line":
            frame = tick.frame
            numbers = [
                each.number
                for each in self._search.breakpoints
                if each.line and each.line[1] == frame.f_lineno
                if each.line[0] == os.path.realpath(frame.f_code.co_filename)
                if self._holds(each, [frame], {})
            ]
            if numbers:
                yield Hit(now, tuple(numbers))

    def _at_events(self, seq: int, stacks: Callable[[], TaskStacks]) -> Iterator[Hit]:
        """The hits at this event, and at those since the last look that a replay has passed over."""
        breakpoints = self._search.breakpoints
        while breakpoints and (self._event is None or self._event.seq < seq):
            event = self._event = next(self._events)
            exchange = self._calls.add(event) or self._calls.open.get(event.call or 0)
            due = [each for each in breakpoints if event.seq in each.seqs]
            if due and event.seq >= self._search.start.seq:
                frames = [live.frame for live in stacks().stack(event.task) if live.is_own]
                names = names_for(event, exchange.call if exchange else None)
                if numbers := tuple(each.number for each in due if self._holds(each, frames, names)):
                    yield Hit(Position(event.seq), numbers)

    def _holds(self, point: Breakpoint, frames: list[FrameType], behind: dict[str, Any]) -> bool:
        """A name is looked for from the innermost frame outwards. A condition that raises is false."""
        if point.condition is None:
            return True
        namespace = dict(behind)
        for names in (*(frame.f_globals for frame in frames), *map(variables, frames)):
            namespace |= names
        try:
            with self._evaluator.apart():
                holds = bool(evaluation.evaluate(evaluation.compiled(point.condition), namespace))
        except BaseException as error:
            self._errors.setdefault(point.number, evaluation.summary(error))
            return False
        self._errors[point.number] = ""
        return holds
