"""Adapts anyio: its asyncio backend, its locks and its subprocesses."""

from typing import Any

from redrive.adapters.stdlib import shared_locks
from redrive.adapters.stdlib.processes import async_subprocesses
from redrive.scheduler import task
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes.asyncio import anyio_backend


def adapt(anyio: Any, patch: Patch) -> None:
    patch.when_imported("anyio._backends._asyncio", _adapt_asyncio)
    patch.when_imported("anyio._core._subprocesses", async_subprocesses.adapt_anyio)
    patch.when_imported("anyio._core._tasks", _adapt_handles)


def _adapt_asyncio(backend: Any, patch: Patch) -> None:
    anyio_backend.adapt(backend, patch)
    shared_locks.adapt_anyio(backend, patch)


def _adapt_handles(module: Any, patch: Patch) -> None:
    """Names a task after the user's coroutine, and not after the handle's that awaits it."""
    if patch.has(module, "TaskHandle", since="4.16"):
        patch.need(module.TaskHandle, "_coro", "_run_coro")
        patch.then(task.wrappers.update, {"TaskHandle._run_coro": _coroutine_of})


def _coroutine_of(run: Any) -> Any:
    return (run.__self__ if callable(run) else run.cr_frame.f_locals["self"])._coro
