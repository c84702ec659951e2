"""Starting a process in the way that `multiprocessing` does, of which Python's audit hooks do not hear."""

import sys
from collections.abc import Callable

from redrive.adapters.remote import leak
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import for_agent
from redrive.scheduler.task import acting_as

# From `_spawn` up to whoever called `multiprocessing.util.spawnv_passfds`.
_DEPTH = 3


def _spawn(original: Callable[..., int], *args: object) -> int:
    # Making a lock or a queue starts that process, which runs none of the agent's code.
    if sys._getframe(_DEPTH).f_globals.get("__name__") != "multiprocessing.resource_tracker":
        leak("starting a process")
    with acting_as(None):
        return original(*args)


def adapt(patch: Patch) -> None:
    patch.rebind(*for_agent({patch.module("_posixsubprocess").fork_exec: _spawn}))
