"""Runs an asyncio loop under the baton, for as long as the agent is in its `run_forever`."""

import asyncio
import functools
import signal

from redrive.scheduler import real
from redrive.scheduler.runtimes.asyncio_driver import AsyncioDriver
from redrive.scheduler.task import here


class AsyncioLoop(AsyncioDriver):
    def _serve_world(self, *, may_sleep: bool = False) -> None:
        loop, self._polled = self.loop, self.steps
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
        return bool(self.loop._ready or self.loop._stopping)

    def nudge(self) -> None:
        self.loop._write_to_self()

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
