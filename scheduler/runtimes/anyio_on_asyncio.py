"""anyio's cancel scopes and worker threads on asyncio, kept apart for the agent and the world."""

import asyncio
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

from redrive.scheduler.hashing import hash_stably
from redrive.scheduler.runtimes import asyncio_tasks
from redrive.scheduler.runtimes.asyncio_tasks import member_of
from redrive.scheduler.runtimes.loop import current_loop
from redrive.scheduler.runtimes.loop_variables import OneEach
from redrive.scheduler.runtimes.pools import as_job
from redrive.scheduler.task import acting_as, here, name_of


def _reach(scope: Any) -> Iterator[tuple[Any, Any]]:
    """The tasks that a scope's cancellation gets to, each with its innermost scope."""
    yield from ((scope, task) for task in list(scope._tasks))
    for child in scope._child_scopes:
        if not child._shield and not child.cancel_called:
            yield from _reach(child)


def _is_worlds(task: Any) -> bool:
    member = member_of(task)
    return member is None or member.in_body


def _is_driven(scope: Any) -> bool:
    member = member_of(scope._host_task)
    return bool(member.lane.driver if member else getattr(asyncio.get_running_loop(), "driver", None))


class _Scopes:
    """A cancelled scope cancels its tasks again at every round of the loop until they leave.

    How long a body takes to leave must not show in the agent's rounds, so the world does that
    part for itself, and the agent takes over when the call comes back.
    """

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._deliver = backend.CancelScope._deliver_cancellation
        self._is_agents = hash_stably(backend.CancelScope)
        self._pumping: set[int] = set()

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
            if not is_woken and self._backend._task_started(task):
                task.cancel(scope._cancel_reason)
                if member := member_of(task):
                    member.borrowed += 1
        if tasks:
            asyncio.get_running_loop().call_soon(self._pump, scope)
        else:
            self._pumping.discard(id(scope))

    def back_from_call(self, task: Any) -> None:
        state = self._backend._task_states.get(task)
        scope = state and state.cancel_scope
        while scope and not scope._cancel_called and not scope._shield:
            scope = scope._parent_scope
        if scope and scope._cancel_called and scope._cancel_handle is None:
            scope._deliver_cancellation(scope)


def adapt(backend: Any) -> None:
    scopes = _Scopes(backend)

    def _deliver_cancellation(scope: Any, origin: Any) -> Any:
        return scopes.deliver(scope, origin)

    backend.CancelScope._deliver_cancellation = _deliver_cancellation
    asyncio_tasks.after_call.append(scopes.back_from_call)
    for name in ("_threadpool_idle_workers", "_threadpool_workers", "_default_thread_limiter"):
        setattr(backend, name, OneEach(getattr(backend, name)))
    find_root = backend.find_root_task
    # Workers stop when this task ends, and the host's never does.
    backend.find_root_task = lambda: (here.task and getattr(current_loop(), "root", None)) or find_root()
    in_worker = backend.AsyncIOBackend.run_sync_in_worker_thread.__func__

    @functools.wraps(in_worker)
    async def as_named_job(cls: Any, func: Any, args: Any, *more: Any, **options: Any) -> Any:
        job = as_job(here.task.spawn(name_of(func, args)), func) if here.task else func
        return await in_worker(cls, job, args, *more, **options)

    backend.AsyncIOBackend.run_sync_in_worker_thread = classmethod(as_named_job)
