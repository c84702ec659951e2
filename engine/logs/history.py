"""`redrive.Run`, the public view of a recorded run. Nothing here imports or runs the agent's code."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from redrive.engine.events import revisions, validation
from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.run import answers
from redrive.engine.run.answers import Answer
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import (
    Encoded,
    EndEvent,
    FunctionEntry,
    MarkType,
    RevisionMark,
    StartEvent,
    TagMark,
    TextMark,
    YieldMark,
)
from redrive.store.events import Event as Stored
from redrive.store.log import Log
from redrive.store.runs import Store

# Set by the front door, which has the words for events.
timeline_as_html: Callable[[Log], str] | None = None


@attrs.frozen
class Event:
    """One entry of the log. The fields of its kind, such as `name` and `args`, are attributes, decoded."""

    seq: int
    kind: str
    task: str
    time: float
    _data: Mapping[str, Any] = attrs.field(repr=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._data:
            raise AttributeError(f"this event has no {name!r}")
        value = self._data[name]
        return codec.decode(value) if isinstance(value, Encoded) else value


@attrs.frozen
class LoggedCall:
    """A call of a recorded run, with its arguments and answers decoded."""

    seq: int
    task: str
    type: str
    name: str
    effect: str
    args: Any
    # "ok", "error", "cancelled", "closed", or with no result "unfinished", "attempted" or "in_doubt".
    status: str
    # The value, or the exception if it raised.
    result: Any
    chunks: list[Any]
    # In a rerun or a fork: "recorded", "live", "faked", "edited" or "unanswered".
    label: str = "live"


def _logged_call(exchange: Exchange) -> LoggedCall:
    call = exchange.call
    answer = answers.from_log(exchange.result.data if exchange.result else {}, exchange.status, imports=False)
    return LoggedCall(
        *(call.seq, call.task, call.type, call.name, call.effect, codec.decode(call.args)),
        status=exchange.status,
        result=answer.value if answer.error is None else answer.error,
        chunks=[codec.decode(chunk.value) for chunk in exchange.chunks],
        label=call.label,
    )


def outcome_of(log: Log, last: Stored) -> str:
    """The outcome in the `last` event, or else why the log has no end."""
    if isinstance(last, EndEvent):
        return last.outcome
    return "gap" if log.gap is not None else "running" if log.active else "incomplete"


class Run:
    """A recorded run. Holds no file open: each look reads the log as it is then."""

    def __init__(
        self,
        id: str,
        store: Store | None,
        ref: str | os.PathLike[str] | None = None,
        ending: Answer | None = None,
        notes: Iterable[str] = (),
        log: Log | None = None,
    ) -> None:
        self.id = id
        self.notes = list(notes)
        self._store, self._ref, self._ending, self._log = store, ref or id, ending, log

    def __repr__(self) -> str:
        return f"<redrive.Run {self.id}>"

    def _repr_html_(self) -> str | None:
        """A notebook shows its timeline."""
        if not (timeline_as_html and (self._store or self._log)):
            return None
        with self._open() as log:
            return timeline_as_html(log)

    @property
    def result(self) -> Any:
        """What the agent returned. Raises what it raised."""
        ending = self._ending
        if ending is None:
            with self._open() as log:
                if not isinstance(log.last, EndEvent):
                    raise RedriveError(f"Run {self.id} has no result: it is {outcome_of(log, log.last)}.")
                ending = answers.from_log(log.last.data, "ok", imports=False)
        if ending.error is not None:
            raise ending.error
        return ending.value

    @property
    def outcome(self) -> str:
        """One of "ok", "failed", "disconnected", "unanswered", "running", "incomplete" and "gap"."""
        with self._open() as log:
            return outcome_of(log, log.last)

    @property
    def tags(self) -> dict[str, str]:
        with self._open() as log:
            return tags_of(log.events())

    @property
    def yielded(self) -> list[Any]:
        """What its agent streamed, if that was a generator."""
        marks: list[YieldMark] = []
        for event in self._events():
            if isinstance(event, RevisionMark):
                revisions.revise(marks, event)
            elif isinstance(event, YieldMark):
                marks.append(event)
        return [codec.decode(mark.value) for mark in marks]

    def events(self) -> list[Event]:
        return [Event(each.seq, each.kind, each.task, each.time, each.data) for each in self._events()]

    def calls(self, name: str | None = None) -> list[LoggedCall]:
        """In the order they were made, those that never finished too."""
        found = (each for each in exchanges(self._events()) if name in (None, each.call.name))
        return sorted(map(_logged_call, found), key=lambda call: call.seq)

    def _events(self) -> Iterator[Stored]:
        if self._store or self._log:
            with self._open() as log:
                yield from log.events()

    def _open(self) -> Log:
        if self._log:
            return self._log
        if self._store is None:
            raise RedriveError("This run was not logged.")
        return self._store.open(self._ref)


def notes_of(log: Log, types: Sequence[str] = MarkType.NOTES) -> list[str]:
    """The texts of the run's marks of these types, and the reason for any gap."""
    marks = (event for event in validation.checked(log) if isinstance(event, TextMark))
    notes = [mark.text for mark in marks if mark.type in types]
    return notes if log.gap is None else [*notes, f"logging stopped early: {log.gap}"]


def title_of(start: StartEvent) -> str | None:
    """What a server's run was for, such as `GET /orders/7` or `lifespan`."""
    match isinstance(start.entry, FunctionEntry) and start.entry.hosted and codec.to_json(start.args):
        case {"title": str(title)}:
            return title
    return None


def over_http(type: str, name: str) -> bool:
    return type == "http" or (type == "model" and " /" in name)


def tags_of(log: Iterable[Stored]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for event in log:
        if isinstance(event, StartEvent | TagMark):
            # A log that has not been checked may lack them.
            given = getattr(event, "tags", {})
            # What a framework calls the conversation gives way to what the user does.
            tags = given | tags if isinstance(event, TagMark) and event.default else tags | given
    return tags
