"""A run in progress. It joins a source, a scheduler and a log, from the agent's start to its end."""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Container, Mapping
from typing import IO, Any, Never, Protocol, TypeVar

import attrs

from redrive.engine.events import overstays, rules
from redrive.engine.events.rules import Since
from redrive.engine.guard import notices
from redrive.engine.run import unlogged_work
from redrive.engine.run.answers import Answer
from redrive.engine.run.capture_options import Capture
from redrive.engine.run.caveats import Caveats
from redrive.engine.run.divergence import Diverged, Stopped
from redrive.engine.run.encoder import Encoder
from redrive.engine.run.import_reads import ImportReads
from redrive.engine.run.journal import Journal
from redrive.engine.run.output import Output
from redrive.engine.run.project import KeptSources
from redrive.engine.run.reads import USERS_VALUE, Invent, Kind, Read
from redrive.engine.run.shared_results import SharedResults
from redrive.engine.run.sites import NOWHERE, nearest_site
from redrive.engine.run.source import Action, Admission, Source
from redrive.engine.run.streams import LoggedStream, Streams
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.values.by_type import ByType
from redrive.engine.variables.state import Variables
from redrive.scheduler import real
from redrive.scheduler.core import Scheduler
from redrive.scheduler.origins import Origin
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.registry import Misfit
from redrive.scheduler.policies.policy import Policy
from redrive.scheduler.preemption.overstays import EXIT, Overstay, SyncPoint, leave_body
from redrive.scheduler.runtimes.threads.pools import retire_twins
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop
from redrive.store.codec.writer import Instead
from redrive.store.errors import Disconnected, RedriveError
from redrive.store.events import AgentEntry, Encoded, FunctionEntry, MarkType, StartEvent

T = TypeVar("T")


class WriteRefused(RedriveError):
    """A write could not be logged, and `on_log_error` says that it must then not happen."""


class Write(Protocol):
    """What a run needs to know of a call that writes."""

    inner: bool
    finished: bool

    @property
    def waiter(self) -> object: ...


@attrs.define
class Files:
    """What the adapters of files keep for one run."""

    # Files in these are named from there, so that a run replays in another checkout.
    folders: list[str]
    standard_input: LoggedStream
    # Those that the agent has opened to write, in that order.
    open: weakref.WeakKeyDictionary[IO[Any], None] = attrs.Factory(weakref.WeakKeyDictionary)
    # For each file whose writes have yet to be logged, what the agent is to call to have that done.
    unlogged: dict[object, Action] = attrs.Factory(dict)
    # The recording's: see `file_marks`.
    decisions: dict[tuple[str, str, int, str], list[int]] = attrs.Factory(dict)


