"""Runs housekeeping as the world, whoever sets it off, so that it is neither logged nor compared.

That covers garbage collection, log handlers and one-off questions about the machine. A forked child leaves
the run.
"""

import ctypes.util
import gc
import logging
import os
import platform
import threading
import uuid
from typing import Any

from redrive.engine.run.calls import BODY
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import Task, ambient, here


class _Collecting(threading.local):
    """The task that the garbage collector has interrupted on this thread."""

    instead_of: Task | None = None


_collecting = _Collecting()


def _before_collection(phase: str, info: object) -> None:
    """Leaves the task while the garbage collector runs, since it can start anywhere.

    Neither finalizers nor other libraries' callbacks, which read clocks, may count as the agent's steps. So
    our two callbacks come first and last.
    """
    if phase == "start":
        _collecting.instead_of, here.task = here.task, None
        if gc.callbacks[-1] is not _after_collection:
            gc.callbacks[:] = [
                *(each for each in gc.callbacks if each is not _after_collection),
                _after_collection,
            ]


def _after_collection(phase: str, info: object) -> None:
    if phase == "stop":
        here.task, _collecting.instead_of = _collecting.instead_of, None


def _leave_run() -> None:
    here.task = here.thread = None
    BODY.set(None)


def adapt(patch: Patch) -> None:
    patch.then(gc.callbacks.insert, 0, _before_collection)
    patch.then(os.register_at_fork, after_in_child=_leave_run)
    # A record is made by the agent, so its time replays. Where it goes is the world's business.
    functions: list[tuple[Any, str]] = [
        (logging.Handler, "handle"),
        # These ask the machine about itself once a process, through a subprocess.
        (platform, "architecture"),
        (vars(platform.uname_result)["processor"], "func"),
        (ctypes.util, "find_library"),
        (uuid, "getnode"),
    ]
    for owner, name in functions:
        patch.set(owner, name, ambient(patch.get(owner, name)))


def adapt_ssl(ssl: Any, patch: Patch) -> None:
    """Certificates are the machine's own, and libraries make one context for the whole process."""
    patch.wrap(ssl, "create_default_context", ambient)
