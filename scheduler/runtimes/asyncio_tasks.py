"""The agent's asyncio tasks, and how one waits for an admission."""

import _asyncio
import asyncio
import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop

if TYPE_CHECKING:
    from redrive.scheduler.runtimes.asyncio_lane import Lane

# Marks the callbacks that a body registers, which stay the world's whoever sets them off.
IN_BODY = contextvars.ContextVar("redrive.in_body", default=False)
# Called as the agent when a task comes back from a call.
after_call: list[Callable[[asyncio.Task[Any]], None]] = []
# Each gives the cancellation that a library's scope has in store for a task, if any.
scoped_cancellations: list[Callable[[asyncio.Task[Any]], BaseException | None]] = []


class _InItsPlace(type):
    """For a class that takes its base's public name, and so must take that one's instances for its own."""

    def __instancecheck__(cls, instance: object) -> bool:
        first, second = cls._judges()
        return type.__instancecheck__(first, instance) or type.__instancecheck__(second, instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return any(type.__subclasscheck__(each, subclass) for each in cls._judges())

    def _judges(cls) -> tuple[type, type]:
        """nest_asyncio has asyncio make its tasks and futures of other classes."""
        if cls is StableTask:
            return NativeTask, asyncio.tasks.Task
        return (_asyncio.Future, asyncio.futures.Future) if cls is StableFuture else (cls, cls)


def _start(task: Any, /, coro: Any, **options: Any) -> None:
    """An eager task takes its first step here, and may get as far as a body."""
    creator = here.task
    lane_of = getattr(options.get("loop"), "lane_of", None) if options.get("eager_start") else None
    lane = creator and lane_of and asyncio.iscoroutine(coro) and lane_of(creator)
    with acting_as(lane.enrol(task, creator, coro).task if lane else creator):
        NativeTask.__init__(task, coro, **options)
    if lane:
        lane.retire_if_done(task)


NativeTask: Any = _asyncio.Task
StableTask: Any = _InItsPlace("Task", (NativeTask,), {"__module__": "asyncio", "__init__": _start})
StableFuture: Any = _InItsPlace("Future", (_asyncio.Future,), {"__module__": "asyncio"})


@attrs.define(eq=False)
class Member:
    task: Task
    lane: "Lane"
    in_body: bool = False
    waiter: "CallWaiter | None" = None
    # `cancelling()` as it was before a cancellation that the task has not been told of.
    owed_above: int | None = None
    # Cancellations that the world made for the agent, to be taken back when the body ends.
    borrowed: int = 0


def member_of(task: object) -> Member | None:
    member: Member | None = getattr(task, "_redrive_member", None)
    return (
        member
        if member and not (member.task.scheduler.over and not member.task.scheduler.stopped_by)
        else None
    )


class _Uncancellable(_asyncio.Future[None]):
    def cancel(self, msg: object = None) -> bool:
        return not self.done()


class CallWaiter:
    """A cancellation that the body did not end with lands at the task's next `await`."""

    def __init__(self, loop: Loop, task: asyncio.Task[Any], member: Member, reason: object) -> None:
        self.reason = reason
        self._loop, self._task, self._member = loop, task, member
        self._future: _Uncancellable | None = None
        self._is_released = False
        self._cancelling = task.cancelling()
        self._cancelled = False

    def fire(self, error: BaseException | None) -> None:
        self._cancelled = error is not None and self._loop.is_cancellation(error)
        self._loop.post(self._member.task, self.release)

    def release(self) -> None:
        self._is_released = True
        if self._future and not self._future.done():
            self._future.set_result(None)

    async def wait(self) -> None:
        member = self._member
        member.waiter = self
        is_skipped = not self._task._must_cancel and self._loop.skips_to(self.release)  # type: ignore[attr-defined]
        while not (is_skipped or self._is_released):
            self._future = _Uncancellable(loop=self._task.get_loop())
            try:
                await self._future
            except asyncio.CancelledError:
                # It came between the answer and this task's turn. `cancelling()` remembers it.
                continue
        member.waiter = None
        if error := self._loop.scheduler.stopped_by:
            raise_stop(error)
        if member.owed_above is None:
            member.owed_above = self._cancelling
        if self._cancelled or self._task.cancelling() <= member.owed_above:
            member.owed_above = None
        else:
            self._task.get_loop().call_soon(self._land)
        for hook in after_call:
            hook(self._task)

    def _land(self) -> None:
        task, member = self._task, self._member
        if member.owed_above is not None and task.cancelling() > member.owed_above and task.cancel():
            task.uncancel()
            if member.in_body or member.waiter:
                return
        member.owed_above = None
