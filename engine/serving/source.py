"""The real world, as a run in a server hears it: its disk is waited for, and its client may leave."""

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive.engine.calls import AsyncBody, Body, Call
from redrive.engine.serving.bell import Bell
from redrive.engine.sources.live import Live
from redrive.engine.sources.source import Admission
from redrive.scheduler.runtimes.loop import Loop

if TYPE_CHECKING:
    from redrive.engine.serving.run import ServedRun


class _Client(enum.Enum):
    THERE = enum.auto()
    # From here until GONE no write begins, or one after another could put off the news for ever.
    LEAVING = enum.auto()
    ADMITTED = enum.auto()
    # The agent has been told, and has yet to pass that on to its calls.
    TOLD = enum.auto()
    GONE = enum.auto()


class Served(Live):
    _run: "ServedRun"

    def __init__(self) -> None:
        super().__init__()
        self._client = _Client.THERE
        self._when_gone: Callable[[], None] = lambda: None
        self._unbegun: set[Call] = set()
        self._bell = Bell()

    def disconnect(self, when_gone: Callable[[], None]) -> None:
        """From any thread. The agent is told once no write is under way, so that none is left in doubt."""
        if self._client is _Client.THERE:
            self._when_gone, self._client = when_gone, _Client.LEAVING
            self._run.scheduler.poke()

    def perform(self, call: Call, body: Body) -> None:
        super().perform(call, self._secured(call, body))

    def perform_at_once(self, call: Call, body: Body) -> bool:
        super().perform_at_once(call, self._secured(call, body))
        if call.effect == "write":
            self._run.journal.commit()
        return True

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
                await self._bell.until(lambda: self._client in (_Client.THERE, _Client.GONE))
            finally:
                self._unbegun.remove(call)
            return await body()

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
        return any(call.effect == "write" and call not in self._unbegun for call in list(self._pending))

    def _tell(self) -> None:
        self._client = _Client.TOLD
        self._run.scheduler.on_disconnect()

    def _be_gone(self) -> None:
        self._client = _Client.GONE
        self._bell.ring()
        self._when_gone()

    def is_overdue(self) -> bool:
        """On a busy loop everything is late, and that is no sign of a busy agent."""
        return self._run.scheduler.spins > 0 and (self._client is _Client.LEAVING or super().is_overdue())

    def _stuck(self, now: float) -> None:
        """It may well be waiting for its host."""

    def ended(self, data: Any, error: BaseException | None) -> None:
        super().ended(data, error)
        self._be_gone()
