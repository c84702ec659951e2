"""Thread pools. Each run gets its own copy, or twin, of a pool, so that no worker serves agent and world."""

import functools
import logging
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from redrive.scheduler.core import Scheduler, scheduler_of
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.preemption.switches import LOCK, offer_switch
from redrive.scheduler.runtimes.threads.threads import counted_by_run
from redrive.scheduler.task import Task, acting_as, here, name_of

_submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit
_shutdown = ThreadPoolExecutor.shutdown
# Where a pool keeps how its workers start.
if sys.version_info >= (3, 14):
    _START = "_create_worker_context", "_resolve_work_item_task"
else:
    _START = "_initializer", "_initargs"


@functools.wraps(_submit)
def submit(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
    if here.task is None or pool._shutdown:
        return _submit(pool, fn, *args, **kwargs)
    twin = _twin_of(pool, scheduler_of(here.task))
    future = _submit(twin, as_job(here.task.spawn(name_of(fn, args)), fn), *args, **kwargs)
    offer_switch(LOCK)
    return future


def _twin_of(pool: Any, scheduler: Scheduler) -> Any:
    pass_sync_point("submit")
    scheduler.watchdog.excuse()
    if pool not in (twins := scheduler.pools):
        twins[pool] = ThreadPoolExecutor(pool._max_workers, pool._thread_name_prefix)
        vars(twins[pool]).update({name: getattr(pool, name) for name in _START})
    return twins[pool]


def as_job(task: Task, fn: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `fn` to run as `task`. Which worker takes a job is an accident, so the job is the task."""

    def job(*args: Any, **kwargs: Any) -> Any:
        with acting_as(task if here.thread else None):
            try:
                result = fn(*args, **kwargs)
            except BaseException as error:
                task.exit(error)
                raise
            task.exit(None)
            return result

    return job


@functools.wraps(_shutdown)
def shutdown(pool: ThreadPoolExecutor, wait: bool = True, *, cancel_futures: bool = False) -> None:
    with acting_as(None):
        _shutdown(pool, False, cancel_futures=cancel_futures)
    if here.task and (twin := here.task.scheduler.pools.get(pool)):
        _shutdown(twin, wait, cancel_futures=cancel_futures)
    if wait:
        with acting_as(None):
            _shutdown(pool)
        # Some frameworks make a pool for every step, and a long run must not keep them all.
        if here.task and (twin := here.task.scheduler.pools.pop(pool, None)):
            vars(pool)["_threads"] |= twin._threads


def retire_twins(scheduler: Scheduler, *, wait: bool) -> None:
    while scheduler.pools:
        twin = scheduler.pools.pop(next(iter(scheduler.pools)))
        if isinstance(twin, ThreadPoolExecutor):
            _shutdown(twin, wait)
        else:
            # `multiprocessing`'s or anyio's, whose jobs nobody waits for at exit.
            twin.close()


def _workers(pool: ThreadPoolExecutor) -> Any:
    """A pool's `_threads`, which is private, but which programs count."""
    twin = here.task and here.task.scheduler.pools.get(pool)
    return vars(twin or pool)["_threads"]


def _is_news(record: logging.LogRecord) -> bool:
    """A log filter. An idle worker logs whatever ends its wait, and would repeat why its run was stopped."""
    stop = here.thread and here.thread.scheduler.stopped_by
    return not (stop and record.exc_info and record.exc_info[1] is stop)


def _in_stable_order(acquiring: Any, futures: Iterable[Future[Any]]) -> None:
    """`wait` and `as_completed` lock their futures by address, and a thread may lose the baton half way."""
    acquiring.futures = sorted(futures, key=lambda future: (hash(future), id(future)))


def adapt(patch: Patch) -> None:
    acquiring = patch.get(sys.modules[Future.__module__], "_AcquireFutures")
    patch.need(acquiring, "futures")
    patch.set(acquiring, "__init__", _in_stable_order)
    cls = ThreadPoolExecutor
    patch.need(cls, "_shutdown", "_max_workers", "_thread_name_prefix", *_START)
    patch.set(cls, "submit", submit)
    patch.set(cls, "shutdown", shutdown)
    patch.set(cls, "_counter", staticmethod(counted_by_run(patch.get(cls, "_counter"), "pool", 0)))
    patch.set(cls, "_threads", property(_workers, lambda pool, threads: vars(pool).update(_threads=threads)))
    patch.then(logging.getLogger("concurrent.futures").addFilter, _is_news)
