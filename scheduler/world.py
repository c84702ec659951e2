"""All that the scheduler knows of the world. It is always called as the world."""

from collections.abc import Callable
from typing import Protocol

from redrive.scheduler.overstays import Door, Overstay
from redrive.scheduler.registry import Misfit
from redrive.scheduler.task import Task


class World(Protocol):
    def admit(self, busy: bool) -> bool:
        """Lets one result, chunk, timer or wake in, if one is at hand. Never blocks.

        `busy` says that the agent has work left, but has gone on for long without a word.
        """

    def is_overdue(self) -> bool:
        """Whether the world must be heard between these two steps of a busy agent."""

    def wants_baton(self) -> bool:
        """Whether a thread or an answer is waiting for the baton's holder to give it back."""

    def is_live(self) -> bool:
        """Whether time really passes for the agent, which is then owed its deadlines."""

    def now(self) -> float:
        """The time on the scale of the agent's deadlines. It is not logged."""

    def overstayed(self, task: Task, overstay: Overstay, line: str) -> None:
        """The thread whose first task this is has lost the baton, at this line."""

    def came_back(self, task: Task, door: Door | None, deadline: float) -> None:
        """The timer that stands for that thread's return has been admitted."""

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        """Something outside the run woke `task`. `fire` delivers that, once admitted."""

    def interrupted(self, task: Task, error: BaseException) -> None:
        """A signal's handler raised `error` in the main thread while it waited."""

    def signalled(self, number: int) -> None:
        """A signal came while the agent waited, and it has a handler for it."""

    def clock(self, task: Task) -> float:
        """A fresh reading, on the scale of `time.monotonic`, to start a deadline from."""

    def switches(self, task: Task, at: str) -> bool:
        """Whether `task`'s thread is to let the others run, at this lock or bytecode."""

    def chose(self, task: Task, index: int) -> None: ...

    def spawned(self, task: Task) -> None: ...

    def exited(self, task: Task, error: BaseException | None) -> None: ...

    def inexact(self, task: Task, reason: str) -> None:
        """The order of the agent's work is no longer the scheduler's alone."""

    def leaked(self, task: Task, what: str, fix: str) -> None:
        """The agent is about to do something that the scheduler cannot follow. May refuse it."""

    def cannot_schedule(self, misfit: Misfit) -> None:
        """The agent is about to start a runtime that does not fit. Ends the run, or refuses."""
