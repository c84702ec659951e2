"""A thread of the agent, which runs only while it holds the baton, and how such a thread waits."""

from __future__ import annotations

import _thread
import collections
import contextlib
from collections.abc import Callable
from typing import Any, Protocol, cast

from redrive.scheduler.preemption import switches
from redrive.scheduler.preemption.overstays import TURN, Baton, SyncPoints, pass_sync_point
from redrive.scheduler.preemption.watchdog import PULSE, own_cpu_clock
from redrive.scheduler.task import Task, TaskLoop, acting_as, here
from redrive.scheduler.timers import Timer
from redrive.scheduler.unwinding import raise_stop

_FOREVER = float("inf")


class AgentThread:
    """The scheduler's record of one thread. `task` is its first task; an event loop on it may run more."""

    def __init__(self, scheduler: ThreadScheduler, task: Task) -> None:
        self.scheduler, self.task = scheduler, task
        self.ident = self.native_id = 0
        self.cpu_clock: int | None = None
        # A list, since both this thread and the watchdog may take the token, and only one must.
        self.held: list[None] = []
        self.sync_points = SyncPoints(self, scheduler)
        self._here: dict[str, Any] = {}
        self.loop: TaskLoop | None = None
        self.waiter: Waiter | None = None
        # A guest shares its host's thread, and is away while that does other work.
        self.is_guest = self.is_away = False
        self._gate = _thread.allocate_lock()
        self._interrupt: BaseException | None = None
        self._signalled = False
        self._handlers: list[Callable[[], object]] = []
        self.scheduler.threads[self] = None

    def enter(self) -> None:
        """Binds this record to the calling thread, and waits for its first turn."""
        self._bind()
        self.await_baton()
        if switches.BYTECODE in self.scheduler.switches_at:
            switches.trace_bytecodes()
        self.resume(self.task, is_new_turn=True)

    def move_here(self) -> None:
        """Goes on with its turn on the calling thread, after its last one has gone back to its host."""
        self._bind()
        here.task = self.task

    def _bind(self) -> None:
        self.ident, self.cpu_clock = _thread.get_ident(), own_cpu_clock()
        self.native_id, self._here = _thread.get_native_id(), vars(here)
        here.thread = self

    def exit(self) -> None:
        here.task = here.thread = None
        del self.scheduler.threads[self]
        self.give_back()

    def is_current(self) -> bool:
        return self.ident == _thread.get_ident()

    def is_agent(self) -> bool:
        """Whether it is acting as a task, and not as the world. For another thread to ask."""
        return self._here.get("task") is not None

    def queue_up(self) -> None:
        """Joins the queue for the baton. Only for whoever has it."""
        self.scheduler.ready.append(self)

    def grant(self) -> None:
        """Gives this thread the baton, and wakes it or its event loop."""
        self.sync_points.is_asked = False
        self.held.append(None)
        if self.ident != _thread.get_ident():
            self.wake()
        elif not self.is_away:
            return
        if loop := self.loop:
            loop.nudge()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._gate.release()

    def take_token(self) -> bool:
        """Takes the baton from this thread, atomically. Says whether it had it."""
        try:
            self.held.pop()
        except IndexError:
            return False
        return True

    def give_back(self) -> None:
        if self.sync_points.is_out:
            self.sync_points.rejoin(None)
        if not self.scheduler.over and self.take_token():
            self.scheduler.hand_on()

    def begin_turn(self) -> None:
        if self.scheduler.on_turn:
            self.scheduler.on_turn()
        if self.scheduler.is_threaded:
            self.sync_points.enter(TURN)

    def resume(self, task: Task, *, is_new_turn: bool = False) -> None:
        """Goes on as `task` after a wait, first raising or handling whatever was admitted meanwhile."""
        scheduler = self.scheduler
        if is_new_turn and not scheduler.over:
            self.begin_turn()
        if scheduler.over and scheduler.stopped_by is None:
            here.task = here.thread = None
            return
        if scheduler.on_turn and not is_new_turn:
            scheduler.on_turn()
        here.task = task
        if scheduler.stopped_by:
            self.sync_points.was_out = False
            raise_stop(scheduler.stopped_by)
        while self._handlers:
            self._handlers.pop(0)()
        if error := self._interrupt:
            self._interrupt = None
            raise error

    def let_others_run(self) -> None:
        waiter = Waiter("its turn")
        waiter.fire()
        waiter.wait()

    def interrupt(self, error: BaseException) -> None:
        """Delivers an admitted signal."""
        self._signalled = False
        if self.waiter is None and self.loop:
            self.loop.interrupt(error)
        else:
            self._interrupt = error
            if self.waiter and self.waiter.interruptible:
                self.waiter.fire()

    def handle_signal(self, number: int) -> None:
        self.handle(self.scheduler.signal_handlers[number])

    def handle(self, handler: Callable[[], object]) -> None:
        """Has this thread run `handler` as the agent, and then go back to its wait."""
        if self.waiter is None and self.loop:
            self.loop.post(self.loop.home, handler)
        else:
            self._handlers.append(handler)
            if self.waiter and self.waiter.interruptible:
                self.waiter.fire(True)

    def await_baton(self, deadline: float = _FOREVER) -> None:
        """Blocks until this thread has the baton. At `deadline` it pokes the scheduler, to fire its timer."""
        scheduler = self.scheduler
        while not (self.held or scheduler.over or self.sync_points.is_released):
            try:
                if (left := deadline - scheduler.timers.now()) > 0:
                    self._doze(left)
                else:
                    deadline = _FOREVER
                    scheduler.poke()
            except BaseException as error:
                # A signal's handler raised. The agent may only hear of it with the baton in hand,
                # unless the user insists.
                if self._signalled:
                    scheduler.end()
                    raise
                self._signalled = True
                scheduler.world.interrupted(self.task, error)

    def _doze(self, seconds: float) -> None:
        if self is not self.scheduler.main:
            self._gate.acquire(True, min(seconds, _thread.TIMEOUT_MAX))
        # Only the main thread runs signals' handlers, and not while it sleeps.
        elif not self._gate.acquire(True, min(seconds, PULSE)):
            self.scheduler.poke()


