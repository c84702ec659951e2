"""The debugger's public interface: moving through a run, saying where to stop, and looking around."""

import os
import re
import sys
import weakref
from collections.abc import Callable
from typing import Any, Self

from redrive.engine.debug import evaluation
from redrive.engine.debug.index import Index, beyond
from redrive.engine.debug.navigator import Navigator
from redrive.engine.debug.points import Points
from redrive.engine.debug.positions import AtTheEdge, Frame, Position, Stop, TaskState
from redrive.engine.debug.replay_process import Progress
from redrive.engine.debug.search import Hit
from redrive.engine.debug.server import Job
from redrive.engine.logs import history
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.store import codec
from redrive.store.errors import RedriveError

# A note is given once, though the count at its end goes on growing.
_COUNT = re.compile(r", \d+ times$")


class Session:
    """A debugging session on one run, for one thread at a time. Each move returns a `Stop`."""

    stop: Stop
    # The selected task, and the selected frame's place in its stack.
    task: str
    level: int
    _stack: list[Frame]

    def __init__(self, job: Job, setup: ReplaySetup, spares: int, progress: Progress | None) -> None:
        log = setup.recording.log
        self._navigator = navigator = Navigator(job, setup, spares)
        navigator.progress = progress or navigator.progress
        self._close = weakref.finalize(self, _close, navigator, os.getpid())
        self._noted: set[str] = set()
        try:
            self._index = Index(log)
            navigator.task_at = self._index.task_at
            self._points = Points(self._index, navigator)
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
        """Ends the session's processes."""
        self._close()

    def goto(self, seq: int) -> Stop:
        """Moves to an event. A negative number counts from the end, as in a list."""
        if not -self.last - 1 <= seq <= self.last:
            raise RedriveError(f"Run {self.id} has no event {seq}: its last is {self.last}.")
        return self._move(lambda: Hit(Position(seq % (self.last + 1))))

    def next(self, count: int = 1, by: str | None = None) -> Stop:
        """Moves forward by `count` events, or by those that `by` names.

        `by` is what a breakpoint can be on, such as "model", or "task" for the selected task's events.
        """
        return self._step(count, by)

    def back(self, count: int = 1, by: str | None = None) -> Stop:
        """Moves back, as `next` moves forward."""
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
        """Moves to the next breakpoint or change of a watch, or else to the end."""
        return self._move(lambda: self._points.seek(is_backward=False))

    def reverse(self) -> Stop:
        """Moves back to the last breakpoint or change of a watch, or else to the start."""
        return self._move(lambda: self._points.seek(is_backward=True))

    def _move(self, find: Callable[[], Hit]) -> Stop:
        self._check_open()
        origin = self._navigator.position
        try:
            self._navigator.follow_edits()
            return self._arrive(find())
        except BaseException:
            self._navigator.fall_back(origin)
            raise

    def _arrive(self, hit: Hit) -> Stop:
        navigator = self._navigator
        view = navigator.go(hit.position)
        self.task, self._stack, self.level = view.task, view.stack, view.level
        notes = [note for note in view.notes if _COUNT.sub("", note) not in self._noted]
        self._noted.update(_COUNT.sub("", note) for note in notes)
        warnings, navigator.warnings = navigator.warnings, []
        barrier = navigator.barrier if self.seq < hit.position.seq else None
        hit = Hit(navigator.position) if barrier else hit
        self.stop = Stop(
            *(self.seq, self.task, self.frame, navigator.position.tick > 0, hit.breakpoints, hit.changes),
            failure=barrier.report if barrier else view.failure,
            notes=(*warnings, *notes),
        )
        return self.stop

    def break_(self, what: str = "", condition: str | None = None) -> int:
        """Sets a breakpoint and returns its number. With no `what`, it tries the condition at each event.

        A condition looks names up from the innermost frame outwards.
        """
        if not (what.strip() or condition):
            raise RedriveError("A breakpoint needs something to stop at, or a condition.")
        return self._points.add_breakpoint(what, condition, self.frame.file, self._lines).number

    def watch(self, expression: str) -> int:
        """Watches an expression and returns the watch's number.

        Its names are the selected frame's. One that does not exist yet is taken from the first frame that has
        it.
        """
        return self._watch(expression)[0]

    def _watch(self, expression: str) -> tuple[int, str | None]:
        evaluation.compiled(expression)
        locations, value = self._ask("locations", expression)
        return self._points.add_watch(expression.strip(), locations).number, value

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

        words, position = self._navigator.step_by_line(self.task, self.level, talk)
        say(words)
        return self._arrive(Hit(position))

    @property
    def seq(self) -> int:
        return self._navigator.position.seq

    @property
    def event(self) -> history.Event:
        return self._event(self.seq)

    def _event(self, seq: int) -> history.Event:
        event = self._index.event(seq)
        return history.Event(event.seq, event.kind, event.task, event.time, event.data)

    def tasks(self) -> list[TaskState]:
        """The live tasks, each before the ones that it started."""
        tasks: list[TaskState] = self._request("tasks")
        return tasks

    def calls(self) -> list[history.Event]:
        """The calls in flight."""
        return [self._event(seq) for seq in self._index.in_flight(self.seq)]

    def select(self, task: str | None = None, level: int | None = None) -> Frame:
        """Selects a task and a level of its stack: by default, the innermost of the user's own frames."""
        path = self.task if task is None else self._alive(task)
        stack = self.where(path)
        if level is None:
            level = max((at for at, frame in enumerate(stack) if frame.is_own), default=len(stack) - 1)
        if not 0 <= level < len(stack):
            raise RedriveError(f"There is no frame {level}: they go from 0 to {len(stack) - 1}.")
        self.task, self._stack, self.level = path, stack, level
        return self.frame

    def where(self, task: str | None = None) -> list[Frame]:
        """A task's stack, outermost first. In the selected task's, `level` is the selected frame's place."""
        return list(
            self._stack if task in (None, self.task) else self._request("stack", self._alive(task or ""))
        )

    def _alive(self, task: str) -> str:
        alive = [each.path for each in self.tasks()]
        path = self._index.find_task(task, alive)
        if path not in (*alive, self.stop.task):
            seqs = self._index.matching(f"task {path}")
            raise RedriveError(f"Task {path} is not alive here: its events are {seqs[0]} to {seqs[-1]}.")
        return path

    @property
    def frame(self) -> Frame:
        return self._stack[self.level]

    def source(self) -> list[str]:
        """The lines of the selected frame's file, as they are being run."""
        return self._lines(self.frame.file)

    def _lines(self, file: str) -> list[str]:
        lines: list[str] = self._request("lines", file)
        return lines

    def locals(self) -> dict[str, str]:
        """The selected frame's variables, as text."""
        found: dict[str, str] = self._ask("variables")
        return found

    def print(self, expression: str, *, width: int | None = None) -> str:
        """An expression's value as text, after whatever it printed. `width` allows several lines."""
        return str(self._ask("show", expression, width, False))

    def eval(self, expression: str) -> Any:
        """A copy of an expression's value, as the log would keep it."""
        return codec.decode(self._ask("value", expression))

    def _ask(self, question: str, *args: Any) -> Any:
        seqs = [self.seq, *filter(None, [self._index.call_of(self.seq)])]
        event, *call = self._index.whole(seqs)
        return self._request(
            "ask", question, self.task, self.level, (event, call[0] if call else None), *args
        )

    def _request(self, *request: Any) -> Any:
        self._check_open()
        return self._navigator.ask(*request)

    def _check_open(self) -> None:
        if not self._close.alive:
            raise RedriveError("This session is closed.")


def _close(navigator: Navigator, pid: int) -> None:
    # A fork's collector must not end the processes of its parent's session.
    if os.getpid() == pid:
        navigator.close()
        navigator.setup.recording.log.close()
