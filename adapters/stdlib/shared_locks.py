"""The locks and semaphores whose waits are logged when a run has company."""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import trio

from redrive.engine import waits
from redrive.scheduler.runtimes import anyio_on_asyncio, locks, trio_private
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import Task, here


def _async(cls: Any, name: str, is_taken: Callable[[Any], Any], method: str = "acquire") -> None:
    acquire, take = getattr(cls, method), getattr(cls, f"{method}_nowait", None)

    @functools.wraps(acquire)
    async def shared(self: Any, *args: Any, **kwargs: Any) -> Any:
        task = here.task
        if task is None or not task.scheduler.has_company:
            return await acquire(self, *args, **kwargs)
        return await waits.aacquire(
            task,
            name,
            lambda: bool(is_taken(self)),
            lambda: acquire(self, *args, **kwargs),
            take and (lambda: take(self, *args, **kwargs)),
        )

    setattr(cls, method, shared)


def _limiter_is_taken(limiter: Any) -> bool:
    return bool(limiter.available_tokens <= 0 or limiter.statistics().tasks_waiting)


def _threads_semaphore() -> None:
    acquire = threading.Semaphore.acquire

    @functools.wraps(acquire)
    def shared(self: Any, blocking: bool = True, timeout: float | None = None) -> bool:
        task = here.task
        if task is None or not task.scheduler.has_company or not _is_users(sys._getframe(1)):
            return acquire(self, blocking, timeout)
        return waits.acquire(
            task, "a semaphore", lambda: acquire(self, False), lambda: acquire(self, blocking, timeout)
        )

    cls: Any = threading.Semaphore
    cls.acquire = cls.__enter__ = shared


def _threads_lock(task: Task, lock: locks.Lock, blocking: bool, timeout: float) -> bool | None:
    """A library holds its locks briefly, and a cold process may take other ones than a warm one did."""
    caller = sys._getframe(2)
    if caller.f_code.co_qualname == "_RLock.acquire" and caller.f_back:
        caller = caller.f_back
    if not _is_users(caller):
        return None
    return waits.acquire(task, "a lock", lambda: lock.take(False, -1), lambda: lock.take(blocking, timeout))


def _is_users(frame: Any) -> bool:
    return origin_of(frame.f_code.co_filename) is Origin.PROJECT


def install() -> None:
    _async(asyncio.Lock, "a lock", lambda lock: lock.locked() or lock._waiters)
    _async(asyncio.Semaphore, "a semaphore", lambda semaphore: semaphore.locked())
    _async(trio_private.LockImpl, "a lock", lambda lock: lock.locked())
    _async(trio.Semaphore, "a semaphore", lambda semaphore: not semaphore.value)
    _async(trio.CapacityLimiter, "a limiter", _limiter_is_taken, "acquire_on_behalf_of")
    _threads_semaphore()
    locks.in_company = _threads_lock


def adapt_anyio(backend: Any) -> None:
    anyio_on_asyncio.adapt(backend)
    _async(backend.Lock, "a lock", lambda lock: lock.locked() or lock._waiters)
    _async(backend.Semaphore, "a semaphore", lambda semaphore: not semaphore.value or semaphore._waiters)
    _async(backend.CapacityLimiter, "a limiter", _limiter_is_taken, "acquire_on_behalf_of")
