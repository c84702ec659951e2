"""A run in progress, from its start to its end, and what the adapters keep for it."""

from __future__ import annotations

import abc
import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

from redrive.engine.events import effects, overstays
from redrive.engine.guard import notices
from redrive.engine.run import answers, unlogged_work
from redrive.engine.run.answers import Answer, Edit
from redrive.engine.run.capture_options import Capture
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.divergence import Diverged, Stopped
from redrive.engine.run.journal import Journal
from redrive.engine.run.output import Output
from redrive.engine.run.project import KeptSources
from redrive.engine.run.reads import Kind, read_for
from redrive.engine.run.shared_results import SharedResults
from redrive.engine.run.sites import NOWHERE, nearest_site
from redrive.engine.secrets.logged.scattered import Scattered
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.logged_stream import LoggedStream
from redrive.engine.values.by_type import ByType, Look, Seen
from redrive.engine.variables.state import Variables
from redrive.scheduler import real
from redrive.scheduler.core import Scheduler
from redrive.scheduler.overstays import EXIT, Door, Overstay
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.registry import Misfit
from redrive.scheduler.policies.policy import Policy
from redrive.scheduler.runtimes.threads.pools import retire_twins
from redrive.scheduler.stacks import Origin
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop
from redrive.store import codec
from redrive.store.codec.writer import Describe, Instead
from redrive.store.errors import Disconnected, RedriveError
from redrive.store.events import Encoded
from redrive.store.format.blocks import MAX_VALUE_BYTES

if TYPE_CHECKING:
    from redrive.engine.run.calls import Call
    from redrive.engine.run.file_marks import Decisions
    from redrive.engine.run.source import Admission, Source
    from redrive.engine.secrets.streams.logged_stream import Stream, Unsettled


# MERGED: The scheduler's `World`: it asks a source what comes next, and logs that before the agent hears
# it.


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


# What is captured of files, variables, output, requests' bodies and a script's exit.
# A run that names no number has the first rules.
CAPTURE_RULES = 3
# 1 if what is logged by its type has its state or its origin beside it. A run that names no number has 0.
VALUE_RULES = 1
# Leaves room for the other values of its event.
_LARGEST_VALUE = MAX_VALUE_BYTES - (4 << 20)
_MOST_ARGUMENTS = 64
# The number of the start, for a stream that belongs to no call.
_NO_CALL = 0

T = TypeVar("T")


class WriteRefused(RedriveError):
    """A write could not be logged, and `on_log_error` says that it must then not happen."""


def unrecorded(misfit: Misfit) -> str:
    return f"the agent runs unrecorded: {misfit}; {misfit.fix}"


