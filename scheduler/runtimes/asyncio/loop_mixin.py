"""The mixin for an asyncio loop that the agent makes or runs. It adds a lane beside the stock queue."""

import asyncio
import functools
import selectors
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive.scheduler import real
from redrive.scheduler.baton import fresh_clock
from redrive.scheduler.core import scheduler_of
from redrive.scheduler.runtimes.asyncio.driver import AsyncioLoop
from redrive.scheduler.runtimes.asyncio.lane import (
    Context,
    Lane,
    StableFuture,
    member_of,
    new_task,
    next_name,
    route,
)
from redrive.scheduler.task import Task, acting_as, here

_Base = Any if TYPE_CHECKING else object


@functools.cache
def with_mixin(cls: type, mixin: type) -> type:
    """A subclass that a loop can be switched to, and that passes for the loop's own class."""
    return type(cls.__name__, (mixin, cls), {"__module__": cls.__module__})


class _BodyStep(asyncio.Handle):
    """A step of a call's body. The task may return from it and act as the agent until it next waits."""

    __slots__ = ()

    def _run(self) -> None:
        lane, task = self._loop.lane, self._callback.__self__  # type: ignore[attr-defined]
        if lane.driver:
            lane.driver.steps += 1
        try:
            super()._run()
        finally:
            here.task = None
            lane.retire_if_done(task)


def _select(loop: Any, select: Callable[[float | None], Any], timeout: float | None = None) -> Any:
    """Wraps the selector, to catch code that replaces the loop's methods and would never run the lane."""
    is_ours, loop._is_our_round = loop._is_our_round, False
    if task := here.task:
        with acting_as(None):
            what, fix = "running an event loop by other means than its own", "use asyncio or nest_asyncio"
            task.scheduler.world.leaked(task, what, fix)
        return select(0 if loop.lane.pass_to_world() else timeout)
    if loop.driver and not (is_ours or loop.driver.holds):
        loop.driver.run_round()
        return []
    return select(timeout)


class TwoQueues(_Base):  # type: ignore[misc, valid-type]
    """Sends the agent's callbacks and timers to a lane. The stock queue and timers serve the world."""

    _selector: Any

    def add_lane(self) -> None:
        self.lane = Lane(self)
        self.last_driver: AsyncioLoop | None = None
        self._is_our_round = False
        self._watch_selector()

    def _watch_selector(self) -> None:
        self._selector.select = functools.partial(_select, weakref.proxy(self), self._selector.select)

    def renew_selector(self) -> None:
        """Renews the selector if it is closed: a replay is forked, and cut off from its parent's files."""
        try:
            self._is_our_round = True
            self._selector.select(0)
        except OSError:
            self._close_self_pipe()
            self._selector = selectors.DefaultSelector()
            self._watch_selector()
            self._make_self_pipe()

    def remove_lane(self) -> None:
        """Gives the loop its own class again, unless a run still has a queue in it."""
        if not self.driver and (self.last_driver is None or self.last_driver.scheduler.over):
            self.lane.pass_to_world()
            del self._selector.select
            self.__class__ = type(self).__bases__[1]

    @property
    def driver(self) -> Any:
        return self.lane.driver

    def lane_of(self, task: Task) -> Lane:
        return self.lane

    def time(self) -> float:
        return fresh_clock(here.task) if here.task else real.monotonic()

    def create_future(self) -> Any:
        return StableFuture(loop=self)

    def create_task(self, coro: Any, *, name: str | None = None, **options: Any) -> Any:
        creator = here.task
        if creator is None:
            return super().create_task(coro, name=name, **options)
        if self.get_task_factory() is None:
            self._check_closed()
            return new_task(self, creator, coro, name, options)
        # A factory's own class of task may start eagerly too.
        with acting_as(creator):
            return super().create_task(coro, name=next_name(creator) if name is None else name, **options)

    def _call_soon(self, callback: Any, args: Any, context: Context) -> Any:
        soon = super()._call_soon
        return route(self, soon, callback, args, context) or soon(callback, args, context)

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context = None) -> Any:
        """From Python 3.14 the stock one goes round `_call_soon`."""
        self._check_closed()
        if self.get_debug():
            self._check_callback(callback, "call_soon_threadsafe")
        handle = self._call_soon(callback, args, context)
        self._write_to_self()
        return handle

    def step_body_soon(self, soon: object, lane: Lane, callback: Any, args: Any, context: Context) -> Any:
        self._ready.append(step := _BodyStep(callback, args, self, context))
        return step

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:
        if here.task is None or when is None:
            return super().call_at(when, callback, *args, context=context)
        self._check_closed()
        return self.lane.call_at(here.task, when, callback, args, context)

    def add_signal_handler(self, sig: int, callback: Callable[..., object], *args: Any) -> None:
        super().add_signal_handler(sig, callback, *args)
        if here.task:
            scheduler_of(here.task).signal_handlers[sig] = lambda: self.call_soon(callback, *args)

    def _handle_signal(self, sig: int) -> None:
        if self.driver and sig in self._signal_handlers and sig in self.driver.scheduler.signal_handlers:
            self.driver.scheduler.world.signalled(sig)
        else:
            super()._handle_signal(sig)

    def _run_once(self) -> None:
        if (driver := self.driver) and not (driver.holds or here.task):
            driver.run_round()
        else:
            self.serve_world()

    def serve_world(self) -> None:
        self._is_our_round = True
        super()._run_once()

    async def shutdown_asyncgens(self) -> None:
        """Closes them as the world, since their order is a set's. Also ends tasks that bodies left."""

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
        if not (self.is_running() or self.is_closed()):
            self.lane.pass_to_world()
        with acting_as(None):
            super().close()
