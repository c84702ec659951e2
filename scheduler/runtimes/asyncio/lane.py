"""A run's share of an asyncio loop: its tasks, ready queue and timers, and their waits for admissions."""

import _asyncio
import asyncio
import collections
import contextvars
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import attrs

from redrive.scheduler.baton import has_baton
from redrive.scheduler.core import scheduler_of
from redrive.scheduler.origins import is_users_file, is_users_frame
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task, acting_as, here, name_of
from redrive.scheduler.timers import Timer
from redrive.scheduler.unwinding import raise_stop

Context = contextvars.Context | None
# Marks the callbacks that a body registers, which stay the world's whoever sets them off.
IN_BODY = contextvars.ContextVar("redrive.in_body", default=False)
# Called as the agent when a task comes back from a call.
after_call: list[Callable[[asyncio.Task[Any]], None]] = []
# Each gives the cancellation that a library's scope has in store for a task, if any.
scoped_cancellations: list[Callable[[asyncio.Task[Any]], BaseException | None]] = []


class _InItsPlace(type):
    """The metaclass of our `asyncio.Task` and `Future`, for which the originals' instances pass too."""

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
    """`Task.__init__`. An eager task takes its first step here, and may get as far as a body."""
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
    """What a run knows of one asyncio task of its agent's."""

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
    """A future that accepts a cancellation, but stays pending."""

    def cancel(self, msg: object = None) -> bool:
        return not self.done()


class CallWaiter:
    """An asyncio task's wait for an admission.

    A cancellation that the body did not end with lands at the task's next `await`.
    """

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

    def cancellation(self) -> BaseException | None:
        for find in scoped_cancellations:
            if error := find(self._task):
                return error
        owed_above = self._member.owed_above
        is_cancelled = self._task.cancelling() > (self._cancelling if owed_above is None else owed_above)
        return asyncio.CancelledError() if is_cancelled else None

    def _land(self) -> None:
        task, member = self._task, self._member
        if member.owed_above is not None and task.cancelling() > member.owed_above and task.cancel():
            task.uncancel()
            if member.in_body or member.waiter:
                return
        member.owed_above = None


