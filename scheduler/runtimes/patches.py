"""The patches that bring threads, asyncio and trio under the baton."""

import functools
import queue
import threading
from concurrent.futures import Future
from typing import Any

import trio

from redrive.scheduler import real
from redrive.scheduler.core import scheduler_of
from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.registry import Misfit
from redrive.scheduler.runtimes.asyncio import hooks
from redrive.scheduler.runtimes.threads import locks, pools, threads
from redrive.scheduler.runtimes.trio import loop, private
from redrive.scheduler.task import acting_as, here


def adapt_python(patch: Patch) -> None:
    for module in (locks, threads, pools, hooks):
        module.adapt(patch)
    locks.adapt_early_locks(patch)
    for cls in (threading.Thread, Future, queue.Queue):
        hash_stably(patch, cls)


def adapt_trio(patch: Patch) -> None:
    private.resolve(patch)
    loop.adapt(patch)
    for cls in (trio.lowlevel.Task, trio.CancelScope, trio.MemorySendChannel):
        hash_stably(patch, cls)
    patch.rebind((trio.run, loop.run))


def do_without_trio(patch: Patch, misfit: Misfit) -> None:
    """For a trio that does not fit: only an agent that calls `trio.run` is then stopped or warned of."""

    @functools.wraps(trio.run, updated=())
    def run(*args: Any, **options: Any) -> Any:
        if task := here.task:
            with acting_as(None):
                scheduler_of(task).world.cannot_schedule(misfit)
        return real.trio_run(*args, **options)

    patch.rebind((trio.run, run))
