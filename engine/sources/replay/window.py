"""The part of a log that a replay has in hand: all between two moments at which the agent was idle.

Within a window only each task's own order counts, so a replay may take more or fewer steps than
its recording did. An agent that never waits has a single window, as long as its log: so given a
`Lookahead`, a window reads only as far as each question takes it.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from redrive.engine.logs.recording import Lookahead
from redrive.engine.run.sites import Site, checksums_in
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    EndEvent,
    Event,
    Mark,
    PickChoice,
    ReadEvent,
    TimedEvent,
)

K = TypeVar("K")
E = TypeVar("E", bound=Event)


class Window:
    """One window's events, each of which is taken out as the agent comes to it."""

    def __init__(
        self, events: Iterator[Event], lookahead: Lookahead | None, on_mark: Callable[[Mark], None]
    ) -> None:
        # Those that came while the agent was busy, then the one that closes the window.
        self.admissions: deque[TimedEvent] = deque()
        self.end: EndEvent | None = None
        # Whether the log stops in this window, so that what it lacks may have been lost.
        # Like the two above, it tells only of the part that has been read.
        self.is_cut = False
        self._events, self._lookahead, self._on_mark = events, lookahead, on_mark
        self._calls: dict[str, deque[CallEvent]] = {}
        self._at_once: dict[int, deque[AnswerEvent]] = {}
        # The admissions again, by their call, but for the one that closes the window.
        self._while_busy: dict[int, deque[TimedEvent]] = {}
        self._reads: dict[tuple[str, str, str], dict[int, deque[ReadEvent]]] = {}
        self._choices: dict[int, int] = {}
        self._is_open = True
        # The numbers of the last event, admission and pick that have been read.
        self._seq = self._admission = self._pick = -2
        self.read_on()

    def read_on(self) -> bool:
        """Reads another stretch of the window, and gives whether there was any."""
        if not self._is_open:
            return False
        for count, event in enumerate(self._events, 1):
            if self._seq < 0:
                self._admission = event.seq - 1
            self._seq = event.seq
            if type(event) is EndEvent and event.stopped:
                break
            if not event.inner and self._add(event):
                self._is_open = False
                return True
            if self._lookahead and count == self._lookahead.ahead:
                return True
        self._is_open, self.is_cut = False, True
        return True

    def _add(self, event: Event) -> bool:
        """Gives whether the event closes the window."""
        if type(event) is ReadEvent:
            function, checksum = event.site
            lines = self._reads.setdefault((event.task, event.source, function), {})
            lines.setdefault(checksum, deque()).append(event)
        elif type(event) is CallEvent:
            self._calls.setdefault(event.task, deque()).append(event)
        elif type(event) is EndEvent:
            self.end = event
            return True
        elif isinstance(event, AnswerEvent) and event.at_once:
            self._at_once.setdefault(event.call, deque()).append(event)
        elif isinstance(event, TimedEvent):
            self.admissions.append(event)
            self._admission = event.seq
            if event.spins is None:
                return True
            if event.call is not None:
                self._while_busy.setdefault(event.call, deque()).append(event)
        elif type(event) is PickChoice:
            self._choices[event.pick], self._pick = event.index, event.pick
        elif isinstance(event, Mark):
            self._on_mark(event)
        return False

    def keep_ahead_of(self, event: Event) -> None:
        """Reads on, so that what a body printed is known before the agent prints."""
        if self._is_open and self._seq - event.seq < Lookahead.ahead:
            self.read_on()

    def choice(self, pick: int) -> int:
        while (
            self._is_open
            and self._lookahead
            and self._pick < pick
            and self._seq < self._lookahead.last_choice
        ):
            self.read_on()
        return self._choices.get(pick, 0)

    def next_call(self, task: str) -> CallEvent | None:
        while task not in self._calls:
            if not self.read_on():
                return None
        return self._calls[task][0]

    def take_call(self, task: str) -> None:
        _take(self._calls, task)

    def take_answer_at_once(self, call: int) -> AnswerEvent | None:
        """The call's next answer, unless that was admitted."""
        while call not in self._at_once:
            if call in self._while_busy or not self.read_on():
                return None
        admitted = self._while_busy.get(call)
        is_later = admitted and admitted[0].seq < self._at_once[call][0].seq
        return None if is_later else _take(self._at_once, call)

    def has_read(self, task: str, source: str, site: Site) -> bool:
        return self._line_of_read((task, source, site.function), site) is not None

    def take_read(self, task: str, source: str, site: Site) -> ReadEvent | None:
        key = task, source, site.function
        if (checksum := self._line_of_read(key, site)) is None:
            return None
        event = _take(lines := self._reads[key], checksum)
        if not lines:
            del self._reads[key]
        return event

    def _line_of_read(self, key: tuple[str, str, str], site: Site) -> int | None:
        """The checksum of the same line, or else of a line of the same function that was edited away."""
        while self._is_open and self._lookahead and site.checksum not in self._reads.get(key, ()):
            if self._seq >= self._lookahead.last_read.get(key[1], -1):
                break
            self.read_on()
        if not (lines := self._reads.get(key)):
            return None
        if site.checksum in lines:
            return site.checksum
        return min(lines.keys() - checksums_in(site.file), key=lambda each: lines[each][0].seq, default=None)

    def upcoming(self) -> TimedEvent | None:
        """The next admission, or else the end."""
        while not self.admissions:
            if self._is_open and self._lookahead and self._lookahead.is_far(self._admission):
                return self._lookahead.following(self._admission)
            if not self.read_on():
                return self.end
        return self.admissions[0]

    def take_admission(self) -> None:
        while not self.admissions and self.read_on():
            pass
        event = self.admissions.popleft()
        if event.spins is not None and event.call is not None:
            _take(self._while_busy, event.call)

    def first_unmade_call(self) -> CallEvent | None:
        return self._first(self._calls)

    def first_unasked_answer(self) -> AnswerEvent | None:
        return self._first(self._at_once)

    def _first(self, queues: dict[K, deque[E]]) -> E | None:
        while not queues:
            if not self.read_on():
                return None
        return min((events[0] for events in queues.values()), key=lambda event: event.seq)

    def closes_with(self, call: int) -> bool:
        """Whether all that is left of it is the answer to this call."""
        if self._calls or self._at_once or not self.admissions:
            return False
        return self.admissions[0].call == call and self.admissions[0].spins is None

    def is_spent(self) -> bool:
        """Whether the agent has got as far as a log that was cut short."""
        while not (self._reads or self.admissions or self._calls):
            if not self.read_on():
                return self.is_cut
        return False


def _take(queues: dict[K, deque[E]], key: K) -> E:
    event = queues[key].popleft()
    if not queues[key]:
        del queues[key]
    return event
