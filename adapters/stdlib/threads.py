"""Threads that are not the agent's: whose work they do, and the agent handing work to them."""

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from redrive.engine.guard import client
from redrive.engine.run import isolation
from redrive.engine.run.calls import BODY, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.threads.locks import Lock
from redrive.scheduler.task import here

_OUTSIDE = "_redrive_read_outside"


def _on_behalf(fn: Callable[..., Any]) -> Callable[..., Any]:
    """What a body starts belongs to its call. What a replay's world starts must not reach out either."""
    call, sealed, has_permit = BODY.get(), isolation.is_sealed(), client.HAS_PERMIT.get()

    def work(*args: Any, **kwargs: Any) -> Any:
        token = BODY.set(call)
        try:
            with isolation.sealed_thread(sealed), client.permitted(has_permit):
                return fn(*args, **kwargs)
        finally:
            BODY.reset(token)

    return work


def _is_in_the_world_of_a_run() -> bool:
    return here.task is None and (BODY.get() is not None or isolation.is_sealed())


def _has_outside_reader(jobs: Any) -> bool:
    """A reader from before the first run waits on a native lock."""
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
        if _is_in_the_world_of_a_run() and thread.ident is None and not is_worker:
            thread.run = _on_behalf(thread.run)
        start(thread)

    @functools.wraps(submit)
    def submit_job(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _on_behalf(fn) if _is_in_the_world_of_a_run() else fn, *args, **kwargs)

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
