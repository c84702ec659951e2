"""anyio: its asyncio backend under the baton, its locks, and its subprocesses."""

from typing import Any

from redrive.adapters.stdlib import async_processes, shared_locks
from redrive.scheduler.patching import Patch


def adapt(anyio: Any, patch: Patch) -> None:
    patch.when_imported("anyio._backends._asyncio", shared_locks.adapt_anyio)
    patch.when_imported("anyio._core._subprocesses", async_processes.adapt_anyio)
