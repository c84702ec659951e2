"""What a recording decided about a file by its secrets. A replay lacks those, and goes by these marks."""

from typing import TYPE_CHECKING, TypeAlias

import attrs

from redrive.scheduler.task import Task
from redrive.store.events import Event

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun

# The numbers of each mark, by its task, the file's name, which use of that name it was, and the decision.
Decisions: TypeAlias = dict[tuple[str, str, int, str], list[int]]


def decision_in(mark: Event) -> Decisions:
    data = mark.data
    return {(mark.task, data["name"], data["nth"], data["what"]): data["numbers"]}


@attrs.frozen
class Marks:
    """Those of one opening of a file."""

    run: "ActiveRun"
    task: Task
    name: str
    nth: int

    def recorded(self, what: str) -> list[int] | None:
        return self.run.file_decisions.get((self.task.path, self.name, self.nth, what))

    def add(self, what: str, *numbers: int) -> None:
        self.run.mark(self.task, "file", name=self.name, nth=self.nth, what=what, numbers=list(numbers))

    def warn(self, text: str) -> None:
        self.run.warn_of(self.task, "leak", text)
