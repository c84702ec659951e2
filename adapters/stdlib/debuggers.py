"""A debugger's work is the world's: its prompt is no call, and what it shows is not the agent's output."""

import functools
import sys
from types import FrameType
from typing import Any

from redrive.engine.guard import client
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, ambient, here

_PYDEVD = (
    *("do_wait_suspend", "set_suspend", "notify_thread_created", "notify_thread_not_alive"),
    *("apply_files_filter", "in_project_scope", "get_file_type"),
    *("handle_breakpoint_condition", "handle_breakpoint_expression"),
)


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
    """The debugger of VS Code and PyCharm. It waits for the user on the thread that it has stopped."""
    for name in _PYDEVD:
        # Each IDE ships a copy of its own, with no version, and with only some of these.
        if name in vars(pydevd.PyDB):
            patch.wrap(pydevd.PyDB, name, _unless_guarded if "suspend" in name else ambient)


def _unless_guarded(suspend: Any) -> Any:
    """A guarded fork has the IDE's breakpoints, but no way to hear from the IDE."""
    return ambient(lambda *args, **kwargs: None if client.is_supervised else suspend(*args, **kwargs))
