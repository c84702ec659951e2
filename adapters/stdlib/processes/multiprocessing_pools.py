"""Adapts the pools of `multiprocessing`, whose own threads wait on pipes.

A `ThreadPool` that the agent makes gets a queue in the pipe's place. Any other pool gets such a thread pool
as its twin. The twin of a process pool hands each job to the real one, as a call.
"""

import functools
import importlib
import multiprocessing
import queue
import types
from collections.abc import Callable
from typing import Any

from redrive.adapters.stdlib.processes.futures_pools import job_as_call
from redrive.engine.run import isolation
from redrive.engine.run.calls import begin
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here

# Its import is still under way, so its package has no attribute for it yet.
_module: Any = importlib.import_module("multiprocessing.pool")
_Pool, _ThreadPool = _module.Pool, _module.ThreadPool
_own = dict(vars(_Pool))
_SUBMITTING = ("apply_async", "_map_async", "imap", "imap_unordered")
# Seconds between a job's looks at whether its pool has been terminated.
_PULSE = 0.05


class _Notifier:
    """A queue in place of the pipe that wakes a pool's managing thread."""

    _reader = None

    def __init__(self) -> None:
        news = queue.SimpleQueue[None]()
        self.put, self.get = news.put, news.get


class _Twin(_ThreadPool):  # type: ignore[misc,valid-type]
    """A pool of the agent's threads that takes the jobs of another pool."""

    def __init__(self, real: Any) -> None:
        self._real = None if isinstance(real, _ThreadPool) else real
        super().__init__(real._processes, *(() if self._real else (real._initializer, real._initargs)))

    def _setup_queues(self) -> None:
        super()._setup_queues()
        if self._real:
            self._quick_put: Any = functools.partial(_put_as_call, self._real, self._quick_put)


def _put_as_call(real: Any, put: Callable[[Any], None], task: Any) -> None:
    if task is None or task[2] is _module._helper_reraises_exception:
        put(task)
        return
    job, index, fn, args, kwargs = task

    def perform() -> Any:
        result = real._state == _module.RUN and real.apply_async(fn, args, kwargs)
        while result and not result.ready() and real._state != _module.TERMINATE:
            result.wait(_PULSE)
        if not (result and result.ready()):
            raise multiprocessing.ProcessError("The pool was terminated")
        return result.get()

    is_chunk = fn in (_module.mapstar, _module.starmapstar)
    users, logged = (args[0][0], args[0][1:]) if is_chunk else (fn, args)
    put((job, index, job_as_call(users, logged, kwargs, perform), (), {}))


def _wait_for_updates(sentinels: list[Any], notifier: Any, timeout: float | None = None) -> None:
    if isinstance(notifier, _Notifier):
        notifier.get()
    else:
        _own["_wait_for_updates"](sentinels, notifier, timeout)


def _twin_of(pool: Any) -> Any:
    """Returns the pool's twin.

    None for the world, and for a pool that is made of the agent's threads already.
    """
    if here.task is None or isinstance(getattr(pool, "_change_notifier", None), _Notifier):
        return None
    twins = here.task.scheduler.pools
    if pool not in twins:
        twins[pool] = _Twin(pool)
    return twins[pool]


def _init(pool: Any, /, *args: Any, **kwargs: Any) -> None:
    if here.task and isinstance(pool, _ThreadPool):
        _own["__init__"](pool, *args, **kwargs | {"context": types.SimpleNamespace(SimpleQueue=_Notifier)})
        # The threads of a stopped run are gone, which the pool's finalizer would complain of.
        scheduler, finalize = here.task.scheduler, pool._terminate._callback
        pool._terminate._callback = lambda *parts: scheduler.stopped_by or finalize(*parts)
    elif here.task and (call := begin("process", "start pool", "write", dict)):
        # All that a replay, which starts no worker, has of it.
        vars(pool).update(_pool=[], _state=_module.INIT)
        pool._processes = call.ask_at_once(lambda: _own["__init__"](pool, *args, **kwargs) or pool._processes)
    else:
        _own["__init__"](pool, *args, **kwargs)


def _submitting(name: str) -> Callable[..., Any]:
    return lambda pool, /, *args, **kwargs: _own[name](_twin_of(pool) or pool, *args, **kwargs)


def _close(pool: Any) -> None:
    """Closes only the twin. The real pool is closed at `join`, since queued jobs have yet to reach it."""
    _own["close"](_twin_of(pool) or pool)


def _terminate(pool: Any) -> None:
    if (twin := _twin_of(pool)) is None:
        _own["terminate"](pool)
        return
    twin.terminate()
    _stop_workers(pool, "terminate")


def _join(pool: Any) -> None:
    if (twin := _twin_of(pool)) is None:
        _own["join"](pool)
        return
    twin.join()
    _stop_workers(pool, "close", "join")


@isolation.unless_sealed
def _stop_workers(pool: Any, *methods: str) -> None:
    """Calls these methods of the real pool, if it was ever started."""
    if pool._state != _module.INIT:
        with acting_as(None):
            for name in methods:
                _own[name](pool)


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module, "_helper_reraises_exception", "mapstar", "starmapstar", "INIT", "RUN", "TERMINATE")
    patch.need(_Pool, "_processes", "_initializer", "_initargs", "_pool", "_state", "_terminate")
    patch.need(_Pool, "_change_notifier")
    patch.need(_ThreadPool, "_setup_queues", "_quick_put")
    patch.need(module.util.Finalize, "_callback")
    patch.need(patch.get(_Pool, "_get_sentinels"), "_reader")
    for name in (*_SUBMITTING, "_check_running"):
        patch.set(_Pool, name, functools.wraps(patch.get(_Pool, name))(_submitting(name)))
    for name, method in {"__init__": _init, "close": _close, "terminate": _terminate, "join": _join}.items():
        patch.set(_Pool, name, functools.wraps(_own[name])(method))
    patch.set(_Pool, "_wait_for_updates", staticmethod(_wait_for_updates))
