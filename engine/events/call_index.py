"""Joins each call in a log to its answers: its chunks and its result."""

from collections.abc import Iterable, Iterator

import attrs

from redrive.engine.events import effects, revisions
from redrive.engine.events.call_keys import is_socket_wait
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    ChunkEvent,
    Event,
    ResultEvent,
    RevisionMark,
    StartEvent,
)


@attrs.define
class Exchange:
    """A call and its answers, still encoded."""

    call: CallEvent
    chunks: list[ChunkEvent] = attrs.Factory(list)
    result: ResultEvent | None = None
    # In a finding no call reached the world, so none is in doubt.
    is_explored: bool = False
    # Whether the log stops short of the run's end. A read that a run ended without is only abandoned.
    is_cut: bool = False
    # The first write that the body of this read made.
    inner_write: CallEvent | None = None

    @property
    def answers(self) -> list[AnswerEvent]:
        """Its chunks, and then its result if it has one."""
        return [*self.chunks, self.result] if self.result else [*self.chunks]

    @property
    def status(self) -> str:
        """Its result's, or with no result "attempted", "in_doubt" or "unfinished"."""
        if self.result:
            return self.result.status
        if is_socket_wait(self.call) and not self.is_cut:
            return "closed"
        if self.is_explored or self.call.label != "live":
            return "attempted"
        may_have_acted = self.is_cut and (self.inner_write or effects.may_have_acted(self.call))
        return "in_doubt" if self.call.effect == "write" or may_have_acted else "unfinished"


class CallIndex:
    """The calls of a log with their answers, built by passing every event to `add`, in order.

    A call is forgotten once it has ended, so that memory does not grow with the log. With `keeps_ended`,
    `by_seq` has them all. Without `keeps_chunks`, not even a long stream takes memory.
    """

    def __init__(self, *, keeps_ended: bool = False, keeps_chunks: bool = True) -> None:
        # Both are by the call's number, in the order in which the calls were made.
        self.open: dict[int, Exchange] = {}
        self.by_seq = {} if keeps_ended else self.open
        self._keeps_chunks = keeps_chunks
        self._is_explored = False
        self._last: Event | None = None

    def add(self, event: Event) -> Exchange | None:
        """Returns the exchange that `event` has become part of, if it is a call, a chunk or a result."""
        self._last, exchange = event, None
        if type(event) is CallEvent:
            exchange = Exchange(event, [], None, self._is_explored)
            self.open[event.seq] = self.by_seq[event.seq] = exchange
            if event.inner and event.effect == "write":
                self._blame_outer_reads(event)
        elif type(event) is ResultEvent:
            if exchange := self.open.pop(event.call, None):
                exchange.result = event
        elif type(event) is ChunkEvent:
            if (exchange := self.open.get(event.call)) and self._keeps_chunks:
                exchange.chunks.append(event)
        elif type(event) is RevisionMark and revisions.is_revision(event):
            any(revisions.revise(each.chunks, event) for each in self.open.values())
        elif type(event) is StartEvent:
            self._is_explored = event.finding is not None
        return exchange

    def unanswered(self) -> list[Exchange]:
        """The calls that have no result. Ask after the last event, which their `status` depends on."""
        has_ended = self._last is not None and self._last.kind == "end"
        for exchange in self.open.values():
            exchange.is_cut = not (has_ended or exchange.call.inner)
        return list(self.open.values())

    def _blame_outer_reads(self, write: CallEvent) -> None:
        """To make a read again is to make its body's writes again."""
        call = write
        while call.parent is not None and (outer := self.open.get(call.parent)) and outer.call.seq < call.seq:
            call = outer.call
            if not call.inner and call.effect == "read":
                outer.inner_write = outer.inner_write or write


def exchanges(events: Iterable[Event]) -> Iterator[Exchange]:
    """Each call as it ends, and then those that never did, with revisions applied."""
    index = CallIndex()
    for event in revisions.completed(events):
        if (exchange := index.add(event)) and exchange.result:
            yield exchange
    yield from index.unanswered()
