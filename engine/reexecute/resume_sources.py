"""The two sources of a resumed run, which a `Handover` joins: its whole log, and then the world."""

import asyncio
import collections
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import attrs
import trio

from redrive.engine.events.call_index import Exchange
from redrive.engine.logs.recording import Recording
from redrive.engine.reexecute.live_bodies import UnknownSecrets
from redrive.engine.reexecute.plan import Values
from redrive.engine.run import isolation
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.journal import Journal
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.source import Action, Admission, Route
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.live import Live
from redrive.engine.sources.replay.source import Replay
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.scheduler import real
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.events import CallEvent, Event, MarkType
from redrive.store.writing.writer import LogWriter

# The field by which a source tells the journal that it took an event from the log.
_LOGGED = "logged"
# The clocks that stood still while the run did, and their units in a second.
_STEADY = {"deadline": 1, "time.monotonic": 1, "time.perf_counter": 1}
_STEADY |= {"time.monotonic_ns": 10**9, "time.perf_counter_ns": 10**9}
# Seconds between polls, while a body waits for the log to end.
_LOOK = 0.002


class ResumedWorld(Live):
    """The world, for a run whose beginning was replayed. It ends the run rather than make a doubtful call."""

    def __init__(self, recording: Recording, secrets: Secrets, *, may_lack_calls: bool) -> None:
        """`may_lack_calls` is for an old run, which logged some calls only after it had made them."""
        super().__init__()
        self.refusal: RedriveError | None = None
        # The call that was logged and not made, since an old run may have made it unlogged.
        self.held: Exchange | None = None
        self.unknown_secrets = UnknownSecrets(secrets)
        self._id, self._may_lack_calls = recording.id, may_lack_calls

    def refuse(self, why: str) -> None:
        """Stops the run and leaves its log as it is, to be resumed another time."""
        self.refusal = self.refusal or RedriveError(f"Run {self._id} cannot go on: {why}.")
        self._run.journal.close()
        self._run.scheduler.stop(Stopped())

    def make_live(self, call: Call, data: Mapping[str, Any]) -> None:
        call.is_live = True
        if why := self.unknown_secrets.objection(call, data):
            self.refuse(why)
            self._run.raise_if_stopped()

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        if not call.inner:
            self._run.raise_if_stopped()
            self.make_live(call, data)
            if self._may_lack_calls:
                self._hold_if_unsure(call, dict(data))
        return super().route(call, data)

    def _hold_if_unsure(self, call: Call, data: dict[str, Any]) -> None:
        """Holds back a call that an old run may have made without logging it.

        That is possible until the agent comes to a write, which would be in its log.
        """
        if was_logged_first_by_old_runs(call):
            self._may_lack_calls = False
        elif call.is_guess or call.effect == "write":
            seq = self._run.journal.log("call", call.task.path, data)
            self.held = Exchange(CallEvent(seq, "call", call.task.path, 0, data))
            self.refuse(f"{call} is in doubt")
            self._run.raise_if_stopped()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """What the replayed part opened has nothing behind it, and the agent must not take that for news."""
        try:
            yield
        except isolation.Refused as error:
            gone = f"{error.what} was open when the run was interrupted, and is gone"
            self.refuse(gone if error.what else str(error))
            raise

    def perform(self, call: Call, body: Body, at_once: bool) -> Action | None:
        return super().perform(call, self._guarded()(body), at_once)

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        async def guarded() -> Any:
            with self._guarded():
                return await body()

        return await super().aperform(call, guarded, loop)

    def read(self, request: Read) -> Answer:
        answer = super().read(attrs.evolve(request, fetch=self._guarded()(request.fetch)))
        self._run.raise_if_stopped()
        if scale := _STEADY.get(request.source):
            moved = answer.value + type(answer.value)(self._run.scheduler.timers.shift * scale)
            return self._run.encoder.returned(moved, request.source)
        return answer


def was_logged_first_by_old_runs(call: Call | CallEvent) -> bool:
    """Whether even old runs logged such a call before making it.

    They did so only for writes, and took most model calls for reads.
    """
    return call.effect == "write" and call.type != "model"


