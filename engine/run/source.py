"""What a run asks of its source. Everything here is called as the world, except `asked`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from redrive.scheduler.task import Task

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun
    from redrive.engine.run.answers import Answer
    from redrive.engine.run.calls import AsyncBody, Body, Call
    from redrive.engine.run.output import Printer
    from redrive.engine.run.reads import Read
    from redrive.engine.run.sites import Site
    from redrive.scheduler.runtimes.loop import Loop


@attrs.define
class Admission:
    """One thing for the world to say: the event to log, and how to tell the agent."""

    kind: str
    task: Task
    data: dict[str, Any]
    fire: Callable[[], None]
    durable: bool = False
    # Its number in the log that it comes from, if it comes from one.
    seq: int | None = None
    # Gives what is added to `data` at the last moment.
    finish: Callable[[], dict[str, Any]] = dict


class Source(Protocol):
    # Whether bodies run.
    is_live: bool

    def attach(self, run: ActiveRun) -> None: ...

    def called(self, call: Call) -> None:
        """The agent has made a call."""

    def asked(self, call: Call) -> None:
        """The agent is about to wait for the call's next answer."""

    def perform(self, call: Call, body: Body) -> None:
        """Sees to it that an answer will be admitted. Runs without the baton."""

    def perform_at_once(self, call: Call, body: Body) -> bool:
        """Like `perform`, but with the baton. True if `call.answer` is there."""

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        """Like `perform`. True if `call.answer` is there at once, as the body never waited."""

    def read(self, request: Read) -> Answer: ...

    def next_admission(self, busy: bool) -> Admission | None: ...

    def is_overdue(self) -> bool: ...

    def switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        """Is only asked at the places that the source has put in `Scheduler.switches_at`."""

    def wants_baton(self) -> bool: ...

    def woken(self, task: Task, fire: Callable[[], None]) -> None: ...

    def interrupted(self, task: Task, error: BaseException) -> None: ...

    def signalled(self, number: int) -> None: ...

    def leaking(self, task: Task, what: str, fix: str) -> None:
        """Returns if the agent may go ahead."""

    def about_to_print(self) -> None: ...

    def printed(self, writer: Printer, text: str) -> None: ...

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None: ...
