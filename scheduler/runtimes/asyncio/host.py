"""Runs as guests on an asyncio loop that is running already, such as a server's. uvloop works too."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from redrive.scheduler.baton import fresh_clock
from redrive.scheduler.runtimes.asyncio.driver import AsyncioDriver
from redrive.scheduler.runtimes.asyncio.lane import Context, Lane, StableFuture, new_task, route
from redrive.scheduler.runtimes.asyncio.loop_mixin import TwoQueues, with_mixin
from redrive.scheduler.runtimes.loop import Guest, Root
from redrive.scheduler.task import Task, TaskScheduler, acting_as, here

_Base = Any if TYPE_CHECKING else object
# Steps in a row, after which the host and the other runs have theirs.
_STEPS_A_TURN = 64


class Hosting(_Base):  # type: ignore[misc, valid-type]
    """The mixin for such a loop. It keeps a lane for each run, and passes the host's work straight on."""

    _redrive_lanes: dict[TaskScheduler, Lane]

    def stop_hosting(self) -> bool:
        """Gives the loop its own class again, unless it has guests."""
        if is_idle := all(scheduler.over for scheduler in self._redrive_lanes):
            self.__class__ = type(self).__bases__[1]
        return is_idle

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
        # The task's context is left before the turn that follows, which may have to enter it. The guest's
        # callbacks each have a new one, since one of them may run the loop and so the others.
        inside = (context or contextvars.copy_context()).run
        return soon(lane.driver.step_body, inside, callback, args, context=contextvars.Context())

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


class AsyncioGuest(Guest, AsyncioDriver):
    """The driver of one run on a host's loop. Its turns are callbacks in the host's queue."""

    def __init__(self) -> None:
        loop: Any = asyncio.get_running_loop()
        if not isinstance(loop, Hosting):
            if isinstance(loop, TwoQueues):
                loop.remove_lane()
            loop._redrive_lanes = {}
            loop.__class__ = with_mixin(loop.__class__, Hosting)
        super().__init__(Lane(loop))
        self._lane.driver, loop._redrive_lanes[self.scheduler] = self, self._lane
        self._world: Any = super(Hosting, loop)
        self._alarm: asyncio.Handle | None = None
        self._is_due = False

    def launch(self, root: Root) -> None:
        self.root = self.loop.create_task(root())
        self.nudge()

    def nudge(self) -> None:
        if not self._is_due and not self.loop.is_closed():
            self._is_due = True
            is_here = asyncio._get_running_loop() is self.loop
            soon = self._world.call_soon if is_here else self._world.call_soon_threadsafe
            soon(self.take_turn, context=contextvars.Context())

    def set_alarm(self, seconds: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        # uvloop rounds to milliseconds, and would ring early again and again.
        self._alarm = self._world.call_later(seconds + 0.0005, self.ring, context=contextvars.Context())

    def take_turn(self) -> None:
        self._is_due = False
        if self.holds:
            return
        self.arrive()
        try:
            self._take_steps()
        finally:
            self.leave()

    def step_body(self, inside: Callable[..., object], callback: Any, args: Any) -> None:
        """Steps a call's body. The task may return from it and act as the agent until it next waits."""
        self.arrive()
        self.steps += 1
        try:
            inside(callback, *args)
            here.task = None
            self._lane.retire_if_done(callback.__self__)
            if self.has_turn() and not self.holds:
                self._take_steps()
        finally:
            self.leave()

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        self.leave()
        try:
            with super().held_back():
                yield
        finally:
            self.arrive()
            self.nudge()

    def _serve_world(self, *, may_sleep: bool = False) -> None:
        """For a task that runs the host's loop from within its step."""
        self._polled = self.steps
        if may_sleep and not self.has_turn():
            self.rest()
        else:
            self.nudge()
        self.leave()
        try:
            with super().held_back():
                self.loop._run_once()
        finally:
            self.arrive()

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
        self.loop._redrive_lanes.pop(self.scheduler, None)
        with acting_as(None):
            self._lane.pass_to_world()
            if self._alarm:
                self._alarm.cancel()
