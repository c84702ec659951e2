"""Two sources in a row. A fork and a resumed run both replay a log up to a point, and then go on anew."""

import abc
from collections.abc import Mapping
from typing import Any, Protocol

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.reads import Read
from redrive.engine.run.source import Action, Admission, OutputObserver, Route, Source, Switches
from redrive.scheduler.task import Task


class FirstSource(Source[ActiveRun, Call], Protocol):
    """A source that answers only the beginning of a run."""

    @property
    def has_handed_over(self) -> bool: ...

    def hands_over(self, wanted: Call | Read | None) -> bool:
        """Whether the next source is to answer this call or read, or with None to give the next admission."""


class Forwarding(abc.ABC):
    """The base of a source that leaves most questions to another."""

    @property
    @abc.abstractmethod
    def _other(self) -> Source[ActiveRun, Call]: ...

    @property
    def is_live(self) -> bool:
        return self._other.is_live

    @property
    def observer(self) -> OutputObserver | None:
        return self._other.observer

    @property
    def repairs(self) -> list[Action] | None:
        return self._other.repairs

    def is_overdue(self) -> bool:
        return self._other.is_overdue()

    def wants_baton(self) -> bool:
        return self._other.wants_baton()

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        self._other.wake(admission, interrupt)

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._other.leaking(task, what, fix)

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        self._other.ended(data, error)


class Handover(Forwarding):
    """A source that is `first` until that hands over, and `then` from there on."""

    def __init__(self, first: FirstSource, then: Source[ActiveRun, Call]) -> None:
        self._first, self._then = first, then

    @property
    def _other(self) -> Source[ActiveRun, Call]:
        return self._then if self._first.has_handed_over else self._first

    @property
    def switches(self) -> Switches | None:
        return self._first.switches or self._then.switches

    def _source_of(self, wanted: Call | Read | None) -> Source[ActiveRun, Call]:
        return self._then if self._first.hands_over(wanted) else self._first

    def attach(self, run: ActiveRun) -> None:
        self._first.attach(run)
        self._then.attach(run)

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        return self._source_of(call).route(call, data)

    def read(self, request: Read) -> Answer:
        return self._source_of(request).read(request)

    def next_admission(self, busy: bool) -> Admission | None:
        return self._source_of(None).next_admission(busy)
