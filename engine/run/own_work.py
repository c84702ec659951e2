"""Tells whether redrive is halfway through work of its own on this thread, which no switch may split.

Most of that work runs as the world, where no switch is offered. The rest can still come to a lock, or to code
that is not redrive's: a finalizer, a `__hash__`, a generated constructor.
"""

import functools
import sys
import weakref
from types import FrameType

from redrive.scheduler.preemption.switches import offer_switch
from redrive.scheduler.unwinding import EDGE, GUESTS_EDGES

_EDGES = GUESTS_EDGES | {EDGE, "ServedRun.within"}
# These keep the run's own state, and never hand control to the agent.
_KEEPERS = ("redrive.engine.", "redrive.scheduler.", "redrive.store.")
# But for these, which wrap or start the agent's code and expect it to wait.
_WRAPPERS = (
    *("redrive.engine.program.", "redrive.engine.serving.", "redrive.engine.tools."),
    *("redrive.engine.recorder", "redrive.engine.replayer", "redrive.engine.run.fills"),
    *("redrive.scheduler.patching.", "redrive.scheduler.runtimes.", offer_switch.__module__),
)
# Python calls these by itself, so even a wrapper does not expect to wait in one.
_IMPLICIT = frozenset({"__del__", "__eq__", "__hash__", "__repr__", "__bool__", "__len__", "__getattr__"})


def is_in_own_work() -> bool:
    """For a source that is deciding on a switch. Looks at the frames that led to the offer."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not offer_switch.__code__:
        frame = frame.f_back
    is_implicit = False
    while frame and (code := frame.f_code).co_qualname not in _EDGES:
        is_ours, is_keeper = _roles_of(str(frame.f_globals.get("__name__")))
        if is_keeper or (is_ours and is_implicit):
            return True
        is_implicit = not is_ours and (
            code.co_name in _IMPLICIT or code is weakref.finalize.__call__.__code__
        )
        frame = frame.f_back
    return False


@functools.cache
def _roles_of(module: str) -> tuple[bool, bool]:
    is_ours = module.startswith("redrive.") and not module.startswith("redrive.examples.")
    return is_ours, module.startswith(_KEEPERS) and not module.startswith(_WRAPPERS)
