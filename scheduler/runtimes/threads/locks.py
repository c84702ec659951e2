"""Locks that give the baton back instead of blocking. Conditions, events and queues rest on them."""

import _queue
import _thread
import collections
import contextlib
import queue
import sys
import threading
import types
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from redrive.scheduler.baton import Waiter, fresh_clock
from redrive.scheduler.core import scheduler_of
from redrive.scheduler.origins import is_users_module
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.preemption.switches import LOCK, offer_switch
from redrive.scheduler.task import Task, here

# Seconds that the agent stands still for a lock that the world holds. A replay will find it free.
_BRIEFLY = 0.2
# Uses of one lock in one turn that count as polling.
_POLLING = 1000
_NativeQueue = _queue.SimpleQueue
_NATIVE = (_thread.LockType, _thread.RLock, _NativeQueue)
# How far into the user's globals to look for native locks.
_DEPTH = 3
NOTIFICATION = "a notification"
# Takes a lock that other runs may hold, or gives None to have it taken like any other.
in_company: Callable[[Task, "Lock", bool, float], bool | None] = lambda *_: None  # noqa: E731


class Lock:
    """Replaces `threading.Lock`. The agent waits for it through the scheduler, and the world natively."""

    __slots__ = ("__weakref__", "_holder", "_pass", "_real", "_uses", "_waiters")

    def __init__(self, native: _thread.LockType | None = None) -> None:
        self._real = native or _thread.allocate_lock()
        self._holder: Task | None = None
        self._waiters: list[Waiter] = []
        self._pass = self._uses = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        task = here.task
        # The real lock has the words for a timeout that makes no sense.
        if task is None or (timeout != -1 and not (blocking and 0 <= timeout <= threading.TIMEOUT_MAX)):
            return self._real.acquire(blocking, timeout)
        if task.scheduler.shares_process and (got := in_company(task, self, blocking, timeout)) is not None:
            return got
        return self.take(blocking, timeout)

    def take(self, blocking: bool, timeout: float) -> bool:
        if (task := here.task) is None:
            return self._real.acquire(blocking, timeout)
        if task.scheduler.is_threaded:
            pass_sync_point("lock")
        self._notice_polling(task)
        if task.scheduler.switches_at and not (blocking and self._real.locked()):
            offer_switch(LOCK)
        if not (self._real.acquire(False) or (blocking and self._wait(task, timeout))):
            return False
        self._holder = task
        return True

    def release(self) -> None:
        pass_sync_point("release")
        self._holder = None
        self._real.release()
        if self._waiters:
            self._wake_one()
            offer_switch(LOCK)

    def ring(self) -> None:
        """A release that offers no switch, of a lock that may be free."""
        with contextlib.suppress(RuntimeError):
            self._holder = None
            self._real.release()
            self._wake_one()

    def locked(self) -> bool:
        pass_sync_point("look")
        return self._real.locked()

    __enter__ = acquire

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    def __reduce__(self) -> Any:
        return self._real.__reduce_ex__(2)

    def __str__(self) -> str:
        holder = self._holder
        return f"a lock taken by {holder.path}" if holder and holder is not here.task else "a lock"

    def _at_fork_reinit(self) -> None:
        Lock.__init__(self)

    def _notice_polling(self, task: Task) -> None:
        scheduler = task.scheduler
        if self._pass != scheduler.passes:
            self._pass, self._uses = scheduler.passes, 0
        self._uses += 1
        if self._uses >= _POLLING and len(scheduler.threads) > 1 and here.thread:
            scheduler_of(task).spun()
            here.thread.let_others_run()

    def _wait(self, task: Task, timeout: float) -> bool:
        if timeout == 0:
            return False
        holder = self._holder
        if holder is None or holder.scheduler is not task.scheduler:
            if self._real.acquire(True, _BRIEFLY if timeout < 0 else min(timeout, _BRIEFLY)):
                return True
            if 0 < timeout <= _BRIEFLY:
                return False
        deadline = None if timeout < 0 else fresh_clock(task) + timeout
        while here.task:
            if not self._wait_for_release(task, deadline):
                if here.task:
                    return False
            elif self._real.acquire(False):
                return True
        # The run has ended, and this thread is the world's.
        now = scheduler_of(task).timers.now()
        return self._real.acquire(True, -1 if deadline is None else max(deadline - now, 0))

    def _wait_for_release(self, task: Task, deadline: float | None) -> bool:
        waiter = Waiter(NOTIFICATION if self._holder is task else self)
        self._waiters.append(waiter)
        woken = False
        try:
            # The world may have let go before it could see this waiter.
            woken = not self._real.locked() or bool(waiter.wait(deadline))
        finally:
            waiter.fired = True
            with contextlib.suppress(ValueError):
                self._waiters.remove(waiter)
            if not woken and not self._real.locked():
                self._wake_one()
        return woken

    def _wake_one(self) -> None:
        with contextlib.suppress(IndexError):
            while (waiter := self._waiters.pop(0)).fired:
                pass
            waiter.wake()


