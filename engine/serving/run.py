"""A run in a server: its log is written on other threads, and its client may leave."""

import enum
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import trio

from redrive.engine import recorder
from redrive.engine.run import unlogged_work
from redrive.engine.run.active_run import ActiveRun, Write
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.source import Action, Admission
from redrive.engine.serving.notifier import Notifier
from redrive.engine.serving.preamble import Preamble
from redrive.engine.sources.live import Live
from redrive.scheduler.policies.first_come import FirstCome
from redrive.scheduler.runtimes.asyncio.host import AsyncioGuest
from redrive.scheduler.runtimes.asyncio.lane import IN_BODY
from redrive.scheduler.runtimes.loop import Loop, Root
from redrive.scheduler.runtimes.trio.host import TrioGuest
from redrive.scheduler.task import Task, here
from redrive.store.writing.background import BackgroundWriter

T = TypeVar("T")


class _Client(enum.Enum):
    """How far a run is with its client's leaving."""

    THERE = enum.auto()
    # From here until GONE no write begins, or one after another could put off the news for ever.
    LEAVING = enum.auto()
    ADMITTED = enum.auto()
    # The agent has been told, and has yet to pass that on to its calls.
    TOLD = enum.auto()
    GONE = enum.auto()


class Served(Live):
    """The source of a served run: the world, where a write waits for the disk and the client may leave."""

    _run: "ServedRun"

    def __init__(self) -> None:
        super().__init__()
        self._client = _Client.THERE
        self._when_gone: Callable[[], None] = lambda: None
        self._unbegun: set[Call] = set()
        self._notifier = Notifier()

    def disconnect(self, when_gone: Callable[[], None]) -> None:
        """From any thread. The agent is told once no write is under way, so that none is left in doubt."""
        if self._client is _Client.THERE:
            self._when_gone, self._client = when_gone, _Client.LEAVING
            self._run.scheduler.poke()

    def perform(self, call: Call, body: Body, at_once: bool) -> Action | None:
        work = super().perform(call, self._secured(call, body), at_once)
        if at_once and call.effect == "write":
            self._run.journal.commit()
        return work

    def _secured(self, call: Call, body: Body) -> Body:
        """A body that is not async holds up the loop, recorded or not, and so does its commit."""

        def secured() -> Any:
            self._run.journal.commit()
            self._run.refuse_if_unlogged(call)
            return body()

        return secured if call.effect == "write" else body

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        if call.effect != "write":
            return await super().aperform(call, body, loop)

        async def in_its_turn() -> Any:
            self._run.refuse_if_unlogged(call)
            self._unbegun.add(call)
            try:
                await self._notifier.until(lambda: self._client in (_Client.THERE, _Client.GONE))
            finally:
                self._unbegun.remove(call)
            return await body()

        self.pending.add(call)
        # Unrecorded, no other task of the agent would run before the body, or after one that never waits.
        with loop.standing_still():
            await self._run.on_disk()
        if is_answered := await super().aperform(call, in_its_turn, loop):
            with loop.standing_still():
                await self._run.on_disk()
        return is_answered

    def next_admission(self, busy: bool) -> Admission | None:
        if self._client is _Client.TOLD and not busy:
            self._be_gone()
        elif self._client is _Client.LEAVING and not self._is_writing():
            self._client, main = _Client.ADMITTED, self._run.scheduler.main
            return Admission("wake", main.task, {"cancel": True}, lambda: main.handle(self._tell))
        return super().next_admission(busy)

    def _is_writing(self) -> bool:
        return any(call.effect == "write" and call not in self._unbegun for call in list(self.pending))

    def _tell(self) -> None:
        self._client = _Client.TOLD
        self._run.scheduler.on_disconnect()

    def _be_gone(self) -> None:
        self._client = _Client.GONE
        self._notifier.notify()
        self._when_gone()

    def is_overdue(self) -> bool:
        """On a busy loop everything is late, and that is no sign of a busy agent."""
        return self._run.scheduler.spins > 0 and (self._client is _Client.LEAVING or super().is_overdue())

    def _stuck(self, now: float) -> None:
        """Reports no deadlock, since the agent may well be waiting for its host."""

    def ended(self, data: Any, error: BaseException | None) -> None:
        super().ended(data, error)
        self._be_gone()


