"""Adapts aiosqlite, which async savers and sessions use, so that no thread serves both agent and world.

A connection's own thread stays the agent's, and bodies that share the connection get another.
"""

import _thread
import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here


def adapt(package: Any, patch: Patch) -> None:
    patch.need(package.Connection, "_running")
    patch.wrap(package.Connection, "_execute", _on_the_callers_side)
    patch.wrap(package, "connect", _shareable)
    # If it was imported before the first run, it holds the native queue, which would keep the baton.
    patch.set(package.core, "SimpleQueue", queue.SimpleQueue)


def _shareable(connect: Any) -> Any:
    def connecting(*args: Any, **options: Any) -> Any:
        if not here.task:
            return connect(*args, **options)
        connection = connect(*args, **options | {"check_same_thread": False})
        with acting_as(None):
            connection._redrive_world = ThreadPoolExecutor(1), _thread.allocate_lock()
        return connection

    return connecting


def _on_the_callers_side(execute: Any) -> Any:
    async def executing(connection: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(connection, "_redrive_world"):
            return await execute(connection, fn, *args, **kwargs)
        worker, one_at_a_time = connection._redrive_world

        def job() -> Any:
            with one_at_a_time:
                return fn(*args, **kwargs)

        # The original has the words for a closed connection.
        if here.task or not connection._running:
            return await execute(connection, job)
        # What has been queued is done, even if the caller gives up.
        return await asyncio.shield(asyncio.wrap_future(worker.submit(job)))

    return executing
