"""pdb's commands, for an agent that must not notice them.

pdb's own tracer would run as the agent, on one thread, and step into the scheduler. So this one is fed ticks.
"""

import ctypes
import dis
import pdb
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

from redrive.engine.debug.ticks import Tick
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.task import Task
from redrive.scheduler.unwinding import EDGE

Stack = list[tuple[FrameType, int]]


def callers(frame: FrameType) -> Stack:
    """The user's frames of the running task, outermost first."""
    stack = []
    for each, line in traceback.walk_stack(frame):
        if each.f_code.co_qualname == EDGE:
            break
        if is_users_frame(each) or each is frame:
            stack.append((each, line))
    return stack[::-1]


class Stepper(pdb.Pdb):
    """A `pdb.Pdb` that is driven by `on_tick`, and stops only in the user's code."""

    def __init__(self, apart: Callable[[], AbstractContextManager[Any]], console: Any = None) -> None:
        """Commands run inside `apart()`. With no `console` it talks to the terminal."""
        super().__init__(stdin=console, stdout=console, nosigint=True, readrc=console is None)
        self.reset()
        self.use_rawinput = console is None
        # Whether the user has left, and whether by `quit`.
        self.is_done = self.has_quit = False
        self._apart = apart
        self._shown: Stack = []
        self._level = 0
        self._task: Task | None = None
        # "step", "next", "return" or "continue", the frame that it is about, and the line to get to.
        self._mode: tuple[str, FrameType | None, int] = "step", None, 0

    def begin(self, task: Task | None, stack: Stack, level: int) -> None:
        self._task, self._shown, self._level = task, stack, level
        self.interaction(stack[level][0], None)

    def on_tick(self, tick: Tick) -> None:
        frame = tick.frame
        if frame is None or tick.kind == "call":
            return
        if tick.kind == "return" and not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            return
        if self._is_step_over(tick, frame) or (tick.kind == "line" and self._is_breakpoint(frame)):
            if tick.task is not self._task:
                self.message(f"[in task {tick.task.path}]")
            self._task, self._shown = tick.task, callers(frame)
            self._level = len(self._shown) - 1
            if tick.kind == "return":
                self.user_return(frame, tick.value)
            else:
                self.user_line(frame)

    def _is_step_over(self, tick: Tick, frame: FrameType) -> bool:
        """Whether the step ends here. Once its task has ended, the next line of any task will do."""
        mode, about, line = self._mode
        if mode == "continue":
            return False
        if tick.task is not self._task:
            return self._task is None or self._task.has_ended
        if frame is about and mode != "step":
            return tick.kind == "return" or (mode == "next" and frame.f_lineno >= line)
        return mode == "step" or all(each is not about for each, _ in traceback.walk_stack(frame))

    def _is_breakpoint(self, frame: FrameType) -> bool:
        if not self.breaks:
            return False
        with self._apart():
            return self.break_here(frame)

    def get_stack(self, frame: Any, tb: Any) -> tuple[Stack, int]:
        return self._shown, self._level

    def onecmd(self, line: str) -> bool:
        with self._apart():
            return super().onecmd(line)

    def default(self, line: str) -> None:
        super().default(line)
        if sys.version_info < (3, 13):
            # Python writes the variables back only for the frame that is being traced.
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self.curframe), 0)

    def set_step(self) -> None:
        self._mode = "step", None, 0

    def set_next(self, frame: FrameType) -> None:
        self._mode = "next", frame, 0

    def set_until(self, frame: FrameType, lineno: int | None = None) -> None:
        self._mode = "next", frame, lineno or frame.f_lineno + 1

    def set_return(self, frame: FrameType) -> None:
        self._mode = "return", frame, 0

    def set_continue(self) -> None:
        self._mode, self.is_done = ("continue", None, 0), not self.breaks

    def set_quit(self) -> None:
        self.is_done = self.has_quit = True

    def do_EOF(self, arg: str) -> Any:
        """With nobody there to ask, the agent goes on."""
        self.message("")
        self.is_done = True
        return True

    def do_print(self, arg: str) -> Any:
        return self.do_p(arg)

    def do_run(self, arg: str) -> Any:
        self.error("This command is not available in a run.")

    do_restart = do_debug = do_interact = do_run
