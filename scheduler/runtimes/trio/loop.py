"""The agent's own `trio.run`: the real one, with our clock, run queue, deadlines and worker threads."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import outcome
import trio

from redrive.scheduler import real
from redrive.scheduler.baton import fresh_clock
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.runtimes.loop import Frames, Loop, awaited_frames
from redrive.scheduler.runtimes.threads import threads
from redrive.scheduler.runtimes.threads.locks import SimpleQueue
from redrive.scheduler.runtimes.trio import private
from redrive.scheduler.runtimes.trio.tasks import CallWaiter, Member, RunQueue, TrioTask
from redrive.scheduler.task import Task, acting_as, here, name_of
from redrive.scheduler.timers import Timer

# By the address of the loop's queue of callbacks.
LOOPS: dict[int, Any] = {}


class TrioLoop(Loop, trio.abc.Clock, trio.abc.Instrument):
    """Joins a trio loop to a run. As the loop's clock and instrument, it sees every task and every step."""

    def __init__(self, worlds_deadlines: object) -> None:
        super().__init__()
        self.queue, self.deadlines = RunQueue(self), Deadlines(self, worlds_deadlines)
        self._members = self.queue.members

    def start_clock(self) -> None:
        self._runner = private.Runner()
        self._runner.take_over(self.queue, self.deadlines, self.exited)
        self.thread.loop = LOOPS[id(self._runner.entry_queue)] = self

    def after_run(self) -> None:
        del LOOPS[id(self._runner.entry_queue)]
        self._runner.let_go()

    def current_time(self) -> float:
        task, offset = here.task, self.scheduler.trio_offset
        if task is None:
            return real.monotonic() + offset
        return self._runner.time_for_agent(lambda: fresh_clock(task) + offset)

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - self.scheduler.trio_offset - real.monotonic(), self.longest_sleep())

    def task_spawned(self, task: TrioTask) -> None:
        if self._runner.is_init(task):
            return
        if self._is_main():
            self._members[id(task)] = Member(self.home, task)
        elif here.task:
            name = task.name.partition(" at 0x")[0].rpartition(".")[2]
            self._members[id(task)] = Member(here.task.spawn(name), task)

    def skips_to(self, release: Callable[[], None]) -> bool:
        if is_skipped := super().skips_to(release):
            self.queue.count_as_agents_tick()
        return is_skipped

    def _has_work(self) -> bool:
        return self.queue.has_work()

    def _is_main(self) -> bool:
        return not self._runner.has_main()

    def before_task_step(self, task: TrioTask) -> None:
        self.steps += 1
        member = self._members.get(id(task))
        here.task = member.task if member and not member.in_body else None
        self.queue.in_init = member is None and self._runner.is_init(task)

    def after_task_step(self, task: TrioTask) -> None:
        here.task, self.queue.in_init = None, False

    def exited(self, task: TrioTask, error: BaseException | None) -> None:
        member = self._members.pop(id(task), None)
        if member and member.task is not self.home:
            member.task.exit(error)

    def take_callback(self, fn: Callable[..., object], args: tuple[Any, ...]) -> bool:
        """Runs the agent's `run_sync_soon` callbacks in its turn, and makes Ctrl-C an admission."""
        if self.scheduler.over:
            # A stopped worker's reply would come to a task that has been made to stop waiting.
            return self.scheduler.stopped_by is not None and here.thread not in (None, self.thread)
        if self.thread is self.scheduler.main and self._members and self._runner.is_interrupt(fn):
            self._runner.withdraw_interrupt()
            with acting_as(None):
                self.scheduler.world.interrupted(self.home, KeyboardInterrupt())
            return True
        if here.task is None or here.task.scheduler is not self.scheduler:
            return False

        def call() -> None:
            if self.scheduler.stopped_by is None:
                with self._runner.inside_a_task():
                    fn(*args)

        pass_sync_point("wake")
        self.send(here.task, call)
        return True

    def waiter(self, reason: object) -> CallWaiter:
        return CallWaiter(self, self._runner, self._members[id(trio.lowlevel.current_task())], reason)

    def own_current(self, task: Task | None) -> None:
        member = self._members.get(id(trio.lowlevel.current_task()))
        if member:
            member.in_body = task is None
        here.task = task if member else None

    def is_cancellation(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.is_cancellation, error.exceptions))
        return isinstance(error, trio.Cancelled)

    def nudge(self) -> None:
        self._runner.nudge()

    def interrupt(self, error: BaseException) -> None:
        self.post(self.home, self._runner.interrupt)

    def pass_to_world(self) -> None:
        here.thread = None
        self.deadlines.pass_to_world()

    def coroutines(self) -> Iterator[tuple[Task, Any]]:
        return ((member.task, member.trio_task.coro) for member in list(self._members.values()))

    def waits(self) -> Iterator[tuple[Task, str, Frames]]:
        running = self.thread.waiter and self.thread.waiter.task
        for member in list(self._members.values()):
            if member.task is not running and private.is_blocked(member.trio_task):
                frames = awaited_frames(member.trio_task.coro)
                yield member.task, str(member.waiter.reason) if member.waiter else _primitive(frames), frames


