"""The agent's own `trio.run`: the real one, with our clock, run queue and deadlines."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import outcome
import trio

from redrive.scheduler import real
from redrive.scheduler.baton import fresh_clock, has_baton
from redrive.scheduler.runtimes import trio_private
from redrive.scheduler.runtimes.loop import Frames, Loop, awaited_frames
from redrive.scheduler.runtimes.trio_deadlines import Deadlines
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import raise_stop

TrioTask = trio.lowlevel.Task


@attrs.define(eq=False)
class _Member:
    """A trio task of the agent's."""

    task: Task
    trio_task: TrioTask
    in_body: bool = False
    waiter: "_Waiter | None" = None


class TrioLoop(Loop, trio.abc.Clock, trio.abc.Instrument):
    """Is the loop's clock, an instrument, and the run queue, which trio empties at every tick."""

    def __init__(self) -> None:
        super().__init__()
        self._members: dict[int, _Member] = {}
        self._runnable: collections.deque[_Member] = collections.deque()
        self._woken: list[_Member] = []
        self._worlds: list[TrioTask] = []
        self._worlds_turn = self._in_init = self._unwinding = False

    def start_clock(self) -> None:
        self.runner = trio_private.Runner()
        self._deadlines = Deadlines(self)
        self.runner.take_over(self, self._deadlines)
        trio_private.watch_exits(self.runner, self._exited)
        self.thread.loop = LOOPS[id(self.runner.entry_queue)] = self

    def after_run(self) -> None:
        del LOOPS[id(self.runner.entry_queue)]

    def current_time(self) -> float:
        task = here.task
        return self.runner.time_for_agent(lambda: fresh_clock(task)) if task else real.monotonic()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - real.monotonic(), self.longest_sleep())

    def task_spawned(self, task: TrioTask) -> None:
        if self.runner.is_init(task):
            return
        if not self.runner.has_main():
            self._members[id(task)] = _Member(self.home, task)
        elif here.task:
            name = task.name.rpartition(".")[2].partition(" at 0x")[0]
            self._members[id(task)] = _Member(here.task.spawn(name), task)

    def before_task_step(self, task: TrioTask) -> None:
        self.steps += 1
        member = self._members.get(id(task))
        here.task = member.task if member and not member.in_body else None
        self._in_init = member is None and self.runner.is_init(task)

    def after_task_step(self, task: TrioTask) -> None:
        here.task, self._in_init = None, False

    def _exited(self, task: TrioTask, error: BaseException | None) -> None:
        member = self._members.pop(id(task), None)
        if member and member.task is not self.home:
            member.task.exit(error)

    def append(self, task: TrioTask) -> None:
        member = self._members.get(id(task))
        if member is None or member.in_body:
            self._worlds.append(task)
        elif self._in_init or has_baton(member.task):
            self._woken.append(member)
        else:
            self.send(member.task, lambda: self._woken.append(member))

    def __len__(self) -> int:
        return len(self._worlds) + (self._in_session() and (self.has_turn() or self._has_work_after_end()))

    def __iter__(self) -> Iterator[TrioTask]:
        """This tick's batch: the world's tasks, or one of the agent's. They take turns."""
        self._worlds_turn = bool(self._worlds) and not self._worlds_turn
        if not self._worlds_turn and self._in_session() and self._may_step():
            # trio wakes tasks in the order of a set.
            self._woken.sort(key=lambda member: trio_private.creation_order(member.trio_task))
            self._runnable.extend(self._woken)
            self._woken.clear()
            return iter([self.scheduler.pick(self._runnable).trio_task])
        batch, self._worlds = self._worlds, []
        self._worlds_turn = True
        return iter(batch)

    def clear(self) -> None:
        """`__iter__` has taken what it gave."""

    def _in_session(self) -> bool:
        """While trio starts up and shuts down, the thread keeps the baton."""
        return bool(self._members or self._mail)

    def _has_work(self) -> bool:
        return bool(self._runnable or self._woken)

    def _has_work_after_end(self) -> bool:
        return self.scheduler.over and (self._has_work() or self.scheduler.stopped_by is not None)

    def _may_step(self) -> bool:
        if not self._members:
            self._read_mail()
            return False
        if self.may_step(self._has_work) and not self.scheduler.over:
            return True
        if error := self.scheduler.stopped_by:
            self._unwind(error)
        elif self.scheduler.over:
            self._pass_to_world()
        return self.scheduler.over and self._has_work()

    def _unwind(self, error: BaseException) -> None:
        if self._unwinding and self._has_work() and self.steps % 1000:
            return
        self._unwinding = True
        here.task = self.home
        for member in list(self._members.values()):
            if member.waiter:
                member.waiter.release()
            elif not member.in_body:
                trio_private.throw_into(member.trio_task, error)
        here.task = None

    def _pass_to_world(self) -> None:
        here.thread = None
        self._deadlines.pass_to_world()
        self._worlds.extend(member.trio_task for member in (*self._runnable, *self._woken))
        self._runnable.clear()
        self._woken.clear()
        self._members.clear()

    def take_callback(self, fn: Callable[..., object], args: tuple[Any, ...]) -> bool:
        """Runs the agent's `run_sync_soon` callbacks in its turn, and makes Ctrl-C an admission."""
        if self.scheduler.over:
            return False
        if self.thread is self.scheduler.main and self._members and self.runner.take_interrupt(fn):
            task, here.task = here.task, None
            self.scheduler.world.interrupted(self.home, KeyboardInterrupt())
            here.task = task
            return True
        if here.task is None or here.task.scheduler is not self.scheduler:
            return False

        def call() -> None:
            with self.runner.inside_a_task():
                fn(*args)

        self.send(here.task, call)
        return True

    def waiter(self, reason: object) -> "_Waiter":
        return _Waiter(self, self._members[id(trio.lowlevel.current_task())], reason)

    def own_current(self, task: Task | None) -> None:
        member = self._members.get(id(trio.lowlevel.current_task()))
        if member:
            member.in_body = task is None
        here.task = task if member else None

    def is_cancellation(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_cancellation, error.exceptions))
        return isinstance(error, trio.Cancelled)

    async def raise_cancellation(self) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()

    def nudge(self) -> None:
        self.runner.nudge()

    def interrupt(self) -> None:
        self.post(self.home, self.runner.interrupt)

    def waits(self) -> Iterator[tuple[Task, str, Frames]]:
        running = self.thread.waiter and self.thread.waiter.task
        for member in list(self._members.values()):
            if member.task is not running and trio_private.is_blocked(member.trio_task):
                frames = awaited_frames(member.trio_task.coro)
                yield member.task, str(member.waiter.reason) if member.waiter else _primitive(frames), frames


