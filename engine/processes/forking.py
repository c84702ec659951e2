"""Forking a re-drive in the middle of whatever it was doing."""

import asyncio
import contextlib
import functools
import gc
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from redrive.engine.processes.child import Child


@functools.cache
def fork_handlers() -> list[list[Any]]:
    """The interpreter's lists of them, which only the collector can find, and only before `gc.freeze`."""

    def marker() -> None:
        pass

    os.register_at_fork(before=marker, after_in_child=marker, after_in_parent=marker)
    return [each for each in gc.get_referrers(marker) if type(each) is list]


def exact_copy(work: Callable[[Connection], object]) -> Child:
    """No handler runs. Some would wait for a lock that the agent holds, and others reseed or reset things."""
    loop = asyncio._get_running_loop()

    def in_copy(pipe: Connection) -> None:
        asyncio._set_running_loop(loop)
        work(pipe)

    with contextlib.ExitStack() as in_parent:
        for handlers in fork_handlers():
            in_parent.callback(handlers.extend, handlers[:])
            handlers.clear()
        # The collector would follow the frames of the threads that a fork leaves behind.
        if gc.isenabled():
            in_parent.callback(gc.enable)
            gc.disable()
        return Child(in_copy, is_first=False)
