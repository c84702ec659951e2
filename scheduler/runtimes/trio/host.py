"""Runs as guests on a trio loop that is running already, such as a server's."""

import contextvars
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import trio

from redrive.scheduler import real
from redrive.scheduler.runtimes.loop import Guest, Root
from redrive.scheduler.runtimes.trio import private
from redrive.scheduler.runtimes.trio.loop import LOOPS, Deadlines, TrioLoop
from redrive.scheduler.runtimes.trio.tasks import TrioTask
from redrive.scheduler.task import TaskScheduler, here


class _Host(trio.abc.Instrument):
    """Stands in for the loop's run queue and deadlines, and sorts what comes by run."""

    def __init__(self) -> None:
        runner = self.runner = private.Runner()
        self.guests: dict[TaskScheduler, TrioGuest] = {}
        self.owners: dict[int, TrioGuest] = {}
        # Those that may have something to run. Any thread may add to it.
        self.due: dict[TrioGuest, None] = {}
        self.alarms: list[tuple[float, int, TrioGuest]] = []
        self._order = itertools.count()
        self._visitor: TrioGuest | None = None
        tasks, self.deadlines, self.clock = runner.parts()
        self._tasks: list[TrioTask] = list(tasks)
        self.next_deadline, self.expire = self.deadlines.next_deadline, self.deadlines.expire
        runner.take_over(self, self, self._exited)
        runner.use_clock(_Clock(self))
        trio.lowlevel.add_instrument(self)
        LOOPS[id(runner.entry_queue)] = self

    def after_run(self) -> None:
        del LOOPS[id(self.runner.entry_queue)]
        self.runner.let_go()

    def current(self) -> "TrioGuest | None":
        return self.guests.get(here.task.scheduler) if here.task else None

    def take_callback(self, fn: Callable[..., object], args: tuple[Any, ...]) -> bool:
        return (guest := self.current()) is not None and guest.take_callback(fn, args)

    def task_spawned(self, task: TrioTask) -> None:
        if guest := self.current():
            self.owners[id(task)] = guest
            guest.task_spawned(task)

    def before_task_step(self, task: TrioTask) -> None:
        if guest := self.owners.get(id(task)):
            self._visitor = guest
            guest.arrive()
            guest.before_task_step(task)

    def after_task_step(self, task: TrioTask) -> None:
        if guest := self._visitor:
            self._visitor = None
            guest.leave()
            self.due[guest] = None

    def _exited(self, task: TrioTask, error: BaseException | None) -> None:
        if guest := self.owners.pop(id(task), None):
            guest.exited(task, error)

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        (guest.deadlines if (guest := self.current()) else self.deadlines).add(deadline, scope)

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        (Deadlines.holding(scope) or self.deadlines).remove(deadline, scope)

    def append(self, task: TrioTask) -> None:
        if guest := self.owners.get(id(task)):
            guest.queue.append(task)
            self.due[guest] = None
        else:
            self._tasks.append(task)

    def set_alarm(self, guest: "TrioGuest", when: float) -> None:
        if len(self.alarms) > 4 * len(self.guests) + 64:
            self.alarms[:] = sorted(each for each in self.alarms if not each[2].scheduler.over)
        heapq.heappush(self.alarms, (when, next(self._order), guest))

    def __len__(self) -> int:
        return len(self._tasks) + len(self.due)

    def __iter__(self) -> Iterator[TrioTask]:
        while self.alarms and self.alarms[0][0] <= real.monotonic():
            heapq.heappop(self.alarms)[2].ring()
        batch: list[TrioTask] = []
        for guest in list(self.due):
            del self.due[guest]
            batch += guest.next_batch()
        batch, self._tasks = batch + self._tasks, []
        return iter(batch)

    def clear(self) -> None:
        """`__iter__` has taken what it gave."""


class _Clock:
    """The host's clock, except that a guest's tasks read their own run's."""

    def __init__(self, host: _Host) -> None:
        self._host = host

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._host.clock)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host.clock, name)

    @property
    def current_time(self) -> Any:
        """A property, so that the guest's own has trio's frame for its caller."""
        return (self._host.current() or self._host.clock).current_time

    def deadline_to_sleep_time(self, deadline: float) -> float:
        host = self._host
        seconds: float = host.clock.deadline_to_sleep_time(deadline)
        return min(seconds, host.alarms[0][0] - real.monotonic()) if host.alarms else seconds


class TrioGuest(Guest, TrioLoop):
    """One run on a host's trio loop. Its first task is a system task of that loop."""

    def __init__(self) -> None:
        # Not by its truth: as a queue, an idle host is false.
        if (host := LOOPS.get(id(private.Runner().entry_queue))) is None:
            host = _Host()
        assert isinstance(host, _Host)
        super().__init__(host.deadlines)
        self._hosting, self._runner, host.guests[self.scheduler] = host, host.runner, self

    def launch(self, root: Root) -> None:
        # Its client's cancellation must not reach it, except by an admission.
        trio.lowlevel.spawn_system_task(root, context=contextvars.copy_context())

    def _is_main(self) -> bool:
        return not self.queue.members and not self.steps

    def nudge(self) -> None:
        self._hosting.due[self] = None
        if not self.thread.is_current():
            self._runner.nudge()

    def set_alarm(self, seconds: float) -> None:
        self._hosting.set_alarm(self, real.monotonic() + seconds)

    def next_batch(self) -> list[TrioTask]:
        self.arrive()
        try:
            if self.scheduler.over and not self.scheduler.stopped_by:
                self.pass_to_world()
            batch = list(self.queue)
            if len(self.queue) and not self.scheduler.over:
                self.nudge()
            self.rest()
            return batch
        finally:
            self.leave()

    def pass_to_world(self) -> None:
        host = self._hosting
        if host.guests.pop(self.scheduler, None):
            for key in self.queue.members:
                host.owners.pop(key, None)
            self.queue.pass_to_world()
        super().pass_to_world()