class ServedRun(ActiveRun):
    """A run that never blocks its loop for the disk. It may be a guest on its caller's loop."""

    source: Served

    def __init__(
        self,
        known: Preamble,
        entry: Mapping[str, Any],
        arguments: Any,
        handles: Mapping[str, Any],
        options: recorder.Options,
    ) -> None:
        """The run takes `known.secrets` over."""
        super().__init__(Served(), FirstCome(), known.secrets, refuse_writes=options.refuse_writes)
        self._held: Callable[[], None] | None = None
        self._is_released = False
        recorder.prepare(self, entry, handles, options)
        self.sources.go_on_from(self.sources.folder, known.modules)
        start = known.start | recorder.particulars(self, entry, arguments, options)
        startups = [id for id, *_ in start.get("startups", ())]
        self.writer = BackgroundWriter(options.store, options.id, self.journal.fail, startups)
        self.id, self.scheduler.shares_process = self.writer.id, True
        self.journal.open(self.writer, start, wait=False)
        self.has_begun()

    def visit(self, root: Root) -> None:
        """Starts the agent on the calling thread's loop, and comes back at once."""
        host, main = (here.task, here.thread), self.scheduler.main
        here.task, main.is_guest = None, True
        unlogged_work.BEGUN_BY.set(self.remains)
        IN_BODY.set(False)
        try:
            self.scheduler.begin()
            main.loop = guest = TrioGuest() if trio.lowlevel.in_trio_task() else AsyncioGuest()
            guest.launch(root)
        finally:
            (here.task, here.thread), main.is_away = host, True

    def within(self, part: Callable[[], T]) -> T:
        """Does one part of an agent that is no coroutine, on this thread, which may be another each time.

        Between two parts the agent keeps the baton, unless its other threads wait for that too long.
        """
        host, main = (here.task, here.thread), self.scheduler.main
        here.task, main.is_away, token = None, False, unlogged_work.BEGUN_BY.set(self.remains)
        try:
            main.move_here() if main.ident else self.scheduler.begin()
            return part()
        finally:
            (here.task, here.thread), main.is_away = host, True
            unlogged_work.BEGUN_BY.reset(token)

    def end(self, ending: Answer, when_closed: Callable[[], None]) -> None:
        """Like `finish`, but never fails. `when_closed` is called on another thread."""
        try:
            self.finish(ending)
        except Exception as error:
            # Nothing is left to raise it to, and the client must not wait for ever.
            self.journal.fail(f"its end cannot be logged: {error!r}")
            self.scheduler.end()
        self.writer.commit_soon(when_closed)

    async def on_disk(self) -> None:
        notifier, done = Notifier(), list[None]()

        def tell() -> None:
            done.append(None)
            notifier.notify()

        self.writer.commit_soon(tell)
        await notifier.surely_until(lambda: done)

    def secure_write(self, call: Write) -> None:
        """The source waits for the disk, except for a call inside a body, which a replay does not need."""
        if call.inner:
            self.writer.commit_soon()
            self.refuse_if_unlogged(call)

    def log_answer(self, kind: str, task: Task, data: dict[str, Any], *, durable: bool) -> int:
        seq = super().log_answer(kind, task, data, durable=False)
        if durable and "inner" in data:
            self.writer.commit_soon()
        return seq

    def admit(self, busy: bool) -> bool:
        if self._held is None:
            return super().admit(busy)
        if not self._is_released:
            return False
        fire, self._held = self._held, None
        fire()
        return True

    def deliver(self, admission: Admission, busy: bool) -> None:
        """A write's result waits for the disk, and nothing else is admitted meanwhile."""
        if admission.durable and not busy:
            self._held, self._is_released = admission.fire, False
            self.writer.commit_soon(self._release)
            return
        if admission.durable:
            # The log says that it came before the agent's next step.
            self.journal.commit()
        admission.fire()

    def _release(self) -> None:
        self._is_released = True
        self.scheduler.poke()
