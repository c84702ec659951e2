"""What was logged between two moments at which the agent had nothing to do.

Within a window only each task's own order counts, so a replay may take more or fewer steps than
its recording did.
"""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from redrive.engine.sites import Site, checksums_in
from redrive.store.events import Event

Events = collections.deque[Event]
_ADMISSIONS = ("chunk", "result", "timer", "wake")


class Window:
    def __init__(self, events: Iterator[Event]) -> None:
        self.calls: dict[str, Events] = {}
        self.at_once: dict[int, Events] = {}
        # Those that came while the agent was busy, then the one that closes the window.
        self.admissions: Events = collections.deque()
        self.choices: dict[int, int] = {}
        self.output: list[Event] = []
        self.yields: list[Event] = []
        self.end: Event | None = None
        self.is_inexact = False
        # Whether the log stops in this window, so that what it lacks may have been lost.
        self.is_cut = False
        self._reads: dict[tuple[str, str, str], dict[int, Events]] = {}
        self._unread = 0
        for event in events:
            if "stopped" in event.data:
                break
            if "inner" not in event.data and self._add(event):
                return
        self.is_cut = True

    def _add(self, event: Event) -> bool:
        kind, data = event.kind, event.data
        if kind == "read":
            function, checksum = data["site"]
            lines = self._reads.setdefault((event.task, data["source"], function), {})
            lines.setdefault(checksum, collections.deque()).append(event)
            self._unread += 1
        elif kind == "call":
            self.calls.setdefault(event.task, collections.deque()).append(event)
        elif "at_once" in data:
            self.at_once.setdefault(data["call"], collections.deque()).append(event)
        elif kind in _ADMISSIONS:
            self.admissions.append(event)
            return "spins" not in data
        elif kind == "choice" and "pick" in data:
            self.choices[data["pick"]] = data["index"]
        elif kind == "mark":
            self.is_inexact |= data["type"] == "inexact"
            if data["type"] == "output":
                self.output.append(event)
            elif data["type"] == "yield":
                self.yields.append(event)
        elif kind == "end":
            self.end = event
        return kind == "end"

    def take_read(self, task: str, source: str, site: Site) -> Event | None:
        """A read from the same line, or else from a line of the same function that was edited away."""
        lines = self._reads.get((task, source, site.function))
        if not lines:
            return None
        events = lines.get(site.checksum)
        if not events:
            today = checksums_in(site.file)
            gone = [each for checksum, each in lines.items() if each and checksum not in today]
            events = min(gone, key=lambda each: each[0].seq, default=None)
        if not events:
            return None
        self._unread -= 1
        return events.popleft()

    def first_unmade_call(self) -> Event | None:
        return _first(self.calls)

    def first_unasked_answer(self) -> Event | None:
        return _first(self.at_once)

    def closes_with(self, call: int) -> bool:
        """Whether all that is left of it is the answer to this call."""
        data = self.admissions[0].data if self.admissions else {}
        is_done = not (any(self.calls.values()) or any(self.at_once.values()))
        return is_done and data.get("call") == call and "spins" not in data

    def is_spent(self) -> bool:
        """Whether the agent has got as far as a log that was cut short."""
        return self.is_cut and not (self._unread or self.admissions or self.first_unmade_call())


def _first(queues: Mapping[Any, Events]) -> Event | None:
    if not any(queues.values()):
        return None
    return min((events[0] for events in queues.values() if events), key=lambda event: event.seq)
