"""Work that belongs to the world, whoever sets it off: neither logged nor compared."""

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
    instead_of: Task | None = None


_collecting = _Collecting()


def _before_collection(phase: str, info: object) -> None:
    """The collector strikes anywhere, so its finalizers must not count as the agent's steps.

    Nor must other libraries' callbacks, which read clocks. So ours come first and last.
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
