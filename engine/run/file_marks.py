"""Marks for what a recording decided about a file by its secrets, which a replay lacks."""

from typing import TypeAlias

import attrs

from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.task import Task
from redrive.store.events import FileMark, MarkType

# The numbers of each mark, by its task, the file's name, which use of that name it was, and the decision.
Decisions: TypeAlias = dict[tuple[str, str, int, str], list[int]]


def decision_in(mark: FileMark) -> Decisions:
    return {(mark.task, mark.name, mark.nth, mark.what): mark.numbers}


@attrs.frozen
class Marks:
    """Reads and writes the marks of one opening of a file."""

    run: ActiveRun
    task: Task
    name: str
    nth: int

    def recorded(self, what: str) -> list[int] | None:
        return self.run.files.decisions.get((self.task.path, self.name, self.nth, what))

    def add(self, what: str, *numbers: int) -> None:
        self.run.mark(
            self.task, MarkType.FILE, name=self.name, nth=self.nth, what=what, numbers=list(numbers)
        )

    def warn(self, text: str) -> None:
        self.run.warn_of(self.task, MarkType.LEAK, text)
