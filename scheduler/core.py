"""The `Scheduler` of one run, which passes the baton between threads, and the `World` that it admits from.

There is no scheduling thread. Whoever finds the baton free runs `hand_on`: the thread that has just given it
back, or one that brings news from the world.
"""

import _thread
import collections
from collections.abc import Callable
from types import CodeType
from typing import Any, Protocol, TypeVar, cast

from redrive.scheduler import RULES, real
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.patching.registry import Misfit
from redrive.scheduler.policies.policy import Policy, Runnable
from redrive.scheduler.preemption.overstays import OverstayWorld
from redrive.scheduler.preemption.watchdog import Watchdog
from redrive.scheduler.task import Task
from redrive.scheduler.timers import Timers


class World(OverstayWorld, Protocol):
    """The scheduler's view of the world, together with the methods of its bases. The engine implements it.

    The scheduler always calls it as the world, never as a task.
    """

    def admit(self, busy: bool) -> bool:
        """Lets one result, chunk, timer or wake in, if one is at hand. Never blocks.

        `busy` says that the agent has work left, but has gone on for long without an admission.
        """

    def is_overdue(self) -> bool:
        """Whether an admission must come between these two steps of a busy agent."""

    def signalled(self, number: int) -> None:
        """A signal came while the agent waited, and it has a handler for it."""

    def cannot_schedule(self, misfit: Misfit) -> None:
        """The agent is about to start a runtime that does not fit. Ends the run, or refuses."""


# Passes of the baton, or steps of one loop, that make a spin.
TURNS_A_SPIN = 100
# The world may admit at every spin from this one on, or a polling agent would starve it.
SPINS_IN_SILENCE = 10

R = TypeVar("R", bound=Runnable)


class Scheduler:
    """Lets one of a run's threads go at a time, and asks the world for an admission when none is ready."""

    def __init__(self, world: World, policy: Policy) -> None:
        self.world = world
        # The version of the scheduling rules in force.
        self.rules = RULES
        self.timers = Timers()
        self.watchdog = Watchdog(self)
        # Whether the agent has ever started a thread.
        self.is_threaded = False
        # The process in which it did so.
        self.pid = 0
        self.threads: dict[AgentThread, None] = {}
        self.ready: collections.deque[AgentThread] = collections.deque()
        self.signal_handlers: dict[int, Callable[[], object]] = {}
        # Where a thread may be asked to give the baton back: see `switches`.
        self.switches_at: frozenset[str] = frozenset()
        # Whether that includes the bytecodes of a library's function, given its module's name and its code.
        self.switches_in: Callable[[str, CodeType], bool] = lambda module, code: False
        # Called with an exception that ends a thread, which Python only prints.
        self.on_uncaught: Callable[[BaseException], None] = lambda error: None
        # Called with an asyncio task that ends in an exception, which someone may yet retrieve.
        self.on_failed_task: Callable[[Any], None] = lambda task: None
        # Called on each thread that has the baton back, since a thread can only trace itself.
        self.on_turn: Callable[[], None] | None = None
        # Called as a task that had been switched out between two bytecodes, and now goes on.
        self.on_switched_back: Callable[[], None] = lambda: None
        # This run's values of libraries' per-loop variables, when it is a guest on another's loop.
        self.variables: dict[object, Any] = {}
        # Called as the agent when its client has left.
        self.on_disconnect: Callable[[], object] = lambda: None
        # Whether other runs, or a host, may hold the locks that this one takes.
        self.shares_process = False
        # Runs that share a process must not all hash alike.
        self.salt = ""
        # How far trio's clock is ahead of the monotonic one. A host has its own.
        self.trio_offset = 0.0
        # This run's own copy of each thread pool that it uses.
        self.pools: dict[Any, Any] = {}
        self.main = AgentThread(self, Task(self, "main"))
        self.holder: AgentThread | None = None
        # How often the baton has been granted.
        self.passes = 0
        # These count from the last time that the agent had nothing to do.
        self.spins = self.picks = self.steps = 0
        self.between_steps = False
        # Whether the run has ended, and the error that is unwinding it if it was cut short.
        self.over = False
        self.stopped_by: BaseException | None = None
        self._policy = policy
        self._baton = _thread.allocate_lock()
        self._turns = 0
        self._news = False

    def begin(self) -> None:
        """Makes the calling thread the agent's first."""
        self.ready.append(self.main)
        self.poke()
        self.main.enter()

    def pick(self, runnable: collections.deque[R]) -> R:
        """Removes and returns the policy's choice. Any but the first in line goes to `World.chose`."""
        if len(runnable) > 1:
            self.picks += 1
            if index := self._policy.pick(runnable):
                chosen = runnable[index]
                del runnable[index]
                self.world.chose(chosen.task, index)
                return chosen
        return runnable.popleft()

    def count_name(self, kind: str) -> int:
        """Numbers the run's default names of one kind, such as those of threads, from 1."""
        return self.main.task.ordinal("name", kind)

    def spun(self) -> None:
        """Counts the next pass of the baton as a whole spin."""
        self._turns = TURNS_A_SPIN

    def admit_overdue(self) -> None:
        """Makes overdue admissions between two steps, so that a deadline holds however slow the steps are."""
        self.steps += 1
        if self.world.is_overdue():
            self.between_steps = True
            while not self.over and self.world.admit(busy=True):
                pass
            self.between_steps = False

    def poke(self) -> None:
        """Says, from any thread, that the world may have something to admit."""
        self._news = True
        if self._baton.acquire(False):
            self.hand_on()

    def poke_after(self, seconds: float) -> None:
        def ring() -> None:
            real.sleep(max(seconds, 0) + 0.001)
            self.poke()

        _thread.start_new_thread(ring, ())

    def hand_on(self) -> None:
        """Passes the baton, which the caller has, to the next thread, or leaves it free."""
        self.holder = None
        while not self.over:
            self._news = False
            try:
                chosen = self.pick(self.ready) if self._admit_until_ready() else None
            except BaseException as error:
                # The baton would be lost with it, and every thread would wait for ever.
                self.stop(error)
                return
            if chosen:
                self.passes += 1
                self.holder = chosen
                if self.is_threaded:
                    self.watchdog.notice()
                chosen.grant()
                return
            self._baton.release()
            # News that came while we had the baton found it taken, and is ours to look at.
            if not (self._news and self._baton.acquire(False)):
                return

    def _admit_until_ready(self) -> bool:
        if self.ready:
            self.admit_overdue()
            self._turns += 1
            if self._turns >= TURNS_A_SPIN:
                self._turns = 0
                self.spins += 1
                if self.spins >= SPINS_IN_SILENCE:
                    self.world.admit(busy=True)
        while not self.ready and not self.over:
            if not self.world.admit(busy=False):
                return False
            self._turns = self.spins = self.picks = self.steps = 0
        return not self.over

    def end(self) -> None:
        """Ends the run. Threads and loops that live on pass to the world."""
        self.over = True
        for thread in list(self.threads):
            thread.grant()
        if self.is_threaded:
            self.watchdog.notice()

    def stop(self, error: BaseException) -> None:
        """Unwinds the agent: from now on, whatever waits raises `error`."""
        self.stopped_by = self.stopped_by or error
        self.end()


def scheduler_of(task: Task) -> Scheduler:
    """The task's scheduler with its full type, of which `Task` itself knows only a part."""
    return cast(Scheduler, task.scheduler)
