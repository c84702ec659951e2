"""Work that belongs to the world, whoever sets it off: neither logged nor compared."""

import ctypes.util
import gc
import logging
import os
import platform
import threading
import uuid
from typing import Any

from redrive.engine.calls import BODY
from redrive.scheduler.task import Task, ambient, here


class _Collecting(threading.local):
    instead_of: Task | None = None


_collecting = _Collecting()


def _around_collection(phase: str, info: object) -> None:
    """The collector strikes anywhere, so its finalizers must not count as the agent's steps."""
    if phase == "start":
        _collecting.instead_of, here.task = here.task, None
    else:
        here.task, _collecting.instead_of = _collecting.instead_of, None


def _leave_run() -> None:
    here.task = here.thread = None
    BODY.set(None)


def install() -> None:
    gc.callbacks.append(_around_collection)
    os.register_at_fork(after_in_child=_leave_run)
    # A record is made by the agent, so its time replays. Where it goes is the world's business.
    seams: list[tuple[Any, str]] = [
        (logging.Handler, "handle"),
        # These ask the machine about itself once a process, through a subprocess.
        (platform, "architecture"),
        (vars(platform)["_Processor"], "get"),
        (ctypes.util, "find_library"),
        (uuid, "getnode"),
    ]
    for owner, name in seams:
        setattr(owner, name, ambient(getattr(owner, name)))
