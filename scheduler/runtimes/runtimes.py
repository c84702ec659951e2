"""Brings every runtime under the baton."""

import threading
from concurrent.futures import Future
from typing import Any

import trio

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.runtimes import locks, pools, threads, trio_loop, trio_private, trio_workers


def install() -> list[tuple[Any, Any]]:
    """Gives the functions that are still to be replaced wherever they are bound."""
    trio_private.check()
    for module in (locks, threads, pools, trio_workers):
        module.install()
    for cls in (trio.lowlevel.Task, trio.CancelScope, threading.Thread, Future):
        hash_stably(cls)
    return [(trio.run, trio_loop.run)]
