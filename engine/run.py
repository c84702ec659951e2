"""A run in progress: a scheduler, a source of answers and a log."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Container, Mapping
from typing import TYPE_CHECKING, Any, cast

from redrive.engine import answers, hindsight
from redrive.engine.answers import Answer
from redrive.engine.capture import Capture
from redrive.engine.diagnostics import warn
from redrive.engine.journal import Journal
from redrive.engine.output import Output, Writer
from redrive.engine.project import KeptSources
from redrive.engine.reads import Kind, read_for
from redrive.engine.secrets import Secrets
from redrive.engine.sites import NOWHERE, nearest_site
from redrive.engine.trickle import Trickle
from redrive.scheduler import real
from redrive.scheduler.core import Scheduler
from redrive.scheduler.policies.policy import Policy
from redrive.scheduler.runtimes.pools import retire_twins
from redrive.scheduler.stacks import Origin
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop
from redrive.store import codec
from redrive.store.codec.writer import Instead
from redrive.store.errors import Disconnected, RedriveError
from redrive.store.events import Encoded

if TYPE_CHECKING:
    from redrive.engine.calls import Call
    from redrive.engine.sources.source import Admission, Source


class WriteRefused(RedriveError):
    """A write could not be logged, and `on_log_error` says that it must then not happen."""


class ActiveRun:
    """Is the scheduler's `World`. Everything here is called as the world."""

    def __init__(
        self, source: Source, policy: Policy, secrets: Secrets, *, refuse_writes: bool = False
    ) -> None:
        self.id = ""
        self.source, self.secrets = source, secrets
        self.journal = Journal(lambda: hindsight.amendment(secrets.late))
        self.scheduler = Scheduler(self, policy)
        self.output = Output(secrets, self._printed)
        self.sources = KeptSources(secrets)
        # The last admission's number.
        self.position = 0
        self.settings: dict[str, object] = {}
        self.capture = Capture()
        # Files in these are named from there, so that a run replays in another checkout.
        self.folders = [self.sources.folder]
        self.own_variables: set[str] = set()
        # Why this run cannot be replayed exactly.
        self.flaws: list[str] = []
        self.has_leaked = False
        self.is_in_conversation = False
        # Gives more fields for a call's event, before it is logged.
        self.labeller: Callable[[Call, Mapping[str, Any]], dict[str, Any]] | None = None
        self.keeps_sources = source.is_live
        # Only a run that will go on in the world has these. They replace what its replayed part opened.
        self.on_going_live: list[Callable[[], None]] | None = None
        self.seed = ""
        self.handles: Instead = {}
        self.writes: weakref.WeakSet[Call] = weakref.WeakSet()
        # Where its recording had to wait for a lock that it shared: see `waits`.
        self.waits: Container[tuple[str, str, str, int]] = ()
        self.is_served = False
        # The project's modules whose top level had run before the recording began, and so is no part of it.
        self.loaded_before: frozenset[str] = frozenset()
        # Each hears of what a served agent yields, as it is logged.
        self.on_yield: list[Callable[[Encoded], object]] = []
        self.ending: Answer | None = None
        self._trickle = Trickle(secrets)
        self._exact = True
        self._refuse_writes = refuse_writes
        self.pid = os.getpid()
        source.attach(self)

    def drive(self, agent: Callable[[], Any]) -> Answer:
        """Runs `agent` on this thread, to its end."""
        host, tracer = (here.task, here.thread), sys.gettrace()
        here.task = None
        try:
            self.scheduler.begin()
            try:
                ending = Answer("ok", {}, agent())
            except BaseException as error:
                ending = Answer("error", {}, error=error)
            if os.getpid() == self.pid and self.ending is None:
                self.finish(ending)
            return self.ending or ending
        finally:
            here.task, here.thread = host
            # An IDE's debugger swaps its own tracers, and objects to anyone else's `settrace`.
            now = sys.gettrace()
            is_ours = now is None or str(getattr(now, "__module__", "")).startswith("redrive.")
            if (self.scheduler.stopped_by or self.scheduler.switches_at) and is_ours and now is not tracer:
                sys.settrace(tracer)

    def finish(self, ending: Answer) -> None:
        if here.thread and not self.scheduler.over:
            here.thread.rejoin()
        here.task, self.ending = None, ending
        self.output.flush(whole=True)
        error = ending.error
        clean = error is None or (isinstance(error, SystemExit) and error.code in (0, None))
        outcome = "ok" if clean else "disconnected" if isinstance(error, Disconnected) else "failed"
        data: dict[str, Any] = {"outcome": outcome, "spun": self.scheduler.spins}
        data |= answers.error_fields(self, error) if error else {"value": self.loggable(ending.value)}
        self.journal.log("end", "main", data)
        self.journal.close()
        self.source.ended(data, error)
        self.scheduler.end()
        retire_twins(self.scheduler, wait=False)

    def loggable(self, value: object) -> Encoded:
        return self.secrets.scrub(codec.encode(value, lenient=True, instead=self.handles))

    def take_entry(self, entry: Mapping[str, Any]) -> None:
        if served := entry.get("served"):
            self.is_served = True
            self.scheduler.salt, self.scheduler.trio_offset = served["salt"], served["clock"]

    def on_disconnect(self, stop: Callable[[], object]) -> None:
        self.scheduler.on_disconnect = stop

    def yielded(self, item: object) -> None:
        """Called as the agent."""
        self.raise_if_stopped()
        task = here.task or self.scheduler.main.task
        with acting_as(None):
            chunk = self._trickle.chunk(item)
            self.mark(
                task, "yield", value=(value := self.loggable(item if chunk.logged is None else chunk.logged))
            )
            for listener in self.on_yield:
                listener(value)

    def mark(self, task: Task, type: str, **fields: Any) -> int:
        return self.journal.log("mark", task.path, {"type": type, **fields})

    def keep_source(self, module: str, file: str) -> None:
        if self.keeps_sources and (kept := self.sources.add({module: file})):
            self.mark(self.scheduler.main.task, "source", sources=kept)

    def raise_if_stopped(self) -> None:
        if self.scheduler.stopped_by:
            raise_stop(self.scheduler.stopped_by)

    def secure_write(self, call: Call) -> None:
        self.journal.commit()
        self.refuse_if_unlogged(call)

    def refuse_if_unlogged(self, call: Call) -> None:
        if self._refuse_writes and self.journal.gap is not None:
            raise WriteRefused(f"{call} was not run, since it could not be logged: {self.journal.gap}")

    def log_answer(self, kind: str, task: Task, data: dict[str, Any], *, durable: bool) -> int:
        self.output.flush(
            whole=kind == "result" and "inner" not in data and self.output.is_from(data["call"])
        )
        seq = self.journal.log(kind, task.path, data)
        if durable:
            self.journal.commit()
        return seq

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

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        self.source.woken(task, fire)

    def interrupted(self, task: Task, error: BaseException) -> None:
        self.source.interrupted(task, error)

    def signalled(self, number: int) -> None:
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
        self.journal.log("spawn", task.path, {})

    def exited(self, task: Task, error: BaseException | None) -> None:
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

    def leak(self, what: str, fix: str) -> None:
        """`leaked`, for code that runs as the agent."""
        if task := here.task:
            with acting_as(None):
                self.leaked(task, what, fix)

    def warn_of(self, task: Task, type: str, text: str) -> None:
        self.has_leaked |= type != "memory"
        text = self.secrets.scrub_text(text)
        if text not in self.flaws:
            self.flaws.append(text)
            self.mark(task, type, text=text)
            if self.source.is_live:
                warn(f"run {self.id} is not fully replayable: {text}", run=self.id, task=task.path)

    def _printed(self, writer: Writer, text: str) -> None:
        data: dict[str, Any] = {"type": "output", "stream": writer.stream, "value": codec.encode(text)}
        if writer.call is not None:
            data |= {"call": writer.call, "after": writer.after}
        if writer.redirected:
            data["redirected"] = True
        self.journal.log("mark", writer.task, data)
        self.source.printed(writer, text)


def run_of(task: Task) -> ActiveRun | None:
    """None once the run has ended and left its tasks to the world."""
    scheduler = task.scheduler
    return None if scheduler.over and not scheduler.stopped_by else scheduler.world  # type: ignore[return-value]
