"""The agent may move into a folder that it has made, and that a replay therefore lacks."""

import os
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib import folders
from redrive.engine.calls import current_run
from redrive.engine.reads import read
from redrive.engine.run import ActiveRun
from redrive.scheduler import rebinding

# For each run whose agent has moved: whether the process could follow.
_followed: weakref.WeakKeyDictionary[ActiveRun, bool] = weakref.WeakKeyDictionary()


def _chdir(original: Callable[..., Any], path: Any) -> None:
    run, file = current_run(), folders.named(path)
    if run is None or file is None:
        original(path)
        return
    moved: list[None] = []
    file.look("enter", lambda: moved.append(original(path)))
    try:
        if not moved:
            original(path)
        _followed[run] = True
    except OSError:
        _followed[run] = False


def _getcwd(original: Callable[[], str]) -> Any:
    """Today's folder where there is one, since a run may be replayed in another checkout."""
    run = current_run()
    if run is None or run not in _followed:
        return original()
    logged = read("working folder", original, lambda made_up: original())
    return original() if _followed[run] else logged


def replacements() -> list[tuple[Any, Any]]:
    return rebinding.for_agent({os.chdir: _chdir, os.getcwd: _getcwd})
