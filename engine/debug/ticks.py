"""Follows the agent line by line, on all its threads, for as long as that is wanted.

A tick is a line, a call or a return in the user's own code, or a change of task.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from redrive.scheduler.core import Scheduler
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.task import Task, acting_as, here
from redrive.scheduler.unwinding import EDGE


@attrs.frozen
class Tick:
    """One line, call, return or change of task."""

    task: Task
    # None at a change of task, and just before an event.
    frame: FrameType | None = None
    # "line", "call" or "return", as for `sys.settrace`.
    kind: str = ""
    value: Any = None
    # The line that the frame was at until now.
    last_line: int = 0


class _OnFrame:
    """The trace function of one frame. It passes opcodes on to `other`, the function that it replaced."""

    __slots__ = ("line", "other", "ticks")

    def __init__(self, ticks: "Ticks", other: Any, line: int) -> None:
        self.ticks, self.other, self.line = ticks, other, line

    def __call__(self, frame: FrameType, kind: str, value: Any) -> Any:
        if kind == "opcode":
            if self.other:
                self.other(frame, kind, value)
        elif kind != "exception":
            last, self.line = self.line, frame.f_lineno
            self.ticks.tick(frame, kind, value, last)
        return self


class _OnThread:
    """The trace function of one thread. `other` switches threads for a finding of `explore --preempt`."""

    def __init__(self, ticks: "Ticks", other: Any) -> None:
        self.ticks, self.other = ticks, other

    def __call__(self, frame: FrameType, kind: str, value: Any) -> Any:
        ticks = self.ticks
        if ticks.is_on and ticks.scheduler.over:
            ticks.turn_off()
        if not ticks.is_on:
            sys.settrace(self.other)
        if self.other:
            self.other(frame, kind, value)
        if not ticks.is_on:
            return None
        if not is_users_frame(frame):
            if here.task is not ticks.task:
                ticks.tick(None, "", None, 0)
            return None
        ticks.follow(frame)
        return frame.f_trace(frame, kind, value)  # type: ignore[misc]


class Ticks:
    """Turns tracing on and off for all the agent's threads, and calls `on_tick` at each tick."""

    def __init__(self, scheduler: Scheduler, on_tick: Callable[[Tick], None]) -> None:
        self.is_on = False
        self.task: Task | None = None
        self.scheduler, self._on_tick = scheduler, on_tick

    def turn_on(self) -> None:
        self.is_on, self.scheduler.on_turn = True, self._trace_this_thread
        # Or the rest of its line would count as the work of whoever ran before.
        self.scheduler.on_switched_back = lambda: self.tick(None, "", None, 0)
        self._trace_this_thread()

    def turn_off(self) -> None:
        """Each thread stops tracing at its next call."""
        self.is_on, self.task, self.scheduler.on_turn = False, None, None

    def _trace_this_thread(self) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_qualname != EDGE:
            if is_users_frame(frame):
                self.follow(frame)
            frame = frame.f_back
        tracer = sys.gettrace()
        if not isinstance(tracer, _OnThread):
            sys.settrace(_OnThread(self, tracer))
        else:
            tracer.ticks = self

    def follow(self, frame: FrameType) -> None:
        other: Any = frame.f_trace
        frame.f_trace = _OnFrame(self, other.other if isinstance(other, _OnFrame) else other, frame.f_lineno)
        frame.f_trace_lines = True

    def tick(self, frame: FrameType | None, kind: str, value: Any, last_line: int) -> None:
        task, scheduler = here.task, self.scheduler
        if self.is_on and task and task.scheduler is scheduler and not scheduler.over:
            self.task = task
            with acting_as(None):
                self._on_tick(Tick(task, frame, kind, value, last_line))
