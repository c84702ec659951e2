"""Whether a debugger is tracing is a read: python-dotenv, for one, then looks for its file elsewhere."""

import inspect
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.rebinding import Replacement

_TRACING_FOR_REAL = re.compile(r"(redrive|_?pydev\w*|debugpy|bdb|pdb|coverage|threading)(\.|$)")


class _Tracers(threading.local):
    # The one that the agent set itself, which is its own state.
    own: Any = None
    # What it was last given, and the one that this stood for.
    shown: Any = None
    hidden: Any = None


_tracers = _Tracers()


def _is_for_real() -> bool:
    """Past the handler and its `Replacement`."""
    caller = sys._getframe(2).f_back
    return caller is None or bool(_TRACING_FOR_REAL.match(caller.f_globals.get("__name__") or ""))


def _without_ours(tracer: Any) -> Any:
    """The debugger's keeps the one that it displaced as `other`."""
    while str(getattr(tracer, "__module__", "")).startswith("redrive."):
        tracer = getattr(tracer, "other", None)
    return tracer


def _stand_in(*event: object) -> None:
    """For a run that was traced when it was recorded, and is not now."""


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


def replacements() -> list[tuple[Any, Any]]:
    handlers: dict[Any, Any] = {sys.gettrace: _gettrace, sys.settrace: _settrace}
    # An IDE's debugger has put its own in place, which objects to being called from here.
    return [
        (each, Replacement(each, handler)) for each, handler in handlers.items() if inspect.isbuiltin(each)
    ]