class Deadlines:
    """Stands in for trio's heap of deadlines: the agent's become timers, and the world's stay trio's."""

    _holders: ClassVar[dict[int, "Deadlines"]] = {}

    def __init__(self, loop: Loop, worlds: Any) -> None:
        self._loop = loop
        self._agents: dict[int, tuple[trio.CancelScope, Timer]] = {}
        self._worlds = worlds
        self.next_deadline, self.expire = self._worlds.next_deadline, self._worlds.expire

    @classmethod
    def holding(cls, scope: trio.CancelScope) -> "Deadlines | None":
        return cls._holders.get(id(scope))

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        task = here.task
        if task is None:
            self._worlds.add(deadline, scope)
            return

        def expire() -> None:
            # The scope may have ended between the admission and the loop's next turn.
            if self._agents.get(id(scope)) is entry:
                private.expire(scope)

        pass_sync_point("timer")
        scheduler, self._holders[id(scope)] = self._loop.scheduler, self
        when = deadline - scheduler.trio_offset
        timer = scheduler.timers.add(when, task, lambda: self._loop.post(task, expire))
        entry = self._agents[id(scope)] = scope, timer

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        pass_sync_point("timer")
        if entry := self._agents.pop(id(scope), None):
            del self._holders[id(scope)]
            self._loop.scheduler.timers.cancel(entry[1])
        else:
            self._worlds.remove(deadline, scope)

    def pass_to_world(self) -> None:
        while self._agents:
            scope, _ = self._agents.popitem()[1]
            del self._holders[id(scope)]
            self._worlds.add(scope.deadline, scope)


def _primitive(frames: Frames) -> str:
    for frame, _ in frames:
        name = frame.f_code.co_qualname.removeprefix("_").replace("Impl.", ".")
        if frame.f_globals.get("__name__", "").startswith("trio.") and "Mixin." not in name:
            return "its nursery's tasks" if name.startswith("Nursery") else f"trio's {name}"
    return "a wake"


@functools.wraps(trio.run, updated=())
def run(*args: Any, **options: Any) -> Any:
    task, thread = here.task, here.thread
    if task is None or thread is None or trio.lowlevel.in_trio_run():
        return real.trio_run(*args, **options)
    if options.get("clock") is not None:
        with acting_as(None):
            task.scheduler.world.leaked(task, "trio.run with a clock of its own", "leave out clock=")
            return real.trio_run(*args, **options)
    loop, outer = TrioLoop(private.new_deadlines()), thread.loop
    here.task = None
    try:
        instruments = [loop, *options.get("instruments", ())]
        return real.trio_run(*args, **{**options, "clock": loop, "instruments": instruments})
    finally:
        thread.loop = outer
        thread.resume(task)


def _start_worker(job: Any, deliver: Any, name: str | None, fn: object, args: tuple[Any, ...]) -> bool:
    """A thread for each job: trio's cache of idle threads is shared with the world."""
    if here.task is None:
        return False
    thread = threading.Thread(target=lambda: deliver(outcome.capture(job)), name=name, daemon=True)
    threads.start_as(thread, here.task, name_of(fn, args))
    return True


def _take_callback(queue: object, fn: Callable[..., object], args: tuple[Any, ...]) -> bool:
    loop = LOOPS.get(id(queue))
    return loop is not None and loop.take_callback(fn, args)


def adapt(patch: Patch) -> None:
    private.intercept_callbacks(patch, _take_callback)
    private.intercept_workers(patch, _start_worker, SimpleQueue)
