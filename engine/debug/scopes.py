"""A frame of a re-drive, and its variables."""

import inspect
import linecache
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import attrs

from redrive.engine.debug.places import Frame
from redrive.scheduler.stacks import Origin, origin_of


def is_own(frame: FrameType) -> bool:
    return origin_of(frame.f_code.co_filename) is Origin.PROJECT


@attrs.frozen(eq=False)
class Scope:
    """Is safe to use in a fork, where the frames of other threads are freed memory."""

    task: str
    code: CodeType
    globals: dict[str, Any]
    variables: dict[str, Any]
    is_own: bool


class Live(NamedTuple):
    task: str
    frame: FrameType
    line: int

    @property
    def is_own(self) -> bool:
        return is_own(self.frame)

    def described(self) -> Frame:
        code, line = self.frame.f_code, self.line or 0
        text = linecache.getline(code.co_filename, line).strip()
        return Frame(self.task, code.co_name, code.co_filename, line, text, self.is_own, code.co_firstlineno)

    def scope(self) -> Scope:
        return Scope(self.task, self.frame.f_code, self.frame.f_globals, variables(self.frame), self.is_own)


def variables(frame: FrameType) -> dict[str, Any]:
    """A copy. Before Python 3.13 the frame keeps one too, which would make its values outlive their use."""
    own = frame.f_locals
    found, code = dict(own), frame.f_code
    # A traced frame has that copy written back.
    if sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED and frame.f_trace is None:
        for name in local_names(code):
            own.pop(name, None)
    return found


def local_names(code: CodeType) -> tuple[str, ...]:
    return *code.co_varnames, *code.co_cellvars, *code.co_freevars


def stand_in_frame(module: ModuleType) -> FrameType:
    """A frame with the module's variables, for when none of its code is running."""
    code = compile("__import__('sys')._getframe()", getattr(module, "__file__", None) or "<agent>", "eval")
    frame: FrameType = eval(code, vars(module))
    return frame
