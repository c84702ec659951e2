"""The interface between the scheduler and a rule for choosing which task runs next."""

from collections.abc import Sequence
from typing import Protocol

from redrive.scheduler.task import Task


class Runnable(Protocol):
    """Something that a policy can pick: a thread or task that is ready, or an answer that could come."""

    @property
    def task(self) -> Task: ...


class Policy(Protocol):
    """Decides what runs next whenever there is a choice. One instance serves one run."""

    def pick(self, runnable: Sequence[Runnable]) -> int:
        """The index of the one to run next, among two or more. 0 is the longest waiting."""
