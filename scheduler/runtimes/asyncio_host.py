"""Makes room for runs on an asyncio loop that is running already, uvloop's too."""

import asyncio
import contextvars
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from redrive.scheduler.baton import fresh_clock
from redrive.scheduler.core import Scheduler
from redrive.scheduler.runtimes.asyncio_driver import AsyncioDriver
from redrive.scheduler.runtimes.asyncio_lane import Context, Lane, new_task, route
from redrive.scheduler.runtimes.asyncio_tasks import StableFuture
from redrive.scheduler.runtimes.guest import Guest, Root
from redrive.scheduler.task import Task, acting_as, here

_Base = Any if TYPE_CHECKING else object
# Steps in a row, after which the host and the other runs have theirs.
_STEPS_A_TURN = 64


class _Hosting(_Base):  # type: ignore[misc, valid-type]
    """The host's own work goes straight through."""

    _redrive_lanes: dict[Scheduler, Lane]

    def lane_of(self, task: Task) -> Lane | None:
        return self._redrive_lanes.get(task.scheduler)

    def call_soon(self, callback: Any, *args: Any, context: Context = None) -> Any:
        soon = super().call_soon
        handle = self._redrive_lanes and route(self, soon, callback, args, context)
        return handle or soon(callback, *args, context=context)

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context = None) -> Any:
        soon = super().call_soon_threadsafe
        handle = self._redrive_lanes and route(self, soon, callback, args, context)
        return handle or soon(callback, *args, context=context)

    def step_body_soon(self, soon: Any, lane: Any, callback: Any, args: Any, context: Context) -> Any:
        # The task's context is left before the turn that follows, which may have to enter it.
        inside = (context or contextvars.copy_context()).run
        return soon(lane.driver.step_body, inside, callback, args, context=lane.driver.context)

    def time(self) -> Any:
        return fresh_clock(here.task) if here.task else super().time()

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context = None) -> Any:
        if here.task and self.lane_of(here.task):
            return self.call_at(self.time() + delay, callback, *args, context=context)
        return super().call_later(delay, callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Context = None) -> Any:
        if (task := here.task) and (lane := self.lane_of(task)):
            return lane.call_at(task, when, callback, args, context)
        return super().call_at(when, callback, *args, context=context)

    def create_future(self) -> Any:
        return StableFuture(loop=self) if here.task else super().create_future()

    def create_task(self, coro: Any, *, name: str | None = None, **options: Any) -> Any:
        if here.task and self.lane_of(here.task):
            # The host's factory is passed over, since a replay has none.
            return new_task(self, here.task, coro, name, options)
        return super().create_task(coro, name=name, **options)


@functools.cache
def _hosting(cls: type) -> type:
    return type(cls.__name__, (_Hosting, cls), {"__module__": cls.__module__})


class AsyncioGuest(Guest, AsyncioDriver):
    def __init__(self) -> None:
        loop: Any = asyncio.get_running_loop()
        if not isinstance(loop, _Hosting):
            loop._redrive_lanes = {}
            loop.__class__ = _hosting(loop.__class__)
        super().__init__(Lane(loop))
        self.context = contextvars.Context()
        self._lane.driver, loop._redrive_lanes[self.scheduler] = self, self._lane
        self._world: Any = super(_Hosting, loop)
        self._alarm: asyncio.Handle | None = None
        self._is_due = False

    def launch(self, root: Root) -> None:
        self.root = self._loop.create_task(root())
        self.nudge()

    def nudge(self) -> None:
        if not self._is_due and not self._loop.is_closed():
            self._is_due = True
            is_here = asyncio._get_running_loop() is self._loop
            soon = self._world.call_soon if is_here else self._world.call_soon_threadsafe
            soon(self.take_turn, context=self.context)

    def set_alarm(self, seconds: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        # uvloop rounds to milliseconds, and would ring early again and again.
        self._alarm = self._world.call_later(seconds + 0.0005, self.ring, context=self.context)

    def take_turn(self) -> None:
        self._is_due = False
        self.arrive()
        try:
            self._take_steps()
        finally:
            self.leave()

    def step_body(self, inside: Callable[..., object], callback: Any, args: Any) -> None:
        """The task may come back from its body in this step, and act as the agent until it waits."""
        self.arrive()
        self.steps += 1
        try:
            inside(callback, *args)
            here.task = None
            self._lane.retire_if_done(callback.__self__)
            if self.has_turn():
                self._take_steps()
        finally:
            self.leave()

    def _take_steps(self) -> None:
        for _ in range(_STEPS_A_TURN):
            if not self._may_step():
                if self.scheduler.over or not self.has_turn():
                    self.rest()
                    return
            elif self._lane.was_woken:
                self._lane.was_woken = False
                break
            else:
                self._step()
        self.nudge()

    def pass_to_world(self) -> None:
        here.thread = None
        self._loop._redrive_lanes.pop(self.scheduler, None)
        with acting_as(None):
            self._lane.pass_to_world()
            if self._alarm:
                self._alarm.cancel()
