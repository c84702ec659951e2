"""The source of a resumed run: its whole log, and then the world."""

import asyncio
import collections
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, cast

import attrs
import trio

from redrive.engine.logs.history import Exchange
from redrive.engine.logs.recording import Recording
from redrive.engine.reexecute.offline_answers import lacking_secret, refilled
from redrive.engine.reexecute.plan import Values
from redrive.engine.run import answers, isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.journal import Journal
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.source import Admission, Source
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.live import Live
from redrive.engine.sources.replay.source import Replay
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.scheduler import real
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task, acting_as
from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.writing.writer import LogWriter

# MERGED: The journal of a run that is being resumed: it passes over whatever the log has already.

# The field by which a source says that it took an event from the log.
LOGGED = "logged"


class ResumeJournal(Journal):
    def __init__(self, secrets: Secrets, is_past_log: Callable[[], bool]) -> None:
        super().__init__(secrets)
        self.last_admission = 0
        self._is_past_log = is_past_log
        self._logged: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)

    def go_on(self, writer: LogWriter, events: Iterable[Event]) -> None:
        self._take(writer, is_new=False)
        self._id = writer.id
        for event in events:
            # A body's output is not made again.
            if event.kind in ("spawn", "exit", "choice", "mark") and "call" not in event.data:
                self._logged[_likeness(event.kind, event.task, event.data)].append(event.seq)

    def mark_resume(self, fields: dict[str, Any]) -> None:
        super().log("mark", "main", {"type": "resume", **fields})
        self.commit()

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        if LOGGED in data:
            return int(data[LOGGED])
        seqs = None if "call" in data else self._logged.get(_likeness(kind, task, data))
        # What was logged before the last admission and has not come again never will.
        while seqs and seqs[0] < self.last_admission:
            seqs.popleft()
        if seqs:
            return seqs.popleft()
        is_replayed_read = kind == "read" and not ("value" in data or "error" in data)
        return -1 if is_replayed_read or not self._is_past_log() else super().log(kind, task, data)


def _likeness(kind: str, task: str, data: Mapping[str, Any]) -> Hashable:
    return kind, task, data.get("type"), data.get("name"), data.get("stream")


_STEADY = {"deadline": 1, "time.monotonic": 1, "time.perf_counter": 1}
_STEADY |= {"time.monotonic_ns": 10**9, "time.perf_counter_ns": 10**9}
# Seconds between the looks of a body that waits for the log to end.
_LOOK = 0.002


def _was_always_durable(call: Mapping[str, Any]) -> bool:
    """Old runs took most model calls for reads."""
    return bool(call["effect"] == "write" and call["type"] != "model")