class ActiveRun(LoggedWorld):
    """Everything here is called as the world, unless it says otherwise."""

    def __init__(
        self, source: Source, policy: Policy, secrets: Secrets, *, refuse_writes: bool = False
    ) -> None:
        super().__init__(source, policy, secrets)
        self.sources = KeptSources(secrets)
        self.settings: dict[str, object] = {}
        self.capture, self.capture_rules = Capture(), CAPTURE_RULES
        # Is given each recorded chunk's value, after the number of its call in the recording.
        self.fit_head: Callable[[int, Any], None] | None = None
        # Files in these are named from there, so that a run replays in another checkout.
        self.folders = [self.sources.folder]
        # Those that the agent has opened to write, in that order.
        self.open_files: weakref.WeakKeyDictionary[IO[Any], None] = weakref.WeakKeyDictionary()
        # For each file whose writes have yet to be logged, what the agent is to call to have that done.
        self.unlogged_files: dict[object, Callable[[], None]] = {}
        self.file_decisions: Decisions = {}
        self.variables = Variables()
        self.is_in_conversation = False
        # Gives more fields for a call's event, before it is logged.
        self.labeller: Callable[[Call, Mapping[str, Any]], dict[str, Any]] | None = None
        self.keeps_sources = source.is_live
        self.seed = ""
        self.effect_rules = effects.EFFECT_RULES
        self.handles: Instead = {}
        self.by_type, self.value_rules = ByType(weakref.proxy(self)), VALUE_RULES
        # In a replay of a run that lacks no value, one that does not fit means that memory is short.
        self.may_leave_out = source.is_live
        # What is to be said of the agent's arguments once the log has begun.
        self.at_start: list[Callable[[], None]] = []
        self.remains = unlogged_work.Remains(self.notes)
        self.is_function = False
        self.shared = SharedResults(weakref.proxy(self))
        self.writes: weakref.WeakSet[Call] = weakref.WeakSet()
        # Where its recording had to wait for a lock that it shared: see `waits`.
        self.waits: Container[tuple[str, str, str, int]] = ()
        self.is_served = False
        # The placeholders that a live model was shown. A dict, as an ordered set.
        self.sent_in_prompts: dict[str, None] = {}
        # The project's modules whose top level had run before the recording began, and so is no part of it.
        self.loaded_before: frozenset[str] = frozenset()
        # Each hears of what a served agent yields, as it is logged.
        self.on_yield: list[Callable[[Encoded], object]] = []
        self.began = real.time()
        self.before_end: list[Callable[[ActiveRun], None]] = []
        self.ending: Answer | None = None
        # The adapter for lack of which this run was stopped, or was left to go on unrecorded.
        self.misfit: Misfit | None = None
        self.stopped_for: Misfit | None = None
        self._yields = LoggedStream(self, "what the agent yielded", is_outgoing=True)
        self.standard_input = LoggedStream(self, "what was read from stdin")
        self._refuse_writes = refuse_writes
        self.pid = os.getpid()
        source.attach(self)

    def drive(self, agent: Callable[[], Any]) -> Answer:
        """Runs `agent` on this thread, to its end."""
        host, tracer = (here.task, here.thread), sys.gettrace()
        here.task, token = None, unlogged_work.BEGUN_BY.set(self.remains)
        try:
            self.scheduler.begin()
            try:
                try:
                    ending = Answer("ok", {}, agent())
                finally:
                    self._log_files()
            except BaseException as error:
                ours = self.scheduler.watchdog.has_interrupted and self.scheduler.stopped_by
                ending = Answer("error", {}, error=ours or error)
            if os.getpid() == self.pid and self.ending is None:
                self.finish(ending)
            return self.ending or ending
        finally:
            here.task, here.thread = host
            unlogged_work.BEGUN_BY.reset(token)
            # An IDE's debugger swaps its own tracers, and objects to anyone else's `settrace`.
            now = sys.gettrace()
            is_ours = now is None or str(getattr(now, "__module__", "")).startswith("redrive.")
            if (self.scheduler.stopped_by or self.scheduler.switches_at) and is_ours and now is not tracer:
                sys.settrace(tracer)

    def _log_files(self) -> None:
        """Called as the agent."""
        if here.task and os.getpid() == self.pid and not self.scheduler.over:
            for log in list(self.unlogged_files.values()):
                log()

    def finish(self, ending: Answer) -> None:
        self.tasks.pop(here.task or self.scheduler.main.task, None)
        here.task, self.ending = None, ending
        if here.thread and self.scheduler.is_threaded:
            here.thread.doors.enter(EXIT)
        with contextlib.suppress(Diverged, Stopped):
            self.heed_guard(self.scheduler.main.task)
        registry.listeners.discard(self)
        self.shared.end()
        for hook in self.before_end:
            hook(self)
        self.output.flush(whole=True)
        for stream in list(self.streams):
            stream.end()
        if self.unlogged_files and self.source.is_live:
            self.warn_of(
                self.scheduler.main.task, "leak", "the run ended before a file that it wrote was logged"
            )
        error = ending.error
        clean = error is None or (isinstance(error, SystemExit) and error.code in (0, None))
        outcome = "ok" if clean else "disconnected" if isinstance(error, Disconnected) else "failed"
        data: dict[str, Any] = {
            "outcome": outcome,
            "spun": self.scheduler.spins,
            "patched": registry.patched(),
        }
        main = self.scheduler.main.task
        if error:
            data |= answers.error_fields(self, error)
        else:
            data["value"] = self.handed_over(ending.value, main, "that the agent returned")[0]
        if self.source.is_live:
            unlogged_work.note_interrupt(self, error)
        if self.is_function and not self.scheduler.stopped_by:
            unlogged_work.note_tasks_left(self)
        self.log_unsettled("end", "main", data)
        self.journal.close()
        if self.journal.gap is not None:
            self.notes.append(f"logging stopped early: {self.journal.gap}")
        if self.source.is_live:
            self.remains.id = self.id
        self.source.ended(data, error)
        self.scheduler.end()
        retire_twins(self.scheduler, wait=False)

    def heed_guard(self, task: Task) -> None:
        """The agent may have caught a refusal by the kernel, and gone on as it did not when recorded."""
        if not self.source.is_live and (refusal := notices.next_refusal()):
            what = f"{refusal.what} (by native code before this point), which a replay never does"
            self.source.leaking(task, what, notices.TOOL_FIX)

    def heed_misfits(self) -> None:
        """Those that the process has, and those to come. Any may concern this agent."""
        registry.listeners.add(self)
        for misfit in list(registry.misfits.values()):
            self.does_not_fit(misfit)

    def does_not_fit(self, misfit: Misfit) -> None:
        """With no adapter, a library's tools are agent code, which a re-drive would run for real."""
        text = f"{misfit}, so what that does is not recorded; {misfit.fix}"
        self.warn_of(self.scheduler.main.task, "leak", text, misfit=misfit.library)
        if not self.source.is_live:
            self.misfit = self.stopped_for = self.misfit or misfit
            self.scheduler.stop(Stopped(f"{misfit}; {misfit.fix}."))
        else:
            # The library's tools commit nothing.
            self.commit_for_resume()

    def leaked(self, task: Task, what: str, fix: str) -> None:
        is_first = not self.has_leaked
        super().leaked(task, what, fix)
        if is_first:
            self.commit_for_resume()

    def commit_for_resume(self) -> None:
        """Before what `resume` must know of if the process is killed now. A served run is never resumed."""
        if not self.is_served:
            self.journal.commit()

    def cannot_schedule(self, misfit: Misfit) -> None:
        if not self.source.is_live:
            self.does_not_fit(misfit)
            self.raise_if_stopped()
        self.mark(self.scheduler.main.task, "leak", text=f"{misfit}; {misfit.fix}", misfit=misfit.library)
        self.misfit, warning = misfit, unrecorded(misfit)
        self.output.flush(whole=True)
        self.journal.fail(misfit, warning)
        if self._refuse_writes:
            raise WriteRefused(f"The agent was stopped, since its writes could not be logged: {misfit}")
        self.flaws.append(warning)
        self.notes.append(warning)
        self.source.ended({}, None)
        here.thread = None

    @property
    def joins_pieces(self) -> bool:
        return self.capture_rules > 2

    def scrubbed(self, encoded: Encoded, edit: Edit | None = None) -> Encoded:
        """Raises `MemoryError` for a value that the log would refuse, and so end with."""
        if len(encoded) <= _LARGEST_VALUE:
            encoded = self.secrets.scrub(edit(encoded) if edit else encoded)
        if len(encoded) > _LARGEST_VALUE:
            raise MemoryError("a value is too large for the log")
        return encoded

    def loggable(
        self, value: object, look: Describe | None = None, what: str = "a value", edit: Edit | None = None
    ) -> Encoded:
        """Never fails: what cannot be logged is left out, and the run says so."""
        try:
            return self.scrubbed(codec.encode(value, lenient=True, instead=self.handles, look=look), edit)
        except Exception as error:
            self.leave_out(what, error)
        return self._what_fits(value, look, levels=2)

    def to_show(
        self, value: object, look: Describe | None = None, levels: int = 0, edit: Edit | None = None
    ) -> Encoded:
        """`loggable`, for a value that a replay can do without."""
        with contextlib.suppress(Exception):
            return self.scrubbed(codec.encode(value, lenient=True, instead=self.handles, look=look), edit)
        return self._what_fits(value, look, levels)

    def _what_fits(self, value: Any, look: Describe | None, levels: int) -> Encoded:
        """So that one argument does not cost a call its others."""

        def part(each: object) -> object:
            return codec.already_encoded(self.to_show(each, look, levels - 1))

        if levels and type(value) in (list, dict) and len(value) <= _MOST_ARGUMENTS:
            with contextlib.suppress(Exception):
                items = map(part, value.values() if type(value) is dict else value)
                parts = dict(zip(value, items, strict=True)) if type(value) is dict else list(items)
                return self.scrubbed(codec.encode(parts))
        return codec.encode(codec.left_out(value))

    def handed_over(
        self, value: object, task: Task, whom: str, *, is_write: bool = False, edit: Edit | None = None
    ) -> tuple[Encoded, Sequence[Seen]]:
        """`loggable`, for what the agent gives the world, which a replay compares."""
        look = Look(self.by_type, whom, is_write=is_write)
        encoded = self.loggable(value, look, f"a value {whom}", edit)
        look.tell(task)
        return encoded, look.seen

    def leave_out(self, what: str, error: Exception) -> None:
        """That costs this value alone: the log goes on."""
        if type(error) is MemoryError and not self.may_leave_out:
            return self.scheduler.stop(MemoryError(*error.args))
        text = f"{what} is not logged, since {answers.why(error)}; keep it in a file that only tools use"
        say = functools.partial(self.warn_of, self.scheduler.main.task, "unchecked", text)
        return say() if self.id else self.at_start.append(say)

    def has_begun(self) -> None:
        """Once the start is logged."""
        while self.at_start:
            self.at_start.pop(0)()
        self.heed_misfits()

    def take_entry(self, entry: Mapping[str, Any]) -> None:
        self.is_function = entry["kind"] == "function"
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
            whole: list[Encoded] = []

            def edit(encoded: Encoded) -> Encoded:
                whole.append(encoded)
                return self._yields.item(_NO_CALL, item, encoded)

            value = self.handed_over(item, task, "that the agent yielded", edit=edit)[0]
            self.log_unsettled("mark", task.path, {"type": "yield", "value": value}, _NO_CALL)
            if self.on_yield and whole and self._yields.has_only_part:
                # A copy, which may learn the first half of a key as if it were all.
                value = self.secrets.copy().scrub(whole[0])
            for listener in self.on_yield:
                listener(value)

    def only_live(self, action: Callable[[], T], otherwise: Callable[[], T] | None = None) -> T | None:
        """Does something in the world that is not logged. A run that follows a log does `otherwise`."""
        return action() if self.source.is_live else otherwise() if otherwise else None

    def before_going_live(self, repair: Callable[[], None]) -> None:
        """Has `repair` put the real thing behind a stand-in, if the run goes on in the world after its log.

        It is called as the world, and raises `OSError` to keep the run from going on.
        """
        if self.on_going_live is not None:
            self.on_going_live.append(repair)

    def prepare_to_go_live(self, action: Callable[[], T]) -> T | None:
        """Does now, beside a replayed call, what only a run that goes on in the world will need."""
        return None if self.on_going_live is None else action()

    def skip_or_leak(self, action: Callable[[], T], what: str, fix: str) -> T | None:
        """For an effect that an old log lacks, though it has all that followed. Called as the agent."""
        if not self.source.is_live and self.on_going_live is None:
            return None
        self.leak(what, fix)
        return action()

    def learn_todays_keys(self, fetch: Callable[[], object]) -> None:
        """Runs `fetch` for the secrets that it finds, where the log will answer but today's keys are sent."""
        if self.variables.are_todays and not self.source.is_live:
            with acting_as(None), contextlib.suppress(Exception):
                fetch()

    def refuse_in_replay(self, what: str, fix: str) -> None:
        """Stops a run that follows a log, which cannot give the agent `what`. A live run goes on."""
        task = here.task or self.scheduler.main.task
        with acting_as(None):
            self.source.leaking(task, what, fix)

    @property
    def has_real_secrets(self) -> bool:
        return self.keeps_sources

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


def run_of(task: Task) -> ActiveRun | None:
    """None once the run has ended and left its tasks to the world."""
    scheduler = task.scheduler
    return None if scheduler.over and not scheduler.stopped_by else scheduler.world  # type: ignore[return-value]
