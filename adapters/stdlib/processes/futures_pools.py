"""Makes each job for a `concurrent.futures` pool of processes or interpreters a call."""

import functools
import inspect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from redrive.engine.run.calls import begin, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, ambient, here, name_of
from redrive.store import codec


def _plain(value: Any) -> Any:
    """Logs a function by its name. `map` hands the user's function over inside a partial."""
    return name_of(value) if callable(value) else value


def job_as_call(fn: Any, args: Any, kwargs: Any, body: Callable[[], Any]) -> Callable[[], Any]:
    """Returns a job for a thread of the agent's. `body` hands `fn` to the real pool, and waits for it."""
    # As they are now: a pool takes its own copy too.
    arguments: object = {"args": list(args), "kwargs": kwargs}
    if (task := here.task) and (run := current_run()):
        with acting_as(None):
            encoded, _ = run.encoder.handed_over(
                arguments, task, f"given to {name_of(fn)}(...)", is_write=True
            )
            arguments = codec.already_encoded(encoded)

    def job() -> Any:
        call = begin("process", job.__name__, "write", lambda: arguments)
        return call.ask(body) if call else body()

    job.__name__ = name_of(fn)
    return job


def adapt_processes(module: Any, patch: Patch) -> None:
    _adapt(patch, module.ProcessPoolExecutor, "_shutdown_thread", patch.get(module, "_process_chunk"))


def adapt_interpreters(module: Any, patch: Patch) -> None:
    _adapt(patch, module.InterpreterPoolExecutor, "_shutdown")


def _adapt(patch: Patch, pool_class: Any, is_shut_down: str, run_chunk: object = None) -> None:
    patch.need(pool_class, is_shut_down, "_max_workers")
    # A pool of interpreters is a thread pool, whose hooks would wrap a job in what cannot be sent.
    submit, shutdown = inspect.unwrap(pool_class.submit), pool_class.shutdown

    @functools.wraps(submit)
    def submit_as_call(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if here.task is None or getattr(pool, is_shut_down):
            return submit(pool, fn, *args, **kwargs)  # type: ignore[no-any-return]
        is_chunk = isinstance(fn, functools.partial) and fn.func is run_chunk
        users = fn.args[0] if is_chunk else fn  # type: ignore[attr-defined]
        bound = [_plain(each) for each in fn.args] if isinstance(fn, functools.partial) else []
        job = job_as_call(users, [*bound, *args], kwargs, lambda: submit(pool, fn, *args, **kwargs).result())
        if "_redrive_waiters" not in vars(pool):
            pool._redrive_waiters = ThreadPoolExecutor(pool._max_workers)
        return pool._redrive_waiters.submit(job)  # type: ignore[no-any-return]

    @functools.wraps(shutdown)
    def shutdown_both(pool: Any, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if waiters := vars(pool).get("_redrive_waiters"):
            waiters.shutdown(wait, cancel_futures=cancel_futures)
            # Jobs that are still queued have yet to reach the pool, which is shut down at exit.
            if not wait:
                return
        with acting_as(None):
            shutdown(pool, wait, cancel_futures=cancel_futures)

    patch.wrap(pool_class, "__init__", ambient)
    patch.set(pool_class, "submit", submit_as_call)
    patch.set(pool_class, "shutdown", shutdown_both)