class Resume(Replay):
    _may_hurry = False

    def __init__(
        self,
        recording: Recording,
        judge: VerdictBuilder,
        unfinished: Mapping[int, Exchange],
        resolved: Mapping[int, Values],
    ) -> None:
        """Of the `unfinished` calls, those that are not `resolved` run again."""
        super().__init__(recording, judge)
        self.refusal: RedriveError | None = None
        self._world = Live()
        self._unfinished, self._resolved = unfinished, resolved
        self._asks: collections.Counter[int] = collections.Counter()
        self._values: dict[int, Iterator[Any]] = {}
        # The call that was logged and not made, since an old run may have made it unlogged.
        self.held: Exchange | None = None
        # Such a run got no further than a write that has no result, or than a call which is to be retried.
        self._may_lack_calls = not recording.start.data.get("effects") and not any(
            _was_always_durable(each.call.data) or (each.status == "in_doubt" and seq not in resolved)
            for seq, each in unfinished.items()
        )

    def attach(self, run: ActiveRun) -> None:
        super().attach(run)
        self._world.attach(run)
        run.journal = self.journal = ResumeJournal(run.secrets, self._is_past_log)
        run.labeller = self._label
        run.keeps_sources, run.on_going_live = True, []

    def _is_past_log(self) -> bool:
        """Is asked when something is wanted that the log lacks, and goes live if that may be new.

        Every logged call must have been made again by then, so that none is taken for a new one.
        """
        window = self._window
        is_left = not window.is_cut or window.admissions or window.first_unmade_call()
        if not (self.is_live or is_left or window.first_unasked_answer() or self._run.scheduler.over):
            self._go_live()
        return self.is_live

    def _go_live(self) -> None:
        run, hooks = self._run, self._run.on_going_live or []
        self._judge.settle()
        if self._judge.divergence:
            return run.scheduler.stop(self._judge.divergence)
        try:
            with isolation.sealed_thread(False), acting_as(None):
                for hook in hooks:
                    hook()
        except OSError as error:
            return self._refuse(str(error))
        self.is_live, run.on_going_live = True, None
        self._made_up.reach(self._recording.log.last)
        shift = run.scheduler.timers.shift = self._made_up.monotonic() - real.monotonic()
        in_doubt = [seq for seq, each in self._unfinished.items() if each.status == "in_doubt"]
        resolved = {str(seq): "value" if seq in self._resolved else "retry" for seq in in_doubt}
        self.journal.mark_resume({"epoch": self.journal.epoch - shift, "resolved": resolved})
        self._transcript.echo(lambda mark: True)

    def _refuse(self, why: str) -> None:
        """Leaves the log as it is, to be resumed another time."""
        self.refusal = self.refusal or RedriveError(f"Run {self._recording.id} cannot go on: {why}.")
        self.journal.close()
        self.is_live = False
        self._run.scheduler.stop(Stopped())

    def _label(self, call: Call, data: Mapping[str, Any]) -> dict[str, Any]:
        if call.inner:
            return {}
        is_new = self._is_past_log()
        self._run.raise_if_stopped()
        if not is_new:
            super().called(call)
        exchange = self._unfinished.get(call.seq)
        call.is_live = is_new or bool(exchange and not exchange.chunks and call.seq not in self._resolved)
        if call.is_live and (why := lacking_secret(self._run, call, data)):
            self._refuse(why)
            self._run.raise_if_stopped()
        if is_new and self._may_lack_calls:
            self._hold_if_unsure(call, dict(data))
        return {} if is_new else {LOGGED: call.seq}

    def _hold_if_unsure(self, call: Call, data: dict[str, Any]) -> None:
        """Until it comes to a write, which would be in its log, an old run may be doing again what it did."""
        if _was_always_durable(data):
            self._may_lack_calls = False
        elif call.is_guess or call.effect == "write":
            seq = self.journal.log("call", call.task.path, data)
            self.held = Exchange(Event(seq, "call", call.task.path, 0, data))
            self._refuse(f"{call} is in doubt")
            self._run.raise_if_stopped()

    def called(self, call: Call) -> None:
        pass

    def _is_logged(self, call: Call) -> bool:
        """Whether the log has the answer that is being asked for."""
        exchange = self._unfinished.get(call.seq)
        return not call.is_live and (exchange is None or self._asks[call.seq] <= len(exchange.chunks))

    def asked(self, call: Call) -> None:
        if call.seq in self._unfinished:
            self._asks[call.seq] += 1
        (self._past() if self._is_logged(call) else self._world).asked(call)

    def _stand_in(self, call: Call) -> Body:
        if call.seq in self._resolved:
            return functools.partial(next, self._values.setdefault(call.seq, self._resolved[call.seq](call)))

        def broken() -> None:
            raise (call.broken or ConnectionError)("the stream was cut off when its run was interrupted")

        return broken

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """What the replayed part opened has nothing behind it, and the agent must not take that for news."""
        try:
            yield
        except isolation.Refused as error:
            gone = f"{error.what} was open when the run was interrupted, and is gone"
            self._refuse(gone if error.what else str(error))
            raise

    def _body(self, call: Call, body: Body) -> Body:
        return self._guarded()(body if call.is_live else self._stand_in(call))

    def perform(self, call: Call, body: Body) -> None:
        if not self._is_logged(call):
            while not (self.is_live or self._run.scheduler.over):
                real.sleep(_LOOK)
            if self.is_live:
                self._world.perform(call, self._body(call, body))

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        if self._is_logged(call):
            return await super().aperform(call, body, loop)

        async def once_live() -> Any:
            while not (self.is_live or self._run.scheduler.over):
                await (trio.sleep if trio.lowlevel.in_trio_task() else asyncio.sleep)(_LOOK)
            self._run.raise_if_stopped()
            with self._guarded():
                return await body() if call.is_live else self._stand_in(call)()

        return await self._world.aperform(call, once_live, loop)

    def perform_at_once(self, call: Call, body: Body) -> bool:
        if self._is_logged(call):
            return super().perform_at_once(call, body)
        return self._is_past_log() and self._world.perform_at_once(call, self._body(call, body))

    def read(self, request: Read) -> Answer:
        if event := self._window.take_read(request.task.path, request.source, request.site):
            if request.kind is Kind.SETTING:
                self._settings[request.source] = event
            self._made_up.reach(event)
            return self._decode(event, "error" if "error" in event.data else "ok")
        # Among reads that are still to come, this one may only be a cold process's.
        may_be_new = self._window.is_spent() or request.kind is Kind.EXACT
        if not (self.is_live or (may_be_new and self._is_past_log())):
            return super().read(request)
        answer = attrs.evolve(request, fetch=self._guarded()(request.fetch)).capture(self._run)
        self._run.raise_if_stopped()
        if scale := _STEADY.get(request.source):
            moved = answer.value + type(answer.value)(self._run.scheduler.timers.shift * scale)
            return answers.returned(self._run, moved, request.source)
        return answer

    def _decode(self, event: Event, status: str) -> Answer:
        answer = super()._decode(event, status)
        whole = None if self._run.scheduler.over else refilled(self._run, event.data, status)
        return attrs.evolve(whole, fields={}) if whole else answer

    def next_admission(self, busy: bool) -> Admission | None:
        if self._wakes or not self._is_past_log():
            admission = None if self._run.scheduler.over else super().next_admission(busy)
            if admission:
                admission.data[LOGGED] = self.journal.last_admission = admission.seq or 0
            return admission
        return self._world.next_admission(busy)

    def _past(self) -> Source:
        return cast(Source, super())

    def _present(self) -> Source:
        return self._world if self.is_live else self._past()

    def is_overdue(self) -> bool:
        return self._present().is_overdue()

    def wants_baton(self) -> bool:
        return self._present().wants_baton()

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        self._present().woken(task, fire)

    def interrupted(self, task: Task, error: BaseException) -> None:
        self._present().interrupted(task, error)

    def signalled(self, number: int) -> None:
        self._present().signalled(number)

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._present().leaking(task, what, fix)

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        self._present().ended(data, error)
