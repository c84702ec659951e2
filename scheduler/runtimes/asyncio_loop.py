"""Runs an asyncio loop under the baton, for as long as the agent is in its `run_forever`."""

import asyncio
import functools
import signal
from collections.abc import Callable, Iterator
from typing import Any

from redrive.scheduler import real
from redrive.scheduler.runtimes.asyncio_tasks import IN_BODY, CallWaiter, NativeTask, member_of
from redrive.scheduler.runtimes.loop import Frames, Loop, awaited_frames
from redrive.scheduler.task import Task, here

# The agent's steps between two looks at the world's sockets.
_POLL = 32
_UNWINDING_STEPS = 1000
on_sigint: Callable[..., None] = asyncio.Runner._on_sigint  # type: ignore[attr-defined]


class AsyncioLoop(Loop):
    def __init__(self, loop: Any) -> None:
        super().__init__()
        self._loop = loop
        self._polled = self._unwound = 0

    def run_round(self) -> None:
        """Like the stock round, runs what is ready now and leaves what that schedules."""
        loop, turns = self._loop, self._loop.turns
        if loop._stopping and not turns and not self.is_resting():
            self._serve_world(0)
            return
        while not self._may_step():
            if loop.driver is not self:
                return
            if loop._stopping and self.is_resting() and not self.has_mail():
                # Only the world can have stopped a loop that rests.
                loop._stopping = False
                self.send(self.home, loop.stop)
            if loop._stopping and not turns and not self.is_resting():
                return
            self._serve_world(0 if self.has_turn() else self.longest_sleep())
        for number in range(len(turns)):
            while number and not self._may_step():
                if loop.driver is not self or not turns:
                    return
                self._serve_world(0 if self.has_turn() else self.longest_sleep())
            if loop.was_woken:
                loop.was_woken = False
                self._serve_world(0)
            self._step(*turns.popleft())
        if loop._ready or self.steps - self._polled >= _POLL:
            self._serve_world(0)

    def _may_step(self) -> bool:
        may = self.may_step(lambda: bool(self._loop.turns))
        if error := self.scheduler.stopped_by:
            self._unwind(error)
            return bool(self._loop.turns)
        if self.scheduler.over:
            self.pass_to_world()
            return False
        return may

    def _step(self, handle: Any, owner: Task) -> None:
        if handle._cancelled:
            return
        self.steps += 1
        task: Any = getattr(handle._callback, "__self__", None)
        here.task = owner
        try:
            handle._run()
        finally:
            here.task = None
            if (
                isinstance(task, NativeTask)
                and task.done()
                and (member := self._loop.members.pop(task, None))
            ):
                # Not `exception()`, which would silence "never retrieved".
                member.task.exit(asyncio.CancelledError() if task.cancelled() else task._exception)

    def _serve_world(self, seconds: float) -> None:
        loop, self._polled = self._loop, self.steps
        limit = loop.call_at(real.monotonic() + seconds, int) if seconds else loop.call_soon(int)
        try:
            loop.serve_world()
        except (KeyboardInterrupt, SystemExit) as error:
            if not self.is_resting() or self.scheduler.over:
                raise
            self.scheduler.world.interrupted(self.home, error)
        finally:
            limit.cancel()

    def _unwind(self, error: BaseException) -> None:
        loop = self._loop
        if self._unwound and loop.turns and self.steps % _UNWINDING_STEPS:
            return
        self._unwound += 1
        here.task = self.home
        for task, member in list(loop.members.items()):
            if member.waiter:
                member.waiter.release()
            else:
                task.cancel()
        here.task = None
        if not (loop.turns or loop._ready or loop._stopping) or self._unwound > _UNWINDING_STEPS:
            raise error

    def waiter(self, reason: object) -> CallWaiter:
        task = asyncio.current_task()
        member = self._loop.enrol(task)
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
            on_sigint(runner, signal.SIGINT, None, **handler.keywords)  # type: ignore[union-attr]

        self.post(self.home, deliver)

    def pass_to_world(self) -> None:
        here.thread = self._loop.driver = None
        self._loop.pass_to_world()

    def coroutines(self) -> Iterator[tuple[Task, Any]]:
        return ((member.task, task.get_coro()) for task, member in list(self._loop.members.items()))

    def waits(self) -> Iterator[tuple[Task, str, Frames]]:
        running = self.thread.waiter and self.thread.waiter.task
        for task, member in list(self._loop.members.items()):
            if member.task is not running and task._fut_waiter is not None:
                frames = awaited_frames(task.get_coro())
                yield member.task, str(member.waiter.reason) if member.waiter else _primitive(frames), frames


def _primitive(frames: Frames) -> str:
    for frame, _ in frames:
        if frame.f_globals.get("__name__", "").startswith("asyncio."):
            return f"asyncio's {frame.f_code.co_qualname}"
    return "a task or a future"
