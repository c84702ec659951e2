"""The interface between the scheduler and a rule for choosing."""

from collections.abc import Sequence
from typing import Protocol

from redrive.scheduler.task import Task


class Runnable(Protocol):
    @property
    def task(self) -> Task: ...


class Policy(Protocol):
    def pick(self, runnable: Sequence[Runnable]) -> int:
        """The index of the one to run next, among two or more. 0 is the longest waiting."""
