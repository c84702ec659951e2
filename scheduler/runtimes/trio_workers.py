"""trio's worker threads, and their way back into the loop."""

import threading
from collections.abc import Callable
from typing import Any

import outcome

from redrive.scheduler.patching import Patch
from redrive.scheduler.runtimes import threads, trio_loop, trio_private
from redrive.scheduler.runtimes.locks import SimpleQueue
from redrive.scheduler.task import here, name_of


def _start(job: Any, deliver: Any, name: str | None, fn: object, args: tuple[Any, ...]) -> bool:
    """A thread for each job: trio's cache of idle threads is shared with the world."""
    if here.task is None:
        return False
    thread = threading.Thread(target=lambda: deliver(outcome.capture(job)), name=name, daemon=True)
    threads.start_as(thread, here.task, name_of(fn, args))
    return True


def _take_callback(queue: object, fn: Callable[..., object], args: tuple[Any, ...]) -> bool:
    loop = trio_loop.LOOPS.get(id(queue))
    return loop is not None and loop.take_callback(fn, args)


def adapt(patch: Patch) -> None:
    trio_private.intercept_callbacks(patch, _take_callback)
    trio_private.intercept_workers(patch, _start, SimpleQueue)
