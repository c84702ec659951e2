"""Hooks threads that are not the agent's.

They inherit the call that started them, and feeding one is a leak.
"""

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redrive.adapters.isolation.outside_tasks import on_behalf, works_for_a_run
from redrive.engine.run.calls import BODY, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.threads.locks import Lock
from redrive.scheduler.task import here

_OUTSIDE = "_redrive_read_outside"


def _has_outside_reader(jobs: Any) -> bool:
    """Whether a thread outside the run reads this queue. One from before any run waits on a native lock."""
    if any(type(waiter) is not Lock for waiter in list(jobs.not_empty._waiters)):
        setattr(jobs, _OUTSIDE, True)
    return hasattr(jobs, _OUTSIDE)


def adapt(patch: Patch) -> None:
    patch.need(threading.Thread, "_target")
    patch.need(threading.Condition, "_waiters")
    start, submit = patch.get(threading.Thread, "start"), patch.get(ThreadPoolExecutor, "submit")
    get, put = queue.Queue.get, queue.Queue.put

    @functools.wraps(start)
    def start_thread(thread: Any) -> None:
        # A pool's worker outlives the job that it was started for.
        is_worker = getattr(thread._target, "__module__", None) == "concurrent.futures.thread"
        if works_for_a_run() and thread.ident is None and not is_worker:
            thread.run = on_behalf(thread.run)
        start(thread)

    @functools.wraps(submit)
    def submit_job(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, on_behalf(fn) if works_for_a_run() else fn, *args, **kwargs)

    @functools.wraps(get)
    def get_job(jobs: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            here.thread is None
            and BODY.get() is None
            and threading.current_thread() is not threading.main_thread()
        ):
            setattr(jobs, _OUTSIDE, True)
        return get(jobs, *args, **kwargs)

    @functools.wraps(put)
    def put_job(jobs: Any, *args: Any, **kwargs: Any) -> Any:
        if (run := here.task and current_run()) and _has_outside_reader(jobs):
            run.leak(
                "handing work to a thread outside the run", "start that thread in the agent, or use a tool"
            )
        return put(jobs, *args, **kwargs)

    patch.set(threading.Thread, "start", start_thread)
    patch.set(ThreadPoolExecutor, "submit", submit_job)
    patch.set(queue.Queue, "get", get_job)
    patch.set(queue.Queue, "put", put_job)
