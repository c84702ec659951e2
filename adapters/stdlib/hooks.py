"""What every run needs patched: the runtimes, and the standard library's ways to the world."""

from redrive.adapters.stdlib import (
    ambient,
    clocks,
    entropy,
    finalizing,
    imports,
    leaks,
    machine,
    shared_locks,
    signals,
    stdin,
    threads,
    tracing,
)
from redrive.adapters.stdlib.environment import environ
from redrive.adapters.stdlib.files import builtin_open, descriptors, folders, unwatched
from redrive.adapters.stdlib.processes import async_subprocesses, subprocesses
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.runtimes import patches


def adapt_python(_: None, patch: Patch) -> None:
    patches.adapt_python(patch)
    for each in (clocks, entropy, environ, builtin_open, folders, subprocesses, ambient, leaks, threads):
        each.adapt(patch)
    for each in (signals, stdin, descriptors, folders, subprocesses, machine, async_subprocesses, tracing):
        patch.rebind(*each.replacements())
    for each in (leaks, finalizing, shared_locks, imports, unwatched):
        each.adapt(patch)


def adapt_trio(_: None, patch: Patch) -> None:
    patches.adapt_trio(patch)
    shared_locks.adapt_trio(patch)
