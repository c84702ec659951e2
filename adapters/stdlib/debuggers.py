"""Keeps debuggers from disturbing a run: pdb, pydevd, and the trace function that they set.

A debugger's prompt is not a call, and what it shows is not the agent's output. Whether one is tracing is a
read, since code behaves differently then: python-dotenv, for one, looks for its file elsewhere.
"""

import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from redrive.engine.guard import client
from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, ambient, here

_PYDEVD = (
    *("do_wait_suspend", "set_suspend", "notify_thread_created", "notify_thread_not_alive"),
    *("apply_files_filter", "in_project_scope", "get_file_type"),
    *("handle_breakpoint_condition", "handle_breakpoint_expression"),
)
_TRACING_FOR_REAL = re.compile(r"(redrive|_?pydev\w*|debugpy|bdb|pdb|coverage|threading)(\.|$)")


class _Tracers(threading.local):
    """What this thread's agent has set with `sys.settrace`, and has been shown by `sys.gettrace`."""

    # The one that the agent set itself, which is its own state.
    own: Any = None
    # What it was last given, and the one that this stood for.
    shown: Any = None
    hidden: Any = None


_tracers = _Tracers()


def _is_for_real() -> bool:
    """Whether the caller, past the handler and its `Replacement`, is a debugger or redrive itself."""
    caller = sys._getframe(2).f_back
    return caller is None or bool(_TRACING_FOR_REAL.match(caller.f_globals.get("__name__") or ""))


def _without_ours(tracer: Any) -> Any:
    """Skips redrive's own trace functions, each of which keeps the one that it displaced as `other`."""
    while str(getattr(tracer, "__module__", "")).startswith("redrive."):
        tracer = getattr(tracer, "other", None)
    return tracer


def _stand_in(*event: object) -> None:
    """A trace function to show in a run that was traced when it was recorded, and is not now."""


def _gettrace(original: Callable[[], Any]) -> Any:
    real = original()
    if _is_for_real():
        return real
    shown = _without_ours(real)
    if shown is None or shown is not _tracers.own:
        is_traced = shown is not None
        was_traced = read("sys.gettrace", lambda: is_traced, lambda made_up: is_traced, Kind.SETTING)
        shown = (shown if is_traced else _stand_in) if was_traced else None
    if shown is None or shown is not _tracers.own:
        _tracers.shown, _tracers.hidden = shown, real
    return shown


def _settrace(original: Callable[[Any], None], tracer: Any, /) -> None:
    """An agent that puts back what it was given must not switch the debugger off."""
    if not _is_for_real():
        if tracer is _tracers.shown:
            tracer = _tracers.hidden
        else:
            _tracers.own = tracer
    original(tracer)


def adapt(patch: Patch) -> None:
    handlers: dict[Any, Any] = {sys.gettrace: _gettrace, sys.settrace: _settrace}
    # An IDE's debugger has put its own in place, which objects to being called from here.
    patch.rebind(*for_agent({each: handler for each, handler in handlers.items() if inspect.isbuiltin(each)}))


def adapt_pdb(pdb: Any, patch: Patch) -> None:
    original = pdb.Pdb.set_trace

    @functools.wraps(original)
    def set_trace(self: Any, frame: FrameType | None = None, **options: Any) -> Any:
        frame, task = frame or sys._getframe(1), here.task
        if not (task and (run := current_run())):
            return original(self, frame, **options)
        with acting_as(None):
            from redrive.engine.debug.pausing import pause

            return pause(run, task, frame)

    patch.set(pdb.Pdb, "set_trace", set_trace)
    for name in ("__init__", "reset", "message", "interaction"):
        patch.wrap(pdb.Pdb, name, ambient)


def adapt_pydevd(pydevd: Any, patch: Patch) -> None:
    """Adapts the debugger of VS Code and PyCharm, which waits for the user on the thread that it stopped."""
    for name in _PYDEVD:
        # Each IDE ships a copy of its own, with no version, and with only some of these.
        if name in vars(pydevd.PyDB):
            patch.wrap(pydevd.PyDB, name, _unless_guarded if "suspend" in name else ambient)


def _unless_guarded(suspend: Any) -> Any:
    """Skips a suspension in a guarded fork, which has the IDE's breakpoints but cannot hear from the IDE."""
    return ambient(lambda *args, **kwargs: None if client.is_supervised else suspend(*args, **kwargs))