class Waiter:
    """One blocking wait of the current thread, which gives the baton back. It fires at most once."""

    __slots__ = ("_timer", "fired", "interruptible", "reason", "task", "thread", "value")

    def __init__(self, reason: object, *, interruptible: bool = True) -> None:
        pass_sync_point("wait")
        assert here.task and here.thread
        self.task, self.thread = here.task, cast(AgentThread, here.thread)
        self.reason = reason
        self.interruptible = interruptible
        self.fired = False
        self.value: Any = None
        self._timer: Timer | None = None

    def fire(self, value: Any = None) -> None:
        """Makes the waiting thread ready. The caller must hold the baton."""
        if not self.fired:
            self.fired, self.value = True, value
            self.thread.queue_up()
            # Or it could be admitted to no effect, at a step that a replay never comes to.
            if self._timer and self.thread.scheduler.rules >= 3:
                self._cancel_timer()

    def _cancel_timer(self) -> None:
        if self._timer and self._timer.fire:
            self.thread.scheduler.timers.cancel(self._timer)

    def wake(self) -> None:
        """Like `fire`, for any caller. From outside the run, it takes an admission."""
        if has_baton(self.task):
            self.fire(True)
        else:
            with acting_as(None):
                self.task.scheduler.world.woken(self.task, lambda: self.fire(True))

    def wait(self, deadline: float | None = None, meanwhile: Callable[[], None] | None = None) -> Any:
        """Gives the baton back until fired, and does `meanwhile` as the world.

        Gives None at the deadline, and also if the run ends first.
        """
        thread = self.thread
        if deadline is not None:
            self._timer = thread.scheduler.timers.add(deadline, self.task, self.fire)
        here.task, thread.waiter = None, self
        try:
            thread.give_back()
            if meanwhile:
                meanwhile()
            if not thread.held:
                thread.await_baton(_FOREVER if deadline is None else deadline)
        finally:
            self.fired, thread.waiter = True, None
            if self._timer:
                self._cancel_timer()
        thread.resume(self.task, is_new_turn=True)
        return self.value


def has_baton(of: Task) -> bool:
    """Whether the caller is agent code of the same run as `of`, running in its turn."""
    thread = here.thread
    return bool(here.task and thread and thread.held and thread.scheduler is of.scheduler)


def fresh_clock(task: Task) -> float:
    """Reads the clock through the world, for a deadline that a replay must compute alike."""
    pass_sync_point("deadline")
    with acting_as(None):
        return task.scheduler.world.clock(task)


class ThreadScheduler(Baton, Protocol):
    """What an `AgentThread` needs of the `Scheduler`."""

    rules: int
    main: AgentThread
    ready: collections.deque[AgentThread]
    signal_handlers: dict[int, Callable[[], object]]

    @property
    def threads(self) -> dict[AgentThread, None]: ...

    def end(self) -> None: ...
