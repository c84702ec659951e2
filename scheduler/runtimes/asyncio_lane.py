"""One run's share of an asyncio loop: its tasks, its ready queue and its timers."""

import asyncio
import collections
import contextvars
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from redrive.scheduler.baton import has_baton
from redrive.scheduler.overstays import pass_door
from redrive.scheduler.runtimes.asyncio_tasks import IN_BODY, Member, NativeTask, StableTask, member_of
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import Task, acting_as, here, name_of
from redrive.scheduler.timers import Timer

if TYPE_CHECKING:
    from redrive.scheduler.runtimes.asyncio_driver import AsyncioDriver

Context = contextvars.Context | None


class Lane:
    """The agent's turns stay first in, first out. To their handles, the lane stands for the loop."""

    def __init__(self, loop: Any) -> None:
        self.loop = loop
        self.get_debug, self.call_exception_handler = loop.get_debug, loop.call_exception_handler
        self.driver: AsyncioDriver | None = None
        self.turns: collections.deque[tuple[asyncio.Handle, Task]] = collections.deque()
        self.members: dict[asyncio.Task[Any], Member] = {}
        # Whether the world has woken a task, perhaps behind callbacks of its own that must run first.
        self.was_woken = False
        self._timers: dict[int, tuple[asyncio.TimerHandle, Timer]] = {}
        # The timers that the user's own code has set. A library's only keep its house.
        self._users_timers: weakref.WeakValueDictionary[int, asyncio.Handle] = weakref.WeakValueDictionary()

    def enrol(self, task: Any, creator: Task, coro: Any) -> Member:
        member = task._redrive_member = self.members[task] = Member(creator.spawn(name_of(coro)), self)
        return member

    def retire_if_done(self, task: Any) -> None:
        if task.done() and (member := self.members.pop(task, None)):
            # Not `exception()`, which would silence "never retrieved".
            member.task.exit(asyncio.CancelledError() if task.cancelled() else task._exception)
            if task._log_traceback:
                member.task.scheduler.on_failed_task(task)

    def schedule(self, owner: Task, callback: Any, args: Any, context: Context) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)  # type: ignore[arg-type]
        pass_door("wake")
        if has_baton(owner) or owner.scheduler.over:
            self._enqueue(handle, owner)
        else:
            with acting_as(None):
                owner.scheduler.world.woken(owner, lambda: self._enqueue_woken(handle, owner))
        return handle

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

        pass_door("timer")
        if _is_called_by_the_user():
            self._users_timers[id(handle)] = handle
        self._timers[id(handle)] = handle, owner.scheduler.timers.add(when, owner, fire)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        pass_door("timer")
        if entry := self._timers.pop(id(handle), None):
            entry[1].task.scheduler.timers.cancel(entry[1])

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
            if id(handle) in self._users_timers or _is_the_users(callback):
                yield (is_named and getattr(callback, "__name__", "")) or type(callback).__name__

    def pass_to_world(self) -> bool:
        """Says whether anything was scheduled."""
        had_work = bool(self.turns or self._timers)
        for task in self.members:
            task._redrive_member = None  # type: ignore[attr-defined]
        self.members.clear()
        with acting_as(None):
            while self.turns:
                self.loop.call_soon(_run, self.turns.popleft()[0])
            while self._timers:
                handle, timer = self._timers.popitem()[1]
                timer.task.scheduler.timers.cancel(timer)
                self.loop.call_at(handle.when(), _run, handle)
        return had_work


def _is_the_users(callback: Any) -> bool:
    function = callback.__func__ if type(callback) is MethodType else callback
    while type(function) is FunctionType:
        if origin_of(function.__code__.co_filename) is Origin.PROJECT:
            return True
        function = vars(function).get("__wrapped__")
    return False


def _is_called_by_the_user() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in ("call_at", "call_later"):
        frame = frame.f_back
    return origin_of(frame.f_code.co_filename) is Origin.PROJECT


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
    """asyncio's own count takes in the world's tasks."""
    return f"Task-{creator.scheduler.main.task.ordinal('name', 'asyncio')}"


def new_task(loop: Any, creator: Task, coro: Any, name: str | None, options: Any) -> Any:
    return StableTask(coro, loop=loop, name=next_name(creator) if name is None else name, **options)