def _primitive(frames: Frames) -> str:
    for frame, _ in frames:
        name = frame.f_code.co_qualname
        if frame.f_globals.get("__name__", "").startswith("trio."):
            return "its nursery's tasks" if name.startswith("Nursery") else f"trio's {name}"
    return "a wake"


class _Waiter:
    def __init__(self, loop: TrioLoop, member: _Member, reason: object) -> None:
        self._loop, self._member, self.reason = loop, member, reason
        self._value: Any = None

    def fire(self, value: Any) -> None:
        self._value = value
        self._loop.post(self._member.task, self.release)

    def release(self) -> None:
        if self._member.waiter is self:
            self._member.waiter = None
            trio.lowlevel.reschedule(self._member.trio_task, outcome.Value(None))

    async def wait(self) -> Any:
        self._member.waiter = self
        await trio.lowlevel.wait_task_rescheduled(lambda _: trio.lowlevel.Abort.FAILED)
        if error := self._loop.scheduler.stopped_by:
            raise_stop(error)
        return self._value


# By the address of the loop's queue of callbacks.
LOOPS: dict[int, TrioLoop] = {}


@functools.wraps(trio.run, updated=())
def run(*args: Any, **options: Any) -> Any:
    task, thread = here.task, here.thread
    if task is None or thread is None or trio.lowlevel.in_trio_run():
        return real.trio_run(*args, **options)
    if options.get("clock") is not None:
        with acting_as(None):
            task.scheduler.world.leaked(task, "trio.run with a clock of its own", "leave out clock=")
            return real.trio_run(*args, **options)
    loop, outer = TrioLoop(), thread.loop
    here.task = None
    try:
        instruments = [loop, *options.get("instruments", ())]
        return real.trio_run(*args, **{**options, "clock": loop, "instruments": instruments})
    finally:
        thread.loop = outer
        thread.resume(task)
