"""The patches that every run needs: the scheduler's runtimes, and the standard library's adapters."""

from redrive.adapters import signatures
from redrive.adapters.isolation import outside_tasks, unwatched
from redrive.adapters.network import asyncio_loops, polling, scram, sockets, tls
from redrive.adapters.stdlib import (
    ambient,
    clocks,
    debuggers,
    entropy,
    finalizing,
    imports,
    leaks,
    machine,
    object_hashes,
    shared_locks,
    signals,
    stdin,
    threads,
)
from redrive.adapters.stdlib.environment import environ
from redrive.adapters.stdlib.files import builtin_open, descriptors, folders, written_modules
from redrive.adapters.stdlib.processes import async_subprocesses, child_output, subprocesses
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes import patches

# Each has `adapt(patch)`. They come after the scheduler's runtimes, since `threads` wraps what those set.
_ADAPTERS = (
    *(clocks, entropy, environ, machine, object_hashes, signals, stdin, debuggers),
    *(builtin_open, descriptors, folders, written_modules, unwatched),
    *(subprocesses, async_subprocesses, child_output, threads, shared_locks),
    *(ambient, leaks, outside_tasks, finalizing, imports),
    *(sockets, tls, scram, polling, asyncio_loops),
)


def adapt_python(_: None, patch: Patch) -> None:
    patches.adapt_python(patch)
    for each in _ADAPTERS:
        each.adapt(patch)
    signatures.adapt_python(patch)


def adapt_trio(_: None, patch: Patch) -> None:
    patches.adapt_trio(patch)
    shared_locks.adapt_trio(patch)
    polling.adapt_trio(patch)