class ResumedLog(Replay):
    """A replay that goes live, and hands over to `world`, once the agent has done all that the log has."""

    _allows_fast_path = False
    _has_keys = True
    repairs: list[Action]

    def __init__(
        self,
        recording: Recording,
        verdict_builder: VerdictBuilder,
        secrets: Secrets,
        world: ResumedWorld,
        unfinished: Mapping[int, Exchange],
        resolved: Mapping[int, Values],
    ) -> None:
        """Of the `unfinished` calls, those that are not `resolved` run again."""
        super().__init__(recording, verdict_builder)
        self.repairs = []
        self.journal = ResumeJournal(secrets, self.is_past_log)
        self._world, self._unfinished, self._resolved = world, unfinished, resolved
        self._has_gone_live = False

    @property
    def has_handed_over(self) -> bool:
        return self._has_gone_live and not self._world.refusal

    def hands_over(self, wanted: Call | Read | None) -> bool:
        if isinstance(wanted, Read):
            if self._window.has_read(wanted.task.path, wanted.source, wanted.site):
                return False
            if not (self._window.is_spent() or wanted.kind is Kind.EXACT):
                # Among reads that are still to come, this one may only be a cold process's.
                return self.has_handed_over
        elif wanted is None and self._wakes:
            return False
        return self.is_past_log()

    def is_past_log(self) -> bool:
        """Whether the agent has used up the log, so that what it wants now is new. If so, goes live.

        Every logged call must have been made again by then, so that none is taken for a new one.
        """
        window = self._window
        is_left = not window.is_cut or window.admissions or window.first_unmade_call()
        if not (self._has_gone_live or is_left or window.first_unasked_answer() or self._run.scheduler.over):
            self._go_live()
        return self.has_handed_over

    def _go_live(self) -> None:
        run = self._run
        self._verdict_builder.settle()
        if self._verdict_builder.divergence:
            return run.scheduler.stop(self._verdict_builder.divergence)
        try:
            with isolation.sealed_thread(False), acting_as(None):
                for repair in self.repairs:
                    repair()
        except OSError as error:
            return self._world.refuse(str(error))
        self._has_gone_live = True
        self.repairs.clear()
        self._made_up.reach(self._recording.log.last)
        shift = run.scheduler.timers.shift = self._made_up.monotonic() - real.monotonic()
        in_doubt = [seq for seq, each in self._unfinished.items() if each.status == "in_doubt"]
        resolved = {str(seq): "value" if seq in self._resolved else "retry" for seq in in_doubt}
        self.journal.mark_resume({"epoch": self.journal.epoch - shift, "resolved": resolved})
        self._transcript.echo(lambda mark: True)

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        if call.inner:
            return Route(self)
        self._run.raise_if_stopped()
        route = super().route(call, data)._replace(fields={_LOGGED: call.seq})
        if not (exchange := self._unfinished.get(call.seq)):
            return route
        values = self._resolved.get(call.seq)
        if not (exchange.chunks or values):
            self._world.make_live(call, data)
        return route._replace(performer=_UnfinishedCall(self, self._world, len(exchange.chunks), values))

    def next_admission(self, busy: bool) -> Admission | None:
        admission = None if self._run.scheduler.over else super().next_admission(busy)
        if admission:
            admission.data[_LOGGED] = self.journal.last_admission = admission.seq or 0
        return admission


@attrs.define
class _UnfinishedCall:
    """Performs a call that has no result in the log. Its chunks are replayed, and the rest waits to go live.

    A live call then runs its body. Another gets the user's `values`, or else the error of a broken stream.
    """

    log: ResumedLog
    world: ResumedWorld
    chunks_left: int
    values: Values | None
    _given: Iterator[Any] | None = None

    def _takes_chunk(self) -> bool:
        self.chunks_left -= 1
        return self.chunks_left >= 0

    def _must_wait(self, call: Call) -> bool:
        return not (self.log.has_handed_over or call.run.scheduler.over)

    def _stand_in(self, call: Call) -> Any:
        if self.values is None:
            raise (call.broken or ConnectionError)("the stream was cut off when its run was interrupted")
        self._given = self._given or self.values(call)
        return next(self._given)

    def perform(self, call: Call, body: Body, at_once: bool) -> Action | None:
        if self._takes_chunk():
            self.log.perform(call, body, at_once)
            return None
        body = body if call.is_live else functools.partial(self._stand_in, call)
        work = self.world.perform(call, body, at_once and self.log.is_past_log())

        def once_live() -> None:
            while self._must_wait(call):
                real.sleep(_LOOK)
            if work and self.log.has_handed_over:
                work()

        return once_live

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        if self._takes_chunk():
            return await self.log.aperform(call, body, loop)

        async def once_live() -> Any:
            while self._must_wait(call):
                await (trio.sleep if trio.lowlevel.in_trio_task() else asyncio.sleep)(_LOOK)
            call.run.raise_if_stopped()
            return await body() if call.is_live else self._stand_in(call)

        return await self.world.aperform(call, once_live, loop)


class ResumeJournal(Journal):
    """The journal of a resumed run. It appends to the run's own log, and skips what that has already."""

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
            if event.kind in ("spawn", "exit", "choice", "mark") and event.call is None:
                self._logged[_likeness(event.kind, event.task, event.data)].append(event.seq)

    def mark_resume(self, fields: dict[str, Any]) -> None:
        super().log("mark", "main", {"type": MarkType.RESUME, **fields})
        self.commit()

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        if _LOGGED in data:
            return int(data[_LOGGED])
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
