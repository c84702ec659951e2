"""What is mixed into an asyncio loop that the agent uses: a second ready queue, and virtual timers."""

import asyncio
import collections
import contextvars
import heapq
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive.scheduler import real
from redrive.scheduler.baton import fresh_clock, has_baton
from redrive.scheduler.runtimes.asyncio_tasks import (
    IN_BODY,
    Member,
    NativeTask,
    StableFuture,
    StableTask,
    member_of,
)
from redrive.scheduler.task import Task, acting_as, here, name_of
from redrive.scheduler.timers import Timer

if TYPE_CHECKING:
    from redrive.scheduler.runtimes.asyncio_loop import AsyncioLoop

    _Base = Any
else:
    _Base = object


class _BodyStep(asyncio.Handle):
    """The task may come back from its body in this step, and act as the agent until it waits."""

    __slots__ = ()

    def _run(self) -> None:
        if driver := self._loop.driver:  # type: ignore[attr-defined]
            driver.steps += 1
        try:
            super()._run()
        finally:
            here.task = None


class TwoQueues(_Base):  # type: ignore[misc]
    """The stock queue and timers serve the world. The agent's turns stay first in, first out."""

    def adopted(self) -> None:
        self.driver: AsyncioLoop | None = None
        self.last_driver: AsyncioLoop | None = None
        self.turns: collections.deque[tuple[asyncio.Handle, Task]] = collections.deque()
        self.members: dict[asyncio.Task[Any], Member] = {}
        # Whether the world has woken a task, perhaps behind callbacks of its own that must run first.
        self.was_woken = False
        self._timers: dict[int, tuple[asyncio.TimerHandle, Timer]] = {}

    def time(self) -> float:
        return fresh_clock(here.task) if here.task else real.monotonic()

    def create_future(self) -> Any:
        return StableFuture(loop=self)

    def create_task(self, coro: Any, *, name: str | None = None, **options: Any) -> Any:
        creator = here.task
        if creator is None:
            return super().create_task(coro, name=name, **options)
        # asyncio's own count takes in the world's tasks.
        name = f"Task-{creator.scheduler.main.task.ordinal('name', 'asyncio')}" if name is None else name
        if self._task_factory is None:
            self._check_closed()
            return StableTask(coro, loop=self, name=name, **options)
        # A factory's own class of task may start eagerly too.
        with acting_as(creator):
            return super().create_task(coro, name=name, **options)

    def enrol(self, task: Any) -> Member | None:
        """Whoever first schedules a task owns it, however it was made."""
        if not hasattr(task, "_redrive_member"):
            task._redrive_member = None
            if here.task:
                task._redrive_member = self.members[task] = Member(here.task.spawn(name_of(task.get_coro())))
        return member_of(task)

    def _call_soon(self, callback: Any, args: Any, context: contextvars.Context | None) -> Any:
        target = getattr(callback, "__self__", None)
        if isinstance(target, NativeTask) and "cancel" not in name_of(callback):
            member = self.enrol(target)
            if member and member.in_body:
                self._ready.append(step := _BodyStep(callback, args, self, context))
                return step
            owner = member.task if member else None
        else:
            owner = None if context is not None and context.get(IN_BODY) else here.task
        if owner is None:
            return super()._call_soon(callback, args, context)
        handle = asyncio.Handle(callback, args, self, context)
        if has_baton(owner) or owner.scheduler.over:
            self._enqueue(handle, owner)
        elif here.task and here.thread and here.task.scheduler is owner.scheduler:
            here.thread.rejoin()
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

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:
        owner = here.task
        if owner is None or when is None:
            return super().call_at(when, callback, *args, context=context)
        self._check_closed()
        handle = asyncio.TimerHandle(when, callback, args, self, context)

        def fire() -> None:
            self._timers.pop(id(handle), None)
            self._enqueue(handle, owner)

        self._timers[id(handle)] = handle, owner.scheduler.timers.add(when, owner, fire)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if entry := self._timers.pop(id(handle), None):
            entry[1].task.scheduler.timers.cancel(entry[1])
        super()._timer_handle_cancelled(handle)

    def pass_to_world(self) -> None:
        self._ready.extend(handle for handle, _ in self.turns)
        self.turns.clear()
        for task in self.members:
            task._redrive_member = None  # type: ignore[attr-defined]
        self.members.clear()
        while self._timers:
            handle, timer = self._timers.popitem()[1]
            timer.task.scheduler.timers.cancel(timer)
            handle._scheduled = True  # type: ignore[attr-defined]
            heapq.heappush(self._scheduled, handle)

    def add_signal_handler(self, sig: int, callback: Callable[..., object], *args: Any) -> None:
        super().add_signal_handler(sig, callback, *args)
        if here.task:
            here.task.scheduler.signal_handlers[sig] = lambda: self.call_soon(callback, *args)

    def _handle_signal(self, sig: int) -> None:
        if self.driver and sig in self._signal_handlers and sig in self.driver.scheduler.signal_handlers:
            self.driver.scheduler.world.signalled(sig)
        else:
            super()._handle_signal(sig)

    def _run_once(self) -> None:
        if self.driver:
            self.driver.run_round()
        else:
            self.serve_world()

    def serve_world(self) -> None:
        super()._run_once()

    async def shutdown_asyncgens(self) -> None:
        """They close in the order of a set, so as the world. So do tasks that bodies left behind."""

        async def close() -> None:
            strays = {task for task in asyncio.all_tasks() if not member_of(task)} - {asyncio.current_task()}
            for task in strays:
                task.cancel()
            await asyncio.gather(*strays, return_exceptions=True)
            await super(TwoQueues, self).shutdown_asyncgens()

        await (self.driver.aside(close) if self.driver and here.task else super().shutdown_asyncgens())

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        member = member_of(context.get("future") or context.get("task"))
        if not (member and member.task.scheduler.stopped_by):
            super().call_exception_handler(context)

    def close(self) -> None:
        if not self.is_running():
            self.pass_to_world()
        with acting_as(None):
            super().close()
