"""Threads that the agent starts, and their sleeps."""

import ctypes
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from redrive.scheduler import real
from redrive.scheduler.baton import AgentThread, Waiter, fresh_clock
from redrive.scheduler.core import Scheduler, scheduler_of
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.preemption.overstays import EXIT, pass_sync_point
from redrive.scheduler.preemption.switches import LOCK, offer_switch
from redrive.scheduler.task import Task, acting_as, here, name_of

_start, _join, _is_alive = threading.Thread.start, threading.Thread.join, threading.Thread.is_alive
_POOLS = ("concurrent.futures.", "multiprocessing.", "anyio.")
_managed: weakref.WeakKeyDictionary[threading.Thread, tuple[Task, threading.Event]]
_managed = weakref.WeakKeyDictionary()
# Threads that would have come and gone all live at once in a run, since each waits for its turn.
# Beyond this many, two things take longer with every thread, one in Linux and one in Python.
_CROWD = 512
_PR_FUTEX_HASH, _SET_SLOTS = 78, 1
_slots = _CROWD


def start_as(thread: Any, parent: Task, name: str) -> None:
    """Starts `thread` as a child task of `parent`. It runs nothing until it is granted the baton."""
    scheduler = scheduler_of(parent)
    scheduler.watchdog.begin()
    pass_sync_point("start")
    body, finished = thread.run, threading.Event()
    agent_thread = AgentThread(scheduler, parent.spawn(name))
    scheduler.watchdog.watch(agent_thread)
    _grow_futex_table(len(scheduler.threads))

    def run() -> None:
        del thread.run
        failure = None
        try:
            agent_thread.enter()
            body()
        except BaseException as error:
            failure = error
            if scheduler.stopped_by is None:
                scheduler.on_uncaught(error)
                thread._invoke_excepthook(thread)
        finally:
            here.task = None
            agent_thread.sync_points.enter(EXIT)
            # Whoever joins it will wait for its native end, with the baton in hand.
            agent_thread.sync_points.is_pinned = True
            here.task = agent_thread.task if here.thread else None
            agent_thread.task.exit(failure)
            del failure
            finished.set()
            agent_thread.exit()

    thread.run = run
    try:
        with acting_as(None):
            _start(thread)
    except BaseException:
        del scheduler.threads[agent_thread]
        raise
    _managed[thread] = agent_thread.task, finished
    scheduler.ready.append(agent_thread)
    scheduler.watchdog.excuse()


@functools.wraps(_start)
def start(thread: Any) -> None:
    if here.task is None or thread.ident is not None:
        _start(thread)
    else:
        start_as(thread, here.task, name_of(thread._target or thread, tuple(thread._args)))
        offer_switch(LOCK)


@functools.wraps(_join)
def join(thread: threading.Thread, timeout: float | None = None) -> None:
    if here.task and thread in _managed and thread is not threading.current_thread():
        if not _managed[thread][1].wait(None if timeout is None else max(timeout, 0)):
            return
        timeout = None
    with acting_as(None):
        _join(thread, timeout)


@functools.wraps(_is_alive)
def is_alive(thread: threading.Thread) -> bool:
    return not _managed[thread][1].is_set() if here.task and thread in _managed else _is_alive(thread)


def sleep(seconds: float) -> None:
    task, thread = here.task, here.thread
    if task is None or thread is None or not seconds >= 0:
        real.sleep(seconds)
    elif seconds == 0:
        thread.let_others_run()
    else:
        deadline = fresh_clock(task) + seconds
        # Only a signal ends the wait with a value.
        while here.task and Waiter("a sleep to end").wait(deadline):
            pass
        if here.task is None:
            real.sleep(max(deadline - scheduler_of(task).timers.now(), 0))


def threads_of(scheduler: Scheduler) -> list[threading.Thread]:
    """The run's threads that are still running, in the order they were started."""
    return [
        thread
        for thread, (task, finished) in list(_managed.items())
        if task.scheduler is scheduler and not finished.is_set()
    ]


def task_of(thread: threading.Thread) -> Task | None:
    """The thread's first task, also once its run has ended."""
    return _managed[thread][0] if thread in _managed else None


def pool_workers(scheduler: Scheduler) -> list[Task | None]:
    """The tasks of pools' workers. These only wait for jobs, each of which is a task of its own."""
    homes = {
        thread: str(getattr(vars(thread).get("_target") or type(thread), "__module__", ""))
        for thread in threads_of(scheduler)
    }
    return [task_of(thread) for thread, module in homes.items() if module.startswith(_POOLS)]


def counted_by_run(counter: Callable[[], int], what: str, first: int) -> Callable[[], int]:
    """A counter for default names that leaves out the world's threads, and those of earlier runs."""
    return lambda: scheduler_of(here.task).count_name(what) - 1 + first if here.task else counter()


def _grow_futex_table(threads: int) -> None:
    """From 6.17, Linux sizes a process's table of waiting threads by its cores. Older ones refuse this."""
    global _slots
    if threads > _slots and sys.platform == "linux":
        _slots *= 4
        ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_PR_FUTEX_HASH, _SET_SLOTS, _slots, 0, 0)))


def _adapt_to_many_threads(patch: Patch) -> None:
    """Before 3.13, each start and join goes through every thread's lock, to drop those that have ended."""
    if sys.version_info < (3, 13):
        tidy = patch.get(threading, "_maintain_shutdown_locks")
        patch.need(threading, "_shutdown_locks")

        def tidy_unless_crowded() -> None:
            if (count := len(vars(threading)["_shutdown_locks"])) < _CROWD or count % _CROWD == 0:
                tidy()

        patch.set(threading, "_maintain_shutdown_locks", tidy_unless_crowded)


def adapt(patch: Patch) -> None:
    _adapt_to_many_threads(patch)
    patch.need(threading.Thread, "_target", "_args", "_invoke_excepthook")
    patch.set(threading, "_counter", counted_by_run(patch.get(threading, "_counter"), "thread", 1))
    for method in (start, join, is_alive):
        patch.set(threading.Thread, method.__name__, method)
