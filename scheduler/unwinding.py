"""Unwinding an agent that must not go on, even one that catches every exception."""

import sys
from types import FrameType
from typing import Any, NoReturn

# The frame that runs the agent. Those beyond it are the host's.
EDGE = "ActiveRun.drive"
# The same for a run that is a guest on its host's loop.
GUESTS_EDGES = frozenset({"AsyncioGuest.take_turn", "AsyncioGuest.step_body", "ServedRun.visit"})
_MACHINERY = ("redrive.", "trio.", "asyncio.", "outcome.", "threading", "contextlib")
# How often an agent may swallow the error and come back for more.
_PATIENCE = 1000


def raise_stop(error: BaseException) -> NoReturn:
    """Raises the error that stopped the run, more forcefully once the agent has swallowed it too often."""
    raised = error.__dict__["_raised"] = error.__dict__.get("_raised", 0) + 1
    if raised > _PATIENCE:
        _raise_in_handlers(error)
    raise error.with_traceback(None)


def _raise_in_handlers(error: BaseException) -> None:
    """Breaks a retry loop with a bare `except:`, by raising again from inside the handler."""

    def trace(frame: FrameType, event: str, arg: object) -> Any:
        handling = sys.exception() is error
        if event == "line" and handling and not frame.f_globals.get("__name__", "").startswith(_MACHINERY):
            raise error
        return trace

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_qualname != EDGE:
        frame.f_trace = trace
        frame = frame.f_back
    sys.settrace(lambda *_: None)
