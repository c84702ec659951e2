"""Runs an asyncio loop under the baton, for as long as the agent is in its `run_forever`."""

import asyncio
import functools
import signal

from redrive.scheduler import real
from redrive.scheduler.runtimes.asyncio_driver import AsyncioDriver
from redrive.scheduler.task import here

# The agent's steps between two looks at the world's sockets.
_POLL = 32


class AsyncioLoop(AsyncioDriver):
    _polled = 0

    def run_round(self) -> None:
        """Like the stock round, runs what is ready now and leaves what that schedules."""
        loop, lane, turns = self._loop, self._lane, self._lane.turns
        if loop._stopping and not turns and not self.is_resting():
            self._serve_world()
            return
        while not self._may_step():
            if lane.driver is not self:
                return
            if loop._stopping and self.is_resting() and not self.has_mail():
                # Only the world can have stopped a loop that rests.
                loop._stopping = False
                self.send(self.home, loop.stop)
            if loop._stopping and not turns and not self.is_resting():
                return
            self._serve_world(may_sleep=True)
        for number in range(len(turns)):
            while number and not self._may_step():
                if lane.driver is not self or not turns:
                    return
                self._serve_world(may_sleep=True)
            if lane.was_woken:
                lane.was_woken = False
                self._serve_world()
            self._step()
        if loop._ready or self.steps - self._polled >= _POLL:
            self._serve_world()

    def _serve_world(self, *, may_sleep: bool = False) -> None:
        loop, self._polled = self._loop, self.steps
        # The stock round sleeps until it has something to do.
        limit = None
        if not loop._ready:
            seconds = self.longest_sleep() if may_sleep and not self.has_turn() else 0
            limit = loop.call_at(real.monotonic() + seconds, int) if seconds else loop.call_soon(int)
        try:
            loop.serve_world()
        except (KeyboardInterrupt, SystemExit) as error:
            if not self.is_resting() or self.scheduler.over:
                raise
            self.scheduler.world.interrupted(self.home, error)
        finally:
            if limit:
                limit.cancel()

    def _world_has_work(self) -> bool:
        return bool(self._loop._ready or self._loop._stopping)

    def nudge(self) -> None:
        self._loop._write_to_self()

    def interrupt(self, error: BaseException) -> None:
        def deliver() -> None:
            handler = signal.getsignal(signal.SIGINT)
            runner = (
                getattr(handler.func, "__self__", None) if isinstance(handler, functools.partial) else None
            )
            if not (isinstance(error, KeyboardInterrupt) and isinstance(runner, asyncio.Runner)):
                raise error
            stock = type(runner)._on_sigint.__wrapped__  # type: ignore[attr-defined]
            stock(runner, signal.SIGINT, None, **handler.keywords)  # type: ignore[union-attr]

        self.post(self.home, deliver)

    def pass_to_world(self) -> None:
        here.thread = self._lane.driver = None
        self._lane.pass_to_world()
