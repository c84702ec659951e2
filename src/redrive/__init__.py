"""Record an AI agent, then replay it in exactly the recorded interleaving."""

import functools
import importlib
from typing import TYPE_CHECKING, Any, NoReturn

from redrive.store.system import IS_WINDOWS, USE_WSL

if TYPE_CHECKING:
    from redrive._api import areplay, load, record, replay
    from redrive._compare.comparison import compare
    from redrive._debugging import debug
    from redrive._exploring import explore
    from redrive._recording import stats
    from redrive._reexecuting import fork, rerun
    from redrive._resuming import resume
    from redrive._serving import arecord, start
    from redrive.engine.diagnostics import add_run_context
    from redrive.engine.divergence import Diverged
    from redrive.engine.history import Run
    from redrive.engine.reads import value
    from redrive.engine.resources import resource
    from redrive.engine.serving.mailbox import receive
    from redrive.engine.tools import idempotency_key, model, step, tag, tool
    from redrive.store.codec import register
    from redrive.store.errors import Disconnected, RedriveError

__all__ = [
    "Disconnected",
    "Diverged",
    "RedriveError",
    "Run",
    "add_run_context",
    "arecord",
    "areplay",
    "compare",
    "debug",
    "explore",
    "fork",
    "idempotency_key",
    "load",
    "model",
    "receive",
    "record",
    "register",
    "replay",
    "rerun",
    "resource",
    "resume",
    "start",
    "stats",
    "step",
    "tag",
    "tool",
    "value",
]

# Loaded on first use, so that the command line can restart itself before it pays for any import.
_HOMES = {
    "_api": "areplay load record replay",
    "_compare.comparison": "compare",
    "_debugging": "debug",
    "_exploring": "explore",
    "_recording": "stats",
    "_reexecuting": "fork rerun",
    "_resuming": "resume",
    "_serving": "arecord start",
    "engine.diagnostics": "add_run_context",
    "engine.divergence": "Diverged",
    "engine.history": "Run",
    "engine.reads": "value",
    "engine.resources": "resource",
    "engine.serving.mailbox": "receive",
    "engine.tools": "idempotency_key model step tag tool",
    "store.codec": "register",
    "store.errors": "Disconnected RedriveError",
}

# These read or re-drive runs.
_NOT_ON_WINDOWS = ("areplay", "compare", "debug", "explore", "fork", "load", "replay", "rerun", "resume")


def _refuse_on_windows(name: str, /, *args: object, **kwargs: object) -> NoReturn:
    from redrive.store.errors import RedriveError

    raise RedriveError(f"redrive.{name} does not work on Windows: {USE_WSL}.")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if IS_WINDOWS and name in _NOT_ON_WINDOWS:
            # Only when called, so that a module which imports it still loads.
            return functools.partial(_refuse_on_windows, name)
        for home, names in _HOMES.items():
            if name in names.split():
                found = globals()[name] = getattr(importlib.import_module(f"redrive.{home}"), name)
                return found
        raise AttributeError(f"module 'redrive' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
