"""What was logged between two moments at which the agent had nothing to do.

Within a window only each task's own order counts, so a replay may take more or fewer steps than
its recording did. An agent that never waits has a single window, as long as its log: so given an
outlook, a window reads only as far as each question takes it.
"""

import collections
from collections.abc import Callable, Iterator
from typing import TypeVar

from redrive.engine.logs.recording import Lookahead, is_admission
from redrive.engine.run.sites import Site, checksums_in
from redrive.store.events import Event

Events = collections.deque[Event]
K = TypeVar("K")


class Window:
    def __init__(
        self, events: Iterator[Event], outlook: Lookahead | None, on_mark: Callable[[Event], None]
    ) -> None:
        # Those that came while the agent was busy, then the one that closes the window.
        self.admissions: Events = collections.deque()
        self.end: Event | None = None
        # Whether the log stops in this window, so that what it lacks may have been lost.
        # Like the two above, it tells only of the part that has been read.
        self.is_cut = False
        self._events, self._outlook, self._on_mark = events, outlook, on_mark
        self._calls: dict[str, Events] = {}
        self._at_once: dict[int, Events] = {}
        # The admissions again, by their call, but for the one that closes the window.
        self._while_busy: dict[int, Events] = {}
        self._reads: dict[tuple[str, str, str], dict[int, Events]] = {}
        self._choices: dict[int, int] = {}
        self._is_open = True
        # The numbers of the last event, admission and pick that have been read.
        self._seq = self._admission = self._pick = -2
        self.read_on()

    def read_on(self) -> bool:
        """Whether there was more to read."""
        if not self._is_open:
            return False
        for count, event in enumerate(self._events, 1):
            if self._seq < 0:
                self._admission = event.seq - 1
            self._seq = event.seq
            if "stopped" in event.data:
                break
            if "inner" not in event.data and self._add(event):
                self._is_open = False
                return True
            if self._outlook and count == self._outlook.ahead:
                return True
        self._is_open, self.is_cut = False, True
        return True

    def _add(self, event: Event) -> bool:
        kind, data = event.kind, event.data
        if kind == "read":
            function, checksum = data["site"]
            lines = self._reads.setdefault((event.task, data["source"], function), {})
            lines.setdefault(checksum, collections.deque()).append(event)
        elif kind == "call":
            self._calls.setdefault(event.task, collections.deque()).append(event)
        elif "at_once" in data:
            self._at_once.setdefault(data["call"], collections.deque()).append(event)
        elif is_admission(event):
            self.admissions.append(event)
            self._admission = event.seq
            if "spins" not in data:
                return True
            if "call" in data:
                self._while_busy.setdefault(data["call"], collections.deque()).append(event)
        elif kind == "choice" and "pick" in data:
            self._choices[data["pick"]], self._pick = data["index"], data["pick"]
        elif kind == "mark":
            self._on_mark(event)
        elif kind == "end":
            self.end = event
        return kind == "end"

    def keep_ahead_of(self, event: Event) -> None:
        """So that what a body printed is known before the agent prints."""
        if self._is_open and self._seq - event.seq < Lookahead.ahead:
            self.read_on()

    def choice(self, pick: int) -> int:
        while self._is_open and self._outlook and self._pick < pick and self._seq < self._outlook.last_choice:
            self.read_on()
        return self._choices.get(pick, 0)

    def next_call(self, task: str) -> Event | None:
        while task not in self._calls:
            if not self.read_on():
                return None
        return self._calls[task][0]

    def take_call(self, task: str) -> None:
        _take(self._calls, task)

    def take_answer_at_once(self, call: int) -> Event | None:
        """The call's next answer, unless that was admitted."""
        while call not in self._at_once:
            if call in self._while_busy or not self.read_on():
                return None
        admitted = self._while_busy.get(call)
        is_later = admitted and admitted[0].seq < self._at_once[call][0].seq
        return None if is_later else _take(self._at_once, call)

    def take_read(self, task: str, source: str, site: Site) -> Event | None:
        """A read from the same line, or else from a line of the same function that was edited away."""
        key, checksum = (task, source, site.function), site.checksum
        while self._is_open and self._outlook and checksum not in self._reads.get(key, ()):
            if self._seq >= self._outlook.last_read.get(source, -1):
                break
            self.read_on()
        if not (lines := self._reads.get(key)):
            return None
        if checksum not in lines:
            if not (gone := lines.keys() - checksums_in(site.file)):
                return None
            checksum = min(gone, key=lambda each: lines[each][0].seq)
        event = _take(lines, checksum)
        if not lines:
            del self._reads[key]
        return event

    def upcoming(self) -> Event | None:
        """The next admission, or else the end."""
        while not self.admissions:
            if self._is_open and self._outlook and self._outlook.is_far(self._admission):
                return self._outlook.following(self._admission)
            if not self.read_on():
                return self.end
        return self.admissions[0]

    def take_admission(self) -> None:
        while not self.admissions and self.read_on():
            pass
        data = self.admissions.popleft().data
        if "spins" in data and "call" in data:
            _take(self._while_busy, data["call"])

    def first_unmade_call(self) -> Event | None:
        return self._first(self._calls)

    def first_unasked_answer(self) -> Event | None:
        return self._first(self._at_once)

    def _first(self, queues: dict[K, Events]) -> Event | None:
        while not queues:
            if not self.read_on():
                return None
        return min((events[0] for events in queues.values()), key=lambda event: event.seq)

    def closes_with(self, call: int) -> bool:
        """Whether all that is left of it is the answer to this call."""
        data = self.admissions[0].data if self.admissions else {}
        return not (self._calls or self._at_once) and data.get("call") == call and "spins" not in data

    def is_spent(self) -> bool:
        """Whether the agent has got as far as a log that was cut short."""
        while not (self._reads or self.admissions or self._calls):
            if not self.read_on():
                return self.is_cut
        return False


def _take(queues: dict[K, Events], key: K) -> Event:
    event = queues[key].popleft()
    if not queues[key]:
        del queues[key]
    return event