class ActiveRun:
    """One run of an agent, while it lasts.

    It is the scheduler's `World`: it asks its source what comes next, and logs that before the agent hears
    it. Adapters find it with `calls.current_run`. Its methods are called as the world, unless they say
    otherwise.
    """

    def __init__(
        self,
        source: Source["ActiveRun", Never],
        policy: Policy,
        secrets: Secrets,
        journal: Journal | None = None,
        *,
        has_real_secrets: bool = False,
        refuse_writes: bool = False,
    ) -> None:
        self.id = self.seed = ""
        self.pid, self.began = os.getpid(), real.time()
        self.source, self.secrets = source, secrets
        self.scheduler = Scheduler(self, policy)

        # The log, and what writes to it.
        self.journal = journal or Journal(secrets)
        self.caveats = Caveats(self)
        by_type = ByType(weakref.proxy(self))
        self.encoder = Encoder(by_type, self.caveats, self.scheduler, is_live=source.is_live)
        self.streams = Streams(self.journal, self.encoder, self.caveats, self.scheduler.main.task)
        self.output = Output(source, self.streams)
        self.shared = SharedResults(self.caveats)
        self.sources = KeptSources(secrets)

        # How it was begun. A run that follows a log has these from there.
        self.capture = Capture()
        self.capture_rules, self.value_rules = rules.CAPTURE_RULES, rules.VALUE_RULES
        self.effect_rules = rules.EFFECT_RULES
        self.is_function = self.is_served = self.is_hosted = self.is_startup = False
        self.handles: Instead = {}
        # The project's modules whose top level had run before the recording began, and so is no part of it.
        self.loaded_before: frozenset[str] = frozenset()
        # Where its recording had to wait for a lock that it shared: see `waits`.
        self.waits: Container[tuple[str, str, str, int]] = ()
        # Such a run is stored. The agent of any other holds placeholders.
        self.has_real_secrets = has_real_secrets or source.is_live
        self._refuse_writes = refuse_writes

        # What adapters keep for it.
        self.files = Files([self.sources.folder], LoggedStream(self.streams, "what was read from stdin"))
        self.variables = Variables()
        self.import_reads = ImportReads(secrets, self.journal)
        self.is_in_conversation = False
        # By the number of its step, each open tool that is running.
        self.open_tools: dict[int | None, str] = {}
        self.tags: dict[str, str] = {}
        self.before_end: list[Callable[[ActiveRun], None]] = []

        # How far it has come. `position` is the last admission's number.
        self.position = 0
        self.tasks: weakref.WeakKeyDictionary[Task, None] = weakref.WeakKeyDictionary()
        # Of a served run on a loop: the one that runs the agent.
        self.first_task: Task | None = None
        self.writes: weakref.WeakSet[Write] = weakref.WeakSet()
        # The fields that were last logged for each setting.
        self.settings: dict[str, object] = {}
        self.ending: Answer | None = None
        self.remains = unlogged_work.EndedRun(self.caveats.notes)
        # The adapter for lack of which a re-drive was stopped, or a recording went on unrecorded.
        self.stopped_for: Misfit | None = None
        self.unrecorded_for: Misfit | None = None

        source.attach(self)
        if source.switches:
            self.scheduler.switches_at = source.switches.at
            self.scheduler.switches_in = source.switches.in_library

    # Its start and its end

    def take_entry(self, entry: AgentEntry) -> None:
        self.is_function = isinstance(entry, FunctionEntry)
        if isinstance(entry, FunctionEntry) and (served := entry.served):
            self.is_served = True
            self.scheduler.salt, self.scheduler.trio_offset = served.salt, served.clock
        if isinstance(entry, FunctionEntry) and (hosted := entry.hosted):
            self.is_hosted, self.is_startup = True, hosted.stage not in ("request", "server")

    def take_start(self, start: StartEvent) -> None:
        """Adopts the options and the rules of a recording."""
        self.seed, self.capture = start.seed, Capture(start.open, start.tools, start.ambient)
        self.capture_rules, self.value_rules = start.capture_rules, start.value_rules
        # A rerun of a log of version 1 may have overstays, which came with version 2.
        self.scheduler.rules = max(start.rules, 2)
        self.effect_rules, self.loaded_before = start.effects, frozenset(start.loaded)
        self.output.joins_pieces = start.capture_rules >= Since.SECRETS_IN_PIECES
        self.take_entry(start.entry)

    def has_begun(self) -> None:
        """Comes once the start event is logged."""
        self.caveats.begin()
        self.heed_misfits()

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
                    self.log_files()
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

    def log_files(self) -> None:
        """Called as the agent."""
        if here.task and os.getpid() == self.pid and not self.scheduler.over:
            for log in list(self.files.unlogged.values()):
                log()

    def finish(self, ending: Answer) -> None:
        """Logs whatever is still held back, and then the end."""
        main = self.scheduler.main.task
        self.tasks.pop(here.task or main, None)
        here.task, self.ending = None, ending
        if here.thread and self.scheduler.is_threaded:
            here.thread.sync_points.enter(EXIT)
        with contextlib.suppress(Diverged, Stopped):
            self.heed_guard(main)
        registry.listeners.discard(self)
        self.shared.end()
        for hook in self.before_end:
            hook(self)
        self.output.flush(whole=True)
        self.streams.end()
        if self.files.unlogged and self.source.is_live:
            self.warn_of(main, MarkType.LEAK, "the run ended before a file that it wrote was logged")
        data = self._end_fields(ending)
        if self.source.is_live:
            unlogged_work.note_interrupt(self, ending.error)
        if self.is_function and not (self.scheduler.stopped_by or self.is_startup):
            unlogged_work.note_tasks_left(self)
        self.streams.log("end", "main", data)
        self.journal.close()
        if self.journal.gap is not None:
            self.caveats.notes.append(f"logging stopped early: {self.journal.gap}")
        if self.source.is_live:
            self.remains.id = self.id
        self.source.ended(data, ending.error)
        self.scheduler.end()
        retire_twins(self.scheduler, wait=False)

    def _end_fields(self, ending: Answer) -> dict[str, Any]:
        error, main = ending.error, self.scheduler.main.task
        clean = error is None or (isinstance(error, SystemExit) and error.code in (0, None))
        outcome = "ok" if clean else "disconnected" if isinstance(error, Disconnected) else "failed"
        data = {"outcome": outcome, "spun": self.scheduler.spins, "patched": registry.patched()}
        if error:
            return data | self.encoder.error_fields(error)
        return data | {"value": self.encoder.handed_over(ending.value, main, "that the agent returned")[0]}

    def raise_if_stopped(self) -> None:
        if self.scheduler.stopped_by:
            raise_stop(self.scheduler.stopped_by)

    # Answers, each of which is logged before the agent gets it

    def read(
        self, task: Task, source: str, fetch: Callable[[], Any], invent: Invent | None, kind: Kind
    ) -> Any:
        if self.scheduler.over:
            if kind is Kind.EXACT:
                self.raise_if_stopped()
            return fetch()
        name = source
        if kind is Kind.EXACT and self.capture_rules >= Since.SECRETS_IN_PIECES:
            # It may be named after a path or a key. A replay hides the same, so the two still match.
            name = self.secrets.scrub_name(source)
        site = nearest_site(skip=1)
        answer = self.source.read(Read(task, name, site, kind, fetch, invent))
        if self.scheduler.is_threaded:
            leave_body()
        data = {"source": name, "site": [site.function, site.checksum], **answer.fields}
        if kind is Kind.SETTING:
            if self.settings.get(source) == answer.fields and not self.journal.on_logged:
                return answer.unwrap()
            self.settings[source], data["setting"] = answer.fields, True
        if source in self.streams.unsettled:
            self.streams.log("read", task.path, data, source)
        else:
            self.journal.log("read", task.path, data)
        if answer.encoded and source.startswith(USERS_VALUE):
            self.shared.note(task, source, answer)
        return answer.unwrap()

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

    def log_answer(self, kind: str, task: Task, data: dict[str, Any], *, durable: bool) -> int:
        self.output.flush()
        seq = self.streams.log(kind, task.path, data, data.get("call"))
        if durable:
            self.journal.commit()
        return seq

    def deliver(self, admission: Admission, busy: bool) -> None:
        admission.fire()

    def secure_write(self, call: Write) -> None:
        """Has the log on disk before a write is made."""
        self.journal.commit()
        self.refuse_if_unlogged(call)

    def refuse_if_unlogged(self, call: Write) -> None:
        if self._refuse_writes and self.journal.gap is not None:
            raise WriteRefused(f"{call} was not run, since it could not be logged: {self.journal.gap}")

    def commit_for_resume(self) -> None:
        """Commits what `resume` must know of if the process is killed now. A served run is never resumed."""
        if not self.is_served:
            self.journal.commit()

    # The rest of the scheduler's `World`, where each method is described

    def is_overdue(self) -> bool:
        return self.source.is_overdue()

    def wants_baton(self) -> bool:
        return self.source.wants_baton()

    def is_live(self) -> bool:
        return self.source.is_live

    def now(self) -> float:
        return self.journal.clock()

    def clock(self, task: Task) -> float:
        reading: float = self.read(
            task, "deadline", real.monotonic, lambda made_up: made_up.monotonic(), Kind.INVENTABLE
        )
        return reading

    def woken(self, task: Task, fire: Action) -> None:
        self.source.wake(Admission("wake", task, {}, fire), None)

    def interrupted(self, task: Task, error: BaseException) -> None:
        fire = functools.partial(self.scheduler.main.interrupt, error)
        self._wake_by_signal(task, {"error": self.loggable(error)}, fire, error)

    def signalled(self, number: int) -> None:
        main = self.scheduler.main
        fire = functools.partial(main.handle_signal, number)
        self._wake_by_signal(main.task, {"signal": number}, fire, KeyboardInterrupt())

    def _wake_by_signal(self, task: Task, data: dict[str, Any], fire: Action, error: BaseException) -> None:
        self.caveats.has_logged_interrupt = True
        self.source.wake(Admission("wake", task, data, fire, durable=True), error)

    def switches(self, task: Task, at: str) -> bool:
        site = nearest_site()
        if site is NOWHERE:
            return False
        ordinal = task.ordinal(at, f"{site.function} {site.checksum}")
        if not (self.source.switches and self.source.switches.decide(task, at, site, ordinal)):
            return False
        data = {"switch": at, "site": [site.function, site.checksum], "ordinal": ordinal, "line": str(site)}
        self.journal.log("choice", task.path, {"index": 1, **data})
        return True

    def chose(self, task: Task, index: int) -> None:
        self.journal.log("choice", task.path, {"index": index, "pick": self.scheduler.picks})

    def overstayed(self, task: Task, overstay: Overstay, line: str) -> None:
        self.journal.log("choice", task.path, overstays.leaving(overstay, line))

    def came_back(self, task: Task, point: SyncPoint | None, deadline: float) -> None:
        self.journal.log("choice", task.path, overstays.returning(point, deadline))

    def spawned(self, task: Task) -> None:
        site = nearest_site(project_first=True, else_at=task.started_at, skip=1)
        if site.origin is Origin.PROJECT:
            task.started_at = site
        self.tasks[task] = None
        self.journal.log("spawn", task.path, {})

    def exited(self, task: Task, error: BaseException | None) -> None:
        self.tasks.pop(task, None)
        self.journal.log("exit", task.path, {"error": type(error).__name__} if error else {})

    def inexact(self, task: Task, reason: str) -> None:
        # Only the first time is worth telling: all that follows is inexact.
        if not self.caveats.is_inexact:
            self.caveats.is_inexact = True
            text = f"the order of work after task {task.path} is not recorded: {reason}"
            self.warn_of(task, MarkType.INEXACT, text)

    def leaked(self, task: Task, what: str, fix: str) -> None:
        is_first, site = not self.caveats.has_leaked, nearest_site(project_first=True)
        self.source.leaking(task, f"{what}, which a replay never does", fix)
        self.warn_of(task, MarkType.LEAK, f"{what} ({site}) is not recorded; {fix}")
        if is_first:
            self.commit_for_resume()

    def cannot_schedule(self, misfit: Misfit) -> None:
        if not self.source.is_live:
            self.does_not_fit(misfit)
            self.raise_if_stopped()
        self.mark(self.scheduler.main.task, MarkType.LEAK, text=misfit.with_fix, misfit=misfit.library)
        self.unrecorded_for, warning = misfit, unrecorded(misfit)
        self.output.flush(whole=True)
        self.journal.fail(misfit, warning)
        if self._refuse_writes:
            raise WriteRefused(f"The agent was stopped, since its writes could not be logged: {misfit}")
        self.caveats.flaws.append(warning)
        self.caveats.notes.append(warning)
        self.source.ended({}, None)
        here.thread = None

    # News from the guard and from the registry of patches

    def heed_guard(self, task: Task) -> None:
        """The agent may have caught a refusal by the kernel, and gone on as it did not when recorded."""
        if not self.source.is_live and (refusal := notices.next_refusal()):
            what = f"{refusal.what} (by native code before this point), which a replay never does"
            self.source.leaking(task, what, notices.TOOL_FIX)

    def heed_misfits(self) -> None:
        """Hears of each adapter that does not fit its library, now or later. Any may concern this agent."""
        registry.listeners.add(self)
        for misfit in list(registry.misfits.values()):
            self.does_not_fit(misfit)

    def does_not_fit(self, misfit: Misfit) -> None:
        """With no adapter, a library's tools are agent code, which a re-drive would run for real."""
        if misfit.falls_back and self.capture_rules >= Since.REAL_STACKS:
            text = f"{misfit}, so what that does is captured at a lower layer, as bytes; {misfit.fix}"
            return self.note(self.scheduler.main.task, MarkType.NOTE, text)
        text = f"{misfit}, so what that does is not recorded; {misfit.fix}"
        self.warn_of(self.scheduler.main.task, MarkType.LEAK, text, misfit=misfit.library)
        if self.source.is_live:
            # The library's tools commit nothing.
            self.commit_for_resume()
        else:
            self.stopped_for = self.stopped_for or misfit
            self.scheduler.stop(Stopped(f"{misfit.with_fix}."))

    # What adapters log

    def mark(self, task: Task, type: str, **fields: Any) -> int:
        return self.journal.mark(task, type, **fields)

    def add_tags(self, tags: Mapping[str, object]) -> dict[str, str]:
        """Notes tags, and gives them as they are to be logged."""
        scrub = self.secrets.scrub_text
        self.tags |= (added := {scrub(str(key)): scrub(str(value)) for key, value in tags.items()})
        return added

    def loggable(self, value: object) -> Encoded:
        return self.encoder.loggable(value)

    def warn_of(self, task: Task, type: str, text: str, **fields: str) -> None:
        self.caveats.warn_of(task, type, text, **fields)

    def note(self, task: Task, type: str, text: str) -> None:
        self.caveats.note(task, type, text)

    def leak(self, what: str, fix: str) -> None:
        """`leaked`, for code that runs as the agent."""
        if task := here.task:
            with acting_as(None):
                self.leaked(task, what, fix)

    def yielded(self, item: object) -> None:
        """Called as the agent."""
        self.raise_if_stopped()
        task = here.task or self.scheduler.main.task
        with acting_as(None):
            self.output.yielded(task, item)

    def keep_source(self, module: str, file: str) -> None:
        if self.has_real_secrets and (kept := self.sources.add({module: file})):
            self.mark(self.scheduler.main.task, MarkType.SOURCE, sources=kept)

    def on_disconnect(self, stop: Callable[[], object]) -> None:
        self.scheduler.on_disconnect = stop

    # What adapters do outside the log. They say what they want, and the source decides whether it happens.

    def only_live(self, action: Callable[[], T], otherwise: Callable[[], T] | None = None) -> T | None:
        """Does something in the world that is not logged. A run that follows a log does `otherwise`."""
        return action() if self.source.is_live else otherwise() if otherwise else None

    def before_going_live(self, repair: Action) -> None:
        """Has `repair` put the real thing behind a stand-in, if the run goes on in the world after its log.

        It is called as the world, and raises `OSError` to keep the run from going on.
        """
        if (repairs := self.source.repairs) is not None:
            repairs.append(repair)

    def prepare_to_go_live(self, action: Callable[[], T]) -> T | None:
        """Does now, beside a replayed call, what only a run that goes on in the world will need."""
        return None if self.source.repairs is None else action()

    def skip_or_leak(self, action: Callable[[], T], what: str, fix: str) -> T | None:
        """For an effect that an old log lacks, though it has all that followed. Called as the agent."""
        if not self.source.is_live and self.source.repairs is None:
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


def run_of(task: Task) -> ActiveRun | None:
    """The run of a task, or None once that has ended and left its tasks to the world."""
    scheduler = task.scheduler
    return None if scheduler.over and not scheduler.stopped_by else scheduler.world  # type: ignore[return-value]


def unrecorded(misfit: Misfit) -> str:
    return f"the agent runs unrecorded: {misfit.with_fix}"
