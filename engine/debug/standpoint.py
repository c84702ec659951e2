"""The half of a session that looks: the selected task and frame, and the questions to ask there."""

import weakref
from typing import Any

from redrive.engine import history
from redrive.engine.debug.index import Index
from redrive.engine.debug.places import Frame, Stop, TaskState
from redrive.engine.debug.travel import Travel
from redrive.store import codec
from redrive.store.errors import RedriveError


class Standpoint:
    stop: Stop
    # The selected task, and the selected frame's place in its stack.
    task: str
    level: int
    _stack: list[Frame]
    _travel: Travel
    _index: Index
    _close: "weakref.finalize[Any, Any]"

    @property
    def seq(self) -> int:
        return self._travel.position.seq

    @property
    def event(self) -> history.Event:
        return self._event(self.seq)

    def _event(self, seq: int) -> history.Event:
        event = self._index.event(seq)
        return history.Event(event.seq, event.kind, event.task, event.time, event.data)

    def tasks(self) -> list[TaskState]:
        """Those that are alive, each before the ones that it started."""
        tasks: list[TaskState] = self._request("tasks")
        return tasks

    def calls(self) -> list[history.Event]:
        """Those in flight."""
        return [self._event(seq) for seq in self._index.in_flight(self.seq)]

    def select(self, task: str | None = None, level: int | None = None) -> Frame:
        """A task, and a level of its stack: the innermost of the user's own frames unless given."""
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
        """Its value as text, after whatever it printed. With `width`, on several lines if need be."""
        return str(self._ask("show", expression, width, False))

    def eval(self, expression: str) -> Any:
        """A copy of its value, as the log would keep it."""
        return codec.decode(self._ask("value", expression))

    def _ask(self, question: str, *args: Any) -> Any:
        seqs = [self.seq, *filter(None, [self._index.call_of(self.seq)])]
        event, *call = self._index.whole(seqs)
        return self._request(
            "ask", question, self.task, self.level, (event, call[0] if call else None), *args
        )

    def _request(self, *request: Any) -> Any:
        self._check_open()
        return self._travel.ask(*request)

    def _check_open(self) -> None:
        if not self._close.alive:
            raise RedriveError("This session is closed.")
