"""The scheduler's `World`: it asks a source what comes next, and logs that before the agent hears it."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, cast

from redrive.engine import overstays
from redrive.engine.diagnostics import warn
from redrive.engine.journal import Journal
from redrive.engine.output import Output
from redrive.engine.reads import Kind, read_for
from redrive.engine.secrets.scattered import Scattered
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sites import NOWHERE, nearest_site
from redrive.scheduler import real
from redrive.scheduler.core import Scheduler
from redrive.scheduler.overstays import Door, Overstay
from redrive.scheduler.policies.policy import Policy
from redrive.scheduler.registry import Misfit
from redrive.scheduler.stacks import Origin
from redrive.scheduler.task import Task, acting_as, here
from redrive.store.events import Encoded

if TYPE_CHECKING:
    from redrive.engine.secrets.streams import Stream, Unsettled
    from redrive.engine.sources.source import Admission, Source


class LoggedWorld(abc.ABC):
    def __init__(self, source: Source, policy: Policy, secrets: Secrets) -> None:
        self.id = ""
        self.source, self.secrets = source, secrets
        self.journal = Journal(secrets)
        self.scheduler = Scheduler(self, policy)
        self.output = Output(self)
        self.scattered = Scattered(self.amend)
        # The last admission's number.
        self.position = 0
        # Those before it were logged by the process that this one resumes.
        self.first_own_event = 0
        # Why this run cannot be replayed exactly.
        self.flaws: list[str] = []
        # Those, and whatever else its user should know.
        self.notes: list[str] = []
        # Of the notes, what a replay should check and cannot, and what it is known not to check.
        self.unchecked: list[str] = []
        self.unlogged: list[str] = []
        self.tasks: weakref.WeakKeyDictionary[Task, None] = weakref.WeakKeyDictionary()
        self.has_leaked = self.has_logged_interrupt = False
        # The streams that hold something back from the log, and their events that are yet to be logged.
        self.streams: set[Stream] = set()
        self.unsettled: dict[Hashable, Unsettled] = {}
        # The calls that started a process which prints where the agent does.
        self.children: set[int] = set()
        # Only a run that will go on in the world has these. They replace what its replayed part opened.
        self.on_going_live: list[Callable[[], None]] | None = None
        self._exact = True

    def mark(self, task: Task, type: str, **fields: Any) -> int:
        return self.journal.log("mark", task.path, {"type": type, **fields})

    def log_answer(self, kind: str, task: Task, data: dict[str, Any], *, durable: bool) -> int:
        self.output.flush()
        seq = self.log_unsettled(kind, task.path, data, data.get("call"))
        if durable:
            self.journal.commit()
        return seq

    def log_unsettled(self, kind: str, task: str, data: dict[str, Any], key: Hashable = None) -> int:
        """For an event that may have part of a secret. `key` is what its stream was given."""
        event = self.unsettled.pop(key, None) if self.unsettled else None
        seq = self.journal.log(kind, task, data | event.more if event else data)
        if event:
            event.seq = seq
            if event.on_logged:
                event.on_logged()
        if (self.streams or self.scattered.searches) and seq >= self.first_own_event:
            self.scattered.notice(seq, kind, data)
        return seq

    def amend(self, fields: dict[int, dict[str, Any]]) -> None:
        """Replaces payloads, by event, that have turned out to hold part of a secret."""
        self.secrets.late.revisions.update(fields)
        self.journal.catch_up()

    def admit(self, busy: bool) -> bool:
        self.output.flush()
        admission = self.source.next_admission(busy)
        if admission is None:
            return False
        data = admission.data
        if busy or self.scheduler.spins:
            data["spins" if busy else "spun"] = self.scheduler.spins
        if self.scheduler.between_steps:
            data["step"] = self.scheduler.steps
        with self.output.lock:
            logged = self.log_answer(admission.kind, admission.task, data, durable=admission.durable)
            if not busy:
                self.output.agent_writes = 0
        self.position = logged if admission.seq is None else admission.seq
        self.deliver(admission, busy)
        return True

    def deliver(self, admission: Admission, busy: bool) -> None:
        admission.fire()

    def is_overdue(self) -> bool:
        return self.source.is_overdue()

    def wants_baton(self) -> bool:
        return self.source.wants_baton()

    def is_live(self) -> bool:
        return self.source.is_live

    def now(self) -> float:
        return self.journal.clock()

    def overstayed(self, task: Task, overstay: Overstay, line: str) -> None:
        self.journal.log("choice", task.path, overstays.leaving(overstay, line))

    def came_back(self, task: Task, door: Door | None, deadline: float) -> None:
        self.journal.log("choice", task.path, overstays.returning(door, deadline))

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        self.source.woken(task, fire)

    def interrupted(self, task: Task, error: BaseException) -> None:
        self.has_logged_interrupt = True
        self.source.interrupted(task, error)

    def signalled(self, number: int) -> None:
        self.has_logged_interrupt = True
        self.source.signalled(number)

    def clock(self, task: Task) -> float:
        reading = read_for(
            task, "deadline", real.monotonic, lambda made_up: made_up.monotonic(), Kind.INVENTABLE
        )
        return cast(float, reading)

    def switches(self, task: Task, at: str) -> bool:
        site = nearest_site()
        if site is NOWHERE:
            return False
        ordinal = task.ordinal(at, f"{site.function} {site.checksum}")
        if not self.source.switches(task, at, site, ordinal):
            return False
        data = {"switch": at, "site": [site.function, site.checksum], "ordinal": ordinal, "line": str(site)}
        self.journal.log("choice", task.path, {"index": 1, **data})
        return True

    def chose(self, task: Task, index: int) -> None:
        self.journal.log("choice", task.path, {"index": index, "pick": self.scheduler.picks})

    def spawned(self, task: Task) -> None:
        if (
            site := nearest_site(project_first=True, else_at=task.started_at, skip=1)
        ).origin is Origin.PROJECT:
            task.started_at = site
        self.tasks[task] = None
        self.journal.log("spawn", task.path, {})

    def exited(self, task: Task, error: BaseException | None) -> None:
        self.tasks.pop(task, None)
        self.journal.log("exit", task.path, {"error": type(error).__name__} if error else {})

    def inexact(self, task: Task, reason: str) -> None:
        """Only the first time is worth telling: all that follows is inexact."""
        was_exact, self._exact = self._exact, False
        if was_exact:
            self.warn_of(
                task, "inexact", f"the order of work after task {task.path} is not recorded: {reason}"
            )

    def leaked(self, task: Task, what: str, fix: str) -> None:
        site = nearest_site(project_first=True)
        self.source.leaking(task, f"{what}, which a replay never does", fix)
        self.warn_of(task, "leak", f"{what} ({site}) is not recorded; {fix}")

    @abc.abstractmethod
    def cannot_schedule(self, misfit: Misfit) -> None: ...

    def leak(self, what: str, fix: str) -> None:
        """`leaked`, for code that runs as the agent."""
        if task := here.task:
            with acting_as(None):
                self.leaked(task, what, fix)

    def warn_of(self, task: Task, type: str, text: str, **fields: str) -> None:
        """With the type "unchecked", no replay of this run passes."""
        self.has_leaked |= type in ("leak", "inexact")
        text = self.secrets.scrub_text(text)
        if text not in self.flaws:
            self.flaws.append(text)
            self.notes.append(text)
            if type == "unchecked":
                self.unchecked.append(text)
            self.mark(task, type, text=text, **fields)
            if self.source.is_live:
                warn(f"run {self.id} is not fully replayable: {text}", run=self.id, task=task.path)

    def note(self, task: Task, type: str, text: str, *, is_quiet: bool = False) -> None:
        """For what keeps no replay from passing. With the type "unlogged", none is called faithful."""
        if (text := self.secrets.scrub_text(text)) not in self.notes:
            self.notes.append(text)
            if type == "unlogged":
                self.unlogged.append(text)
            self.mark(task, type, text=text)
            if self.source.is_live and not is_quiet:
                warn(f"in run {self.id}, {text}", run=self.id, task=task.path)

    @abc.abstractmethod
    def leave_out(self, what: str, error: Exception) -> None: ...

    @property
    @abc.abstractmethod
    def joins_pieces(self) -> bool:
        """Whether what the agent sends is searched across its pieces. It was not under older rules."""

    @abc.abstractmethod
    def loggable(self, value: object) -> Encoded: ...
