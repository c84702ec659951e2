"""Brings every runtime under the baton."""

import asyncio
import queue
import threading
from concurrent.futures import Future
from typing import Any

import trio

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.rebinding import Replacement
from redrive.scheduler.runtimes import (
    asyncio_hooks,
    early_locks,
    locks,
    pools,
    threads,
    trio_loop,
    trio_private,
    trio_workers,
)


def install() -> list[tuple[Any, Any]]:
    """Gives the functions that are still to be replaced wherever they are bound."""
    trio_private.check()
    for module in (locks, threads, pools, trio_workers, asyncio_hooks):
        module.install()
    # An agent that broadcasts keeps its subscribers in a set.
    subscribers = asyncio.Queue, asyncio.Event, queue.Queue, trio.MemorySendChannel
    for cls in (trio.lowlevel.Task, trio.CancelScope, threading.Thread, Future, *subscribers):
        hash_stably(cls)
    return [
        (trio.run, trio_loop.run),
        *early_locks.replacements(),
        (asyncio.all_tasks, Replacement(asyncio.all_tasks, asyncio_hooks.all_tasks)),
        (asyncio.as_completed, Replacement(asyncio.as_completed, asyncio_hooks.as_completed)),
    ]
