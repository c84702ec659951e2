"""A run in progress, from its start to its end, and what the adapters keep for it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Container, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from redrive.engine import answers, effects, strays
from redrive.engine.answers import Answer, Edit
from redrive.engine.by_type import ByType, Look, Seen
from redrive.engine.capture import Capture
from redrive.engine.divergence import Diverged, Stopped
from redrive.engine.guard import notices
from redrive.engine.logged_world import LoggedWorld
from redrive.engine.project import KeptSources
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams import LoggedStream
from redrive.engine.shared_results import SharedResults
from redrive.engine.variables.state import Variables
from redrive.scheduler import real, registry
from redrive.scheduler.overstays import EXIT
from redrive.scheduler.policies.policy import Policy
from redrive.scheduler.registry import Misfit
from redrive.scheduler.runtimes.pools import retire_twins
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop
from redrive.store import codec
from redrive.store.codec.writer import Describe, Instead
from redrive.store.errors import Disconnected, RedriveError
from redrive.store.events import Encoded
from redrive.store.packing import MAX_VALUE_BYTES

if TYPE_CHECKING:
    from redrive.engine.calls import Call
    from redrive.engine.file_marks import Decisions
    from redrive.engine.sources.source import Source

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
        self.remains = strays.Remains(self.notes)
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
        self._yields = LoggedStream(self, "what the agent yielded", is_outgoing=True)
        self.standard_input = LoggedStream(self, "what was read from stdin")
        self._refuse_writes = refuse_writes
        self.pid = os.getpid()
        source.attach(self)

    def drive(self, agent: Callable[[], Any]) -> Answer:
        """Runs `agent` on this thread, to its end."""
        host, tracer = (here.task, here.thread), sys.gettrace()
        here.task, token = None, strays.BEGUN_BY.set(self.remains)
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
            strays.BEGUN_BY.reset(token)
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
            strays.note_interrupt(self, error)
        if self.is_function and not self.scheduler.stopped_by:
            strays.note_tasks_left(self)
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
            self.misfit = self.misfit or misfit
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
