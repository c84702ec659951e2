"""Drivers, which step the agent's asyncio tasks under the baton."""

import abc
import asyncio
import contextlib
import functools
import gc
import signal
from collections.abc import Iterator
from typing import Any

from redrive.scheduler import real
from redrive.scheduler.runtimes.asyncio.lane import IN_BODY, CallWaiter, Lane, NativeTask, member_of
from redrive.scheduler.runtimes.loop import Frames, Loop, awaited_frames
from redrive.scheduler.task import Task, here

_UNWINDING_STEPS = 1000
# The agent's steps between two looks at the world's sockets.
_POLL = 32


class AsyncioDriver(Loop):
    """Runs a lane's callbacks in order, with rounds of the world's queue in between."""

    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self._lane, self.loop = lane, lane.loop
        self._unwound = self._polled = self.holds = 0

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        """Keeps the agent's callbacks out of the loop's rounds during the block."""
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1

    def _has_work(self) -> bool:
        return bool(self._lane.turns)

    def callbacks_left(self) -> Iterator[str]:
        return self._lane.callbacks_left()

    def _may_step(self) -> bool:
        may = self.may_step()
        if error := self.scheduler.stopped_by:
            self._unwind(error)
            return self._has_work()
        if self.scheduler.over:
            self.pass_to_world()
            return False
        return may

    def run_round(self) -> None:
        """Like the stock round, runs what is ready now and leaves what that schedules."""
        loop, lane, turns = self.loop, self._lane, self._lane.turns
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
            if not turns:
                # A step has run the loop itself.
                break
            while number and not self._may_step():
                if lane.driver is not self or not turns:
                    return
                self._serve_world(may_sleep=True)
            if lane.was_woken:
                lane.was_woken = False
                self._serve_world()
            self._step()
        while self.is_reentrant and self.stands_still():
            self._serve_world(may_sleep=True)
        if loop._ready or self.steps - self._polled >= _POLL:
            self._serve_world()

    @abc.abstractmethod
    def _serve_world(self, *, may_sleep: bool = False) -> None:
        """Runs one round of the loop's own queue."""

    def _step(self) -> None:
        handle: Any
        handle, owner = self._lane.turns.popleft()
        if handle.cancelled():
            return
        self.steps += 1
        task = getattr(handle._callback, "__self__", None)
        here.task = owner
        try:
            handle._run()
        finally:
            here.task = None
            if isinstance(task, NativeTask):
                self._lane.retire_if_done(task)

    def _unwind(self, error: BaseException) -> None:
        lane = self._lane
        if self._unwound and lane.turns and self.steps % _UNWINDING_STEPS:
            return
        self._unwound += 1
        here.task = self.home
        for task, member in list(lane.members.items()):
            if member.waiter:
                member.waiter.release()
            else:
                task.cancel()
        here.task = None
        if self._unwound > _UNWINDING_STEPS or not (lane.turns or self._world_has_work()):
            raise error

    def _world_has_work(self) -> bool:
        return True

    def waiter(self, reason: object) -> CallWaiter:
        task = asyncio.current_task()
        member = member_of(task)
        if member is None and task and here.task and not hasattr(task, "_redrive_member"):
            # It is taking an eager first step, and is of a class that the agent brought.
            member = self._lane.enrol(task, here.task, task.get_coro())
        assert task and member
        return CallWaiter(self, task, member, reason)

    def own_current(self, task: Task | None) -> None:
        current = asyncio.current_task()
        member = member_of(current)
        IN_BODY.set(task is None)
        here.task = task if member else None
        if current and member:
            member.in_body = task is None
            for _ in range(member.borrowed):
                current.uncancel()
            member.borrowed = 0

    def is_cancellation(self, error: BaseException) -> bool:
        return isinstance(error, asyncio.CancelledError)

    def held_for_callbacks(self) -> set[int]:
        # A host's loop may be uvloop, whose queue cannot be seen.
        ready = tuple(getattr(self.loop, "_ready", ()))
        futures = [arg for handle in ready for arg in handle._args or () if asyncio.isfuture(arg)]
        # Asking a future for its outcome would count as retrieving its exception.
        return set(map(id, gc.get_referents(*futures)))

    def coroutines(self) -> Iterator[tuple[Task, Any]]:
        return ((member.task, task.get_coro()) for task, member in list(self._lane.members.items()))

    def waits(self) -> Iterator[tuple[Task, str, Frames]]:
        running = self.thread.waiter and self.thread.waiter.task
        for task, member in list(self._lane.members.items()):
            if member.task is not running and task._fut_waiter is not None:  # type: ignore[attr-defined]
                frames = awaited_frames(task.get_coro())
                yield member.task, str(member.waiter.reason) if member.waiter else _primitive(frames), frames


def _primitive(frames: Frames) -> str:
    for frame, _ in frames:
        if frame.f_globals.get("__name__", "").startswith("asyncio."):
            return f"asyncio's {frame.f_code.co_qualname}"
    return "a task or a future"


class AsyncioLoop(AsyncioDriver):
    """The driver of a loop that the agent runs itself, for as long as it is in `run_forever`."""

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