class SimpleQueue:
    """Replaces the C queue. Its `put` never waits either, so finalizers and signal handlers may call it."""

    def __init__(self) -> None:
        self._items: collections.deque[Any] = collections.deque()
        self._signal = Lock()

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        pass_sync_point("put")
        self._items.append(item)
        self._signal.ring()

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if block and timeout is not None and timeout < 0:
            raise ValueError("'timeout' must be a non-negative number")
        deadline = None if timeout is None or not block else monotonic() + timeout
        while True:
            pass_sync_point("get")
            with contextlib.suppress(IndexError):
                item = self._items.popleft()
                if self._items:
                    self._signal.ring()
                return item
            if not self._signal.acquire(block, -1 if deadline is None else max(deadline - monotonic(), 0)):
                raise queue.Empty

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def empty(self) -> bool:
        return not self.qsize()

    def qsize(self) -> int:
        pass_sync_point("look")
        return len(self._items)

    __class_getitem__: Any = classmethod(types.GenericAlias)


def _as_door(is_set: Callable[[threading.Event], bool]) -> Callable[[threading.Event], bool]:
    def look(event: threading.Event) -> bool:
        pass_sync_point("look")
        return is_set(event)

    return look


def adapt(patch: Patch) -> None:
    # It takes no lock, but programs count on it as if it did.
    patch.wrap(threading.Event, "is_set", _as_door)
    for name in ("Lock", "_allocate_lock"):
        patch.set(threading, name, Lock)
    # trio insists on the C one, and has bound it by now.
    patch.set(threading, "RLock", patch.get(threading, "_PyRLock"))
    for module in (queue, _queue):
        patch.set(module, "SimpleQueue", SimpleQueue)


def _within(value: Any, depth: int) -> Iterator[Any]:
    """Looks into dicts, and into the user's classes and their instances."""
    cls = value if issubclass(type(value), type) else type(value)
    if cls in (*_NATIVE, threading.Condition):
        yield value
    elif depth and (cls is dict or is_users_module(sys.modules.get(cls.__module__))):
        for inner in list((value if type(value) is dict else getattr(value, "__dict__", {})).values()):
            yield from _within(inner, depth - 1)


def _stand_in(native: Any) -> Any:
    if type(native) is _NativeQueue:
        queue = SimpleQueue()
        while not native.empty():
            queue.put(native.get())
        return queue
    if type(native) is _thread.RLock:
        return threading.RLock()
    # Around the very same lock, which therefore still excludes whoever has it by another name.
    return Lock(native)


def adapt_early_locks(patch: Patch) -> None:
    """Replaces the native locks that the user's modules made before `threading.Lock` was patched."""
    patch.need(threading.Condition, "_lock", "_waiters")
    # Not sooner, since making the stand-ins changes what they stand in for.
    patch.then(lambda: patch.rebind(*_replacements()))


def _replacements() -> list[tuple[Any, Any]]:
    """Stand-ins for the user's native locks.

    With other threads about, only plain locks get one: a thread that waits in any other kind would be lost.
    """
    modules = [module for module in sys.modules.copy().values() if is_users_module(module)]
    found = {id(each): each for module in modules for each in _within(vars(module), _DEPTH)}
    alone = threading.active_count() == 1
    conditions = [each for each in found.values() if type(each) is threading.Condition]
    natives = {id(each): each for each in (*found.values(), *(vars(each)["_lock"] for each in conditions))}
    stand_ins = {
        key: _stand_in(each)
        for key, each in natives.items()
        if type(each) is _thread.LockType
        or (alone and type(each) in _NATIVE and not getattr(each, "_is_owned", bool)())
    }
    for condition in conditions:
        if lock := stand_ins.get(id(vars(condition)["_lock"])):
            waiters = vars(condition)["_waiters"]
            threading.Condition.__init__(condition, lock)
            vars(condition)["_waiters"] = waiters
    return [(natives[key], stand_in) for key, stand_in in stand_ins.items()]
