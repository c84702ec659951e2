"""A debugging session: the ways to move, and to say where to stop."""

import os
import re
import sys
import weakref
from collections.abc import Callable
from typing import Any, Self

from redrive.engine.debug import looking
from redrive.engine.debug.index import Index, beyond
from redrive.engine.debug.places import AtTheEdge, Position, Stop
from redrive.engine.debug.points import Points
from redrive.engine.debug.search import Hit
from redrive.engine.debug.server import Job
from redrive.engine.debug.spares import Progress
from redrive.engine.debug.standpoint import Standpoint
from redrive.engine.debug.travel import Travel
from redrive.engine.stage import Stage
from redrive.store.errors import RedriveError

# The notes of a replay count what they tell of.
_COUNT = re.compile(r", \d+ times$")


def _close(travel: Travel, pid: int) -> None:
    # A fork's collector must not end the processes of its parent's session.
    if os.getpid() == pid:
        travel.close()
        travel.stage.recording.log.close()


class Session(Standpoint):
    """Is for one thread at a time. Each move gives a `Stop`."""

    def __init__(self, job: Job, stage: Stage, spares: int, progress: Progress | None) -> None:
        log = stage.recording.log
        self._travel = travel = Travel(job, stage, spares)
        travel.progress = progress or travel.progress
        self._close = weakref.finalize(self, _close, travel, os.getpid())
        self._noted: set[str] = set()
        try:
            self._index = Index(log)
            travel.task_at = self._index.task_at
            self._points = Points(self._index, travel)
            self.id, self.last = log.id, self._index.last
            self.stop = self._arrive(Hit(Position()))
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<redrive session on run {self.id}, at event {self.seq} of {self.last}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends its processes."""
        self._close()

    def goto(self, seq: int) -> Stop:
        """A negative number counts from the end, as in a list."""
        if not -self.last - 1 <= seq <= self.last:
            raise RedriveError(f"Run {self.id} has no event {seq}: its last is {self.last}.")
        return self._move(lambda: Hit(Position(seq % (self.last + 1))))

    def next(self, count: int = 1, by: str | None = None) -> Stop:
        """`by` is what a breakpoint can be on, such as "model", or "task" for the selected one's events."""
        return self._step(count, by)

    def back(self, count: int = 1, by: str | None = None) -> Stop:
        return self._step(-count, by)

    def _step(self, count: int, by: str | None) -> Stop:
        if count == 0:
            raise RedriveError("A count must be at least 1.")
        by = f"task {self.task}" if by == "task" else by
        seqs = self._index.matching(by) if by and by != "event" else range(self.last + 1)
        # From a line after an event, the first step back is to that event.
        origin = self.seq + (count < 0 and self.stop.is_between)
        if beyond(seqs, origin, 1 if count > 0 else -1) is None:
            what = f"event of {by}" if by and by.startswith("task ") else by or "event"
            raise AtTheEdge(f"There is no {'later' if count > 0 else 'earlier'} {what}.")
        found = beyond(seqs, origin, count)
        return self.goto(seqs[-1 if count > 0 else 0] if found is None else found)

    def continue_(self) -> Stop:
        """To the next breakpoint or change of a watch, or else to the end."""
        return self._move(lambda: self._points.seek(is_backward=False))

    def reverse(self) -> Stop:
        """To the last breakpoint or change of a watch, or else to the start."""
        return self._move(lambda: self._points.seek(is_backward=True))

    def _move(self, find: Callable[[], Hit]) -> Stop:
        self._check_open()
        origin = self._travel.position
        try:
            self._travel.follow_edits()
            return self._arrive(find())
        except BaseException:
            self._travel.fall_back(origin)
            raise

    def _arrive(self, hit: Hit) -> Stop:
        travel = self._travel
        view = travel.go(hit.position)
        self.task, self._stack, self.level = view.task, view.stack, view.level
        notes = [note for note in view.notes if _COUNT.sub("", note) not in self._noted]
        self._noted.update(_COUNT.sub("", note) for note in notes)
        warnings, travel.warnings = travel.warnings, []
        barrier = travel.barrier if self.seq < hit.position.seq else None
        hit = Hit(travel.position) if barrier else hit
        self.stop = Stop(
            *(self.seq, self.task, self.frame, travel.position.tick > 0, hit.breakpoints, hit.changes),
            failure=barrier.report if barrier else view.failure,
            notes=(*warnings, *notes),
        )
        return self.stop

    def break_(self, what: str = "", condition: str | None = None) -> int:
        """Gives the breakpoint's number. With no `what`, the condition is tried at every event."""
        if not (what.strip() or condition):
            raise RedriveError("A breakpoint needs something to stop at, or a condition.")
        return self._points.add_breakpoint(what, condition, self.frame.file, self._lines).number

    def watch(self, expression: str) -> int:
        """Gives the watch's number. Its names are those of the selected frame."""
        return self._watch(expression)[0]

    def _watch(self, expression: str) -> tuple[int, str | None]:
        looking.compiled(expression)
        homes, value = self._ask("homes", expression)
        return self._points.add_watch(expression.strip(), homes).number, value

    def delete(self, number: int) -> None:
        if self._points.all.pop(number, None) is None:
            raise RedriveError(f"There is no breakpoint or watch {number}.")

    def pdb(self, read: Callable[[str], str] = input, write: Callable[[str], Any] | None = None) -> Stop:
        """Steps line by line with pdb's commands, until `quit`. `read` is given the prompt."""
        self._check_open()
        say = write or sys.stdout.write

        def talk(text: str) -> str:
            said, newline, prompt = text.rpartition("\n")
            say(said + newline)
            try:
                return f"{read(prompt)}\n"
            except EOFError:
                return "quit\n"

        words, position = self._travel.step_by_line(self.task, self.level, talk)
        say(words)
        return self._arrive(Hit(position))
