"""anyio's cancel scopes and worker threads on asyncio, kept apart for the agent and the world."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.asyncio import lane as asyncio_tasks
from redrive.scheduler.runtimes.asyncio.lane import member_of
from redrive.scheduler.runtimes.loop import OneEach, current_loop
from redrive.scheduler.runtimes.threads.pools import as_job
from redrive.scheduler.task import acting_as, here, name_of


def _reach(scope: Any) -> Iterator[tuple[Any, Any]]:
    """The tasks that a scope's cancellation gets to, each with its innermost scope."""
    yield from ((scope, task) for task in list(scope._tasks))
    for child in scope._child_scopes:
        if not child.shield and not child.cancel_called:
            yield from _reach(child)


def _is_worlds(task: Any) -> bool:
    member = member_of(task)
    return member is None or member.in_body


def _is_driven(scope: Any) -> bool:
    member = member_of(scope._host_task)
    return bool(member.lane.driver if member else getattr(asyncio.get_running_loop(), "driver", None))


class _Scopes:
    """Delivers anyio's cancellations separately to the agent's tasks and to the world's.

    A cancelled scope cancels its tasks again at every round of the loop until they leave. How long a body
    takes to leave must not show in the agent's rounds, so the world does that part for itself, and the agent
    takes over when the call comes back.
    """

    def __init__(self, backend: Any, patch: Patch) -> None:
        cls = backend.CancelScope
        patch.need(cls, "_tasks", "_child_scopes", "_parent_scope", "_host_task", "_cancel_handle")
        patch.need(backend.TaskState, "cancel_scope")
        self._states = patch.get(backend, "_task_states")
        self._keeps_reason = patch.has(cls, "_cancel_reason", since="4.11")
        self._deliver = patch.get(cls, "_deliver_cancellation")
        self._is_agents = hash_stably(patch, cls)
        self._pumping: set[int] = set()
        # These look for the scope's own address in the text.
        if patch.is_before("4.7"):
            patch.wrap(cls, "_uncancel", self._knowing_reason)

    def _reason(self, scope: Any) -> str:
        """A scope knows its own cancellations by their text, which a replay takes from the log."""
        return scope._cancel_reason if self._keeps_reason else f"Cancelled by cancel scope {hash(scope):x}"

    def _knowing_reason(self, uncancel: Any) -> Any:
        return lambda scope, error: uncancel(scope, error) or self._reason(scope) in error.args

    def deliver(self, scope: Any, origin: Any) -> Any:
        if scope is not origin or not self._is_agents(scope) or not _is_driven(scope):
            return self._deliver(scope, origin)
        away = [
            (inner, task) for inner, task in _reach(scope) if _is_worlds(task) or task._redrive_member.waiter
        ]
        if away and id(scope) not in self._pumping:
            self._pumping.add(id(scope))
            with acting_as(None):
                asyncio.get_running_loop().call_soon(self._pump, scope, context=contextvars.Context())
        if here.task is None:
            return False
        for inner, task in away:
            inner._tasks.remove(task)
        try:
            return self._deliver(scope, origin)
        finally:
            for inner, task in away:
                inner._tasks.add(task)

    def _pump(self, scope: Any) -> None:
        tasks = [task for _, task in _reach(scope) if _is_worlds(task) and not task.done()]
        for task in tasks:
            is_woken = task._must_cancel or (task._fut_waiter is not None and task._fut_waiter.done())
            if not is_woken and inspect.getcoroutinestate(task.get_coro()) != inspect.CORO_CREATED:
                task.cancel(self._reason(scope))
                if member := member_of(task):
                    member.borrowed += 1
        if tasks:
            asyncio.get_running_loop().call_soon(self._pump, scope)
        else:
            self._pumping.discard(id(scope))

    def _cancelled_around(self, task: Any) -> Any:
        state = self._states.get(task)
        scope = state and state.cancel_scope
        while scope and not scope.cancel_called and not scope.shield:
            scope = scope._parent_scope
        return scope if scope and scope.cancel_called else None

    def back_from_call(self, task: Any) -> None:
        if (scope := self._cancelled_around(task)) and scope._cancel_handle is None:
            scope._deliver_cancellation(scope)

    def cancellation_of(self, task: Any) -> BaseException | None:
        scope = self._cancelled_around(task)
        return asyncio.CancelledError(self._reason(scope)) if scope else None


class _RunsPool:
    """A run's twin of anyio's pool. Its workers last as long as the run, so they need no timers."""

    def __init__(self, cls: Any) -> None:
        self.pool = cls(max_idle_time=None)

    def close(self) -> None:
        for worker in list(self.pool.workers):
            worker.queue.put_nowait(None)


def _by_run(submit: Any) -> Any:
    def submit_to_twin(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if here.task:
            twins = here.task.scheduler.pools
            pool = (twins.get(pool) or twins.setdefault(pool, _RunsPool(type(pool)))).pool
        return submit(pool, *args, **kwargs)

    return submit_to_twin


def _keep_workers_apart(backend: Any, patch: Patch) -> None:
    """From 4.17 the process has one pool of workers. Before, each loop had its own."""
    # A server's runs keep to one limit between them, and log their waits for it.
    patch.set(
        backend,
        "_default_thread_limiter",
        OneEach(patch.get(backend, "_default_thread_limiter"), guests_share=True),
    )
    if patch.has(backend, "WorkerThreadPool", since="4.17"):
        pool = backend.WorkerThreadPool
        patch.need_parameters(pool, "max_idle_time")
        patch.need(pool, "workers")
        patch.need(backend.WorkerThread, "queue")
        patch.wrap(pool, "submit", _by_run)
    else:
        for name in ("_threadpool_idle_workers", "_threadpool_workers"):
            patch.set(backend, name, OneEach(patch.get(backend, name)))
        find_root = backend.find_root_task
        # Workers stop when this task ends, and the host's never does.
        patch.set(
            backend,
            "find_root_task",
            lambda: (here.task and getattr(current_loop(), "root", None)) or find_root(),
        )


def adapt(backend: Any, patch: Patch) -> None:
    scopes = _Scopes(backend, patch)

    def _deliver_cancellation(scope: Any, origin: Any) -> Any:
        return scopes.deliver(scope, origin)

    patch.set(backend.CancelScope, "_deliver_cancellation", _deliver_cancellation)
    patch.then(asyncio_tasks.after_call.append, scopes.back_from_call)
    patch.then(asyncio_tasks.scoped_cancellations.append, scopes.cancellation_of)
    _keep_workers_apart(backend, patch)
    in_worker = backend.AsyncIOBackend.run_sync_in_worker_thread.__func__

    @functools.wraps(in_worker)
    async def as_named_job(cls: Any, func: Any, args: Any, *more: Any, **options: Any) -> Any:
        job = as_job(here.task.spawn(name_of(func, args)), func) if here.task else func
        return await in_worker(cls, job, args, *more, **options)

    patch.set(backend.AsyncIOBackend, "run_sync_in_worker_thread", classmethod(as_named_job))
