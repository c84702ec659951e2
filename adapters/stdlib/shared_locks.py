"""Logs the waits for locks, semaphores and limiters that a run may share with the rest of its process."""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import trio

from redrive.engine.run import waits
from redrive.scheduler.origins import is_users_frame
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.threads import locks
from redrive.scheduler.task import Task, here


def _async(
    patch: Patch, cls: Any, name: str, is_taken: Callable[[Any], Any], method: str = "acquire"
) -> None:
    acquire, take = getattr(cls, method), getattr(cls, f"{method}_nowait", None)

    @functools.wraps(acquire)
    async def shared(self: Any, *args: Any, **kwargs: Any) -> Any:
        task = here.task
        if task is None or not task.scheduler.shares_process:
            return await acquire(self, *args, **kwargs)
        return await waits.aacquire(
            task,
            name,
            lambda: bool(is_taken(self)),
            lambda: acquire(self, *args, **kwargs),
            take and (lambda: take(self, *args, **kwargs)),
        )

    patch.set(cls, method, shared)


def _limiter_is_taken(limiter: Any) -> bool:
    return bool(limiter.available_tokens <= 0 or limiter.statistics().tasks_waiting)


def _threads_semaphore(patch: Patch) -> None:
    acquire = threading.Semaphore.acquire

    @functools.wraps(acquire)
    def shared(self: Any, blocking: bool = True, timeout: float | None = None) -> bool:
        task = here.task
        if task is None or not task.scheduler.shares_process or not is_users_frame(sys._getframe(1)):
            return acquire(self, blocking, timeout)
        return waits.acquire(
            task, "a semaphore", lambda: acquire(self, False), lambda: acquire(self, blocking, timeout)
        )

    for name in ("acquire", "__enter__"):
        patch.set(threading.Semaphore, name, shared)


def _threads_lock(task: Task, lock: locks.Lock, blocking: bool, timeout: float) -> bool | None:
    """Logs a wait for the user's own lock.

    A library's are brief, and differ between a cold and a warm process.
    """
    caller = sys._getframe(2)
    if caller.f_code.co_qualname == "_RLock.acquire" and caller.f_back:
        caller = caller.f_back
    if not is_users_frame(caller):
        return None
    return waits.acquire(task, "a lock", lambda: lock.take(False, -1), lambda: lock.take(blocking, timeout))


def _is_locked_or_awaited(lock: Any) -> Any:
    return lock.locked() or lock.statistics().tasks_waiting


def adapt(patch: Patch) -> None:
    patch.need(asyncio.Lock, "_waiters")
    patch.need(threading, "_RLock")
    _async(patch, asyncio.Lock, "a lock", lambda lock: lock.locked() or lock._waiters)
    _async(patch, asyncio.Semaphore, "a semaphore", lambda semaphore: semaphore.locked())
    _threads_semaphore(patch)
    patch.set(locks, "in_company", _threads_lock)


def adapt_trio(patch: Patch) -> None:
    for cls in (trio.Lock, trio.StrictFIFOLock):
        _async(patch, cls, "a lock", lambda lock: lock.locked())
    _async(patch, trio.Semaphore, "a semaphore", lambda semaphore: not semaphore.value)
    _async(patch, trio.CapacityLimiter, "a limiter", _limiter_is_taken, "acquire_on_behalf_of")


def adapt_anyio(backend: Any, patch: Patch) -> None:
    # Before these were the backend's, one class of each served both backends.
    home = backend if patch.has(backend, "Lock", since="4.6") else patch.module("anyio")
    _async(patch, home.Lock, "a lock", _is_locked_or_awaited)
    _async(
        patch, home.Semaphore, "a semaphore", lambda each: not each.value or each.statistics().tasks_waiting
    )
    _async(patch, backend.CapacityLimiter, "a limiter", _limiter_is_taken, "acquire_on_behalf_of")