class Lane:
    """One run's ready queue and timers in a loop, first in, first out. Its handles take it for their loop."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.get_debug, self.call_exception_handler = loop.get_debug, loop.call_exception_handler
        self.driver: Loop | None = None
        self.turns: collections.deque[tuple[asyncio.Handle, Task]] = collections.deque()
        self.members: dict[asyncio.Task[Any], Member] = {}
        # Whether the world has woken a task, perhaps behind callbacks of its own that must run first.
        self.was_woken = False
        self._timers: dict[int, tuple[asyncio.TimerHandle, Timer]] = {}
        # The timers that the user's own code has set. A library's are only housekeeping.
        self._users_timers: weakref.WeakValueDictionary[int, asyncio.Handle] = weakref.WeakValueDictionary()

    def enrol(self, task: Any, creator: Task, coro: Any) -> Member:
        member = task._redrive_member = self.members[task] = Member(creator.spawn(name_of(coro)), self)
        return member

    def retire_if_done(self, task: Any) -> None:
        if task.done() and (member := self.members.pop(task, None)):
            # Not `exception()`, which would silence "never retrieved".
            member.task.exit(asyncio.CancelledError() if task.cancelled() else task._exception)
            if task._log_traceback:
                scheduler_of(member.task).on_failed_task(task)

    def schedule(self, owner: Task, callback: Any, args: Any, context: Context) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)  # type: ignore[arg-type]
        pass_sync_point("wake")
        if has_baton(owner) or owner.scheduler.over:
            self._enqueue(handle, owner)
        else:
            with acting_as(None):
                owner.scheduler.world.woken(owner, lambda: self._enqueue_woken(handle, owner))
        return handle

    def call_admitted(self, owner: Task, callback: Any, context: Context) -> None:
        """Schedules a callback of `owner`'s from within an admission."""
        self._enqueue(asyncio.Handle(callback, (), self, context), owner)  # type: ignore[arg-type]

    def _enqueue_woken(self, handle: asyncio.Handle, owner: Task) -> None:
        self.was_woken = True
        self._enqueue(handle, owner)

    def _enqueue(self, handle: asyncio.Handle, owner: Task) -> None:
        self.turns.append((handle, owner))
        if self.driver:
            self.driver.rouse()

    def call_at(self, owner: Task, when: float, callback: Any, args: Any, context: Context) -> asyncio.Handle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)  # type: ignore[arg-type]

        def fire() -> None:
            self._timers.pop(id(handle), None)
            self._enqueue(handle, owner)

        pass_sync_point("timer")
        if _is_called_by_the_user():
            self._users_timers[id(handle)] = handle
        self._timers[id(handle)] = handle, scheduler_of(owner).timers.add(when, owner, fire)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        pass_sync_point("timer")
        if entry := self._timers.pop(id(handle), None):
            scheduler_of(entry[1].task).timers.cancel(entry[1])

    def callbacks_left(self) -> Iterator[str]:
        """Names the user's callbacks that have yet to run."""
        waiting = (handle for handle, _ in (*self.turns, *self._timers.values()) if not handle.cancelled())
        for handle in waiting:
            callback = handle._callback  # type: ignore[attr-defined]
            while type(callback) is functools.partial:
                callback = callback.func
            # Any other object may answer to every attribute.
            is_named = type(callback) in (FunctionType, MethodType, BuiltinFunctionType)
            owner = type(getattr(callback, "__self__", None) if is_named else None)
            # What only ends a wait has no effect of its own.
            if issubclass(owner, asyncio.Future | asyncio.Event):
                continue
            if id(handle) in self._users_timers or _leads_to_users_code(callback):
                yield (is_named and getattr(callback, "__name__", "")) or type(callback).__name__

    def pass_to_world(self) -> bool:
        """Moves every callback and timer to the loop's own queue. Says whether there were any."""
        had_work = bool(self.turns or self._timers)
        for task in self.members:
            task._redrive_member = None  # type: ignore[attr-defined]
        self.members.clear()
        with acting_as(None):
            while self.turns:
                self.loop.call_soon(_run, self.turns.popleft()[0])
            while self._timers:
                handle, timer = self._timers.popitem()[1]
                scheduler_of(timer.task).timers.cancel(timer)
                self.loop.call_at(handle.when(), _run, handle)
        return had_work


def _leads_to_users_code(callback: Any) -> bool:
    function = callback.__func__ if type(callback) is MethodType else callback
    while type(function) is FunctionType:
        if is_users_file(function.__code__.co_filename):
            return True
        function = vars(function).get("__wrapped__")
    return False


def _is_called_by_the_user() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in ("call_at", "call_later"):
        frame = frame.f_back
    return is_users_frame(frame)


def _run(handle: asyncio.Handle) -> None:
    if not handle.cancelled():
        handle._run()


def stepped_task(callback: Any) -> Any:
    """The task that `callback` would run a step of, if any."""
    task = getattr(callback, "__self__", None)
    return (
        task if isinstance(task, NativeTask) and "cancel" not in getattr(callback, "__name__", "") else None
    )


def route(loop: Any, soon: Callable[..., Any], callback: Any, args: Any, context: Context) -> Any:
    """Schedules a callback that belongs to a run, or gives None. `soon` is the world's `call_soon`."""
    owner = here.task
    if (task := stepped_task(callback)) is None:
        if owner is None or (context is not None and context.get(IN_BODY)):
            return None
        lane = loop.lane_of(owner)
        return lane and lane.schedule(owner, callback, args, context)
    # Whoever schedules a task's first step owns it, however it was made. A wake-up has an argument.
    if not hasattr(task, "_redrive_member"):
        task._redrive_member = None
        if owner and not args and (lane := loop.lane_of(owner)):
            lane.enrol(task, owner, task.get_coro())
    if (member := member_of(task)) is None:
        return None
    if member.in_body:
        return loop.step_body_soon(soon, member.lane, callback, args, context)
    return member.lane.schedule(member.task, callback, args, context)


def next_name(creator: Task) -> str:
    """A task's default name, counted by run: asyncio's own count takes in the world's tasks."""
    return f"Task-{scheduler_of(creator).count_name('asyncio')}"


def new_task(loop: Any, creator: Task, coro: Any, name: str | None, options: Any) -> Any:
    return StableTask(coro, loop=loop, name=next_name(creator) if name is None else name, **options)
