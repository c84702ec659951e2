"""Record an AI agent, then replay it in exactly the recorded interleaving.

PYTEST_DONT_REWRITE, or `redrive record pytest` would be warned that this plugin is imported already.
"""

import functools
import importlib
from typing import TYPE_CHECKING, Any, NoReturn

from redrive.store.system import IS_WINDOWS, USE_WSL

if TYPE_CHECKING:
    from redrive._api.compare import compare
    from redrive._api.debug import debug
    from redrive._api.explore import explore
    from redrive._api.record import record, stats
    from redrive._api.replay import areplay, load, replay
    from redrive._api.rerun import fork, rerun
    from redrive._api.resume import resume
    from redrive._api.serve import arecord, start
    from redrive._hosting.wrapping import asgi, wsgi
    from redrive.engine.logs.history import Run
    from redrive.engine.run.divergence import Diverged
    from redrive.engine.run.log_context import add_run_context
    from redrive.engine.run.reads import value
    from redrive.engine.serving.mailbox import receive
    from redrive.engine.tools.decorators import idempotency_key, model, step, tag, tool
    from redrive.engine.tools.resources import resource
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
    "asgi",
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
    "wsgi",
]

# Loaded on first use, so that the command line can restart itself before it pays for any import.
_HOMES = {
    "_api.compare": "compare",
    "_api.debug": "debug",
    "_api.explore": "explore",
    "_api.record": "record stats",
    "_api.replay": "areplay load replay",
    "_api.rerun": "fork rerun",
    "_api.resume": "resume",
    "_api.serve": "arecord start",
    "_hosting.wrapping": "asgi wsgi",
    "engine.run.log_context": "add_run_context",
    "engine.run.divergence": "Diverged",
    "engine.logs.history": "Run",
    "engine.run.reads": "value",
    "engine.tools.resources": "resource",
    "engine.serving.mailbox": "receive",
    "engine.tools.decorators": "idempotency_key model step tag tool",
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
