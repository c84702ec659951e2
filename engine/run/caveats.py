"""What a run's user must be told about it: leaks, and whatever else a replay cannot repeat or check."""

from collections.abc import Callable
from typing import Protocol

from redrive.engine.run.diagnostics import warn
from redrive.engine.run.journal import Journal
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.task import Task
from redrive.store.events import MarkType


class _Run(Protocol):
    id: str
    journal: Journal
    secrets: Secrets

    def is_live(self) -> bool: ...


class Caveats:
    """Collects one run's caveats. Each is logged once as a mark, and a live run also warns of it."""

    def __init__(self, run: _Run) -> None:
        self._run = run
        # Why this run cannot be replayed exactly.
        self.flaws: list[str] = []
        # Those, and whatever else its user should know.
        self.notes: list[str] = []
        # Of the notes, what a replay should check and cannot, and what it is known not to check.
        self.unchecked: list[str] = []
        self.unlogged: list[str] = []
        # For a run that nobody will replay.
        self.is_quiet = False
        self.has_leaked = self.has_logged_interrupt = self.is_inexact = False
        self._postponed: list[Callable[[], None]] = []

    def warn_of(self, task: Task, type: str, text: str, **fields: str) -> None:
        """Reports a flaw. With the type "unchecked", no replay of this run passes."""
        run = self._run
        self.has_leaked |= type in (MarkType.LEAK, MarkType.INEXACT)
        if (text := run.secrets.scrub_text(text)) not in self.flaws:
            self.flaws.append(text)
            self.notes.append(text)
            if type == MarkType.UNCHECKED:
                self.unchecked.append(text)
            run.journal.mark(task, type, text=text, **fields)
            if run.is_live() and not self.is_quiet:
                warn(f"run {run.id} is not fully replayable: {text}", run=run.id, task=task.path)

    def note(self, task: Task, type: str, text: str, *, is_quiet: bool = False) -> None:
        """Reports what keeps no replay from passing. With the type "unlogged", none is called faithful."""
        run = self._run
        if (text := run.secrets.scrub_text(text)) not in self.notes:
            self.notes.append(text)
            if type == MarkType.UNLOGGED:
                self.unlogged.append(text)
            run.journal.mark(task, type, text=text)
            if run.is_live() and not (is_quiet or self.is_quiet):
                warn(f"in run {run.id}, {text}", run=run.id, task=task.path)

    def once_begun(self, report: Callable[[], None]) -> None:
        """Holds a report back until the log has its start event, as one about the agent's arguments is."""
        if self._run.id:
            report()
        else:
            self._postponed.append(report)

    def begin(self) -> None:
        while self._postponed:
            self._postponed.pop(0)()
