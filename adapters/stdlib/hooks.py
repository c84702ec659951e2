"""What every run needs patched: the runtimes, and the standard library's ways to the world."""

from redrive.adapters.stdlib import (
    ambient,
    async_processes,
    clocks,
    descriptors,
    entropy,
    environment,
    files,
    finalizing,
    folders,
    imports,
    leaks,
    machine,
    pids,
    processes,
    shared_locks,
    signals,
    spawning,
    stdin,
    threads,
    tracing,
    unwatched,
    working_folder,
)
from redrive.scheduler.patching import Patch
from redrive.scheduler.runtimes import runtimes


def adapt_python(_: None, patch: Patch) -> None:
    runtimes.adapt_python(patch)
    for each in (clocks, entropy, environment, files, folders, processes, ambient, leaks, threads):
        each.adapt(patch)
    for each in (signals, stdin, descriptors, working_folder, pids, machine, async_processes, tracing):
        patch.rebind(*each.replacements())
    for each in (spawning, finalizing, shared_locks, imports, unwatched):
        each.adapt(patch)


def adapt_trio(_: None, patch: Patch) -> None:
    runtimes.adapt_trio(patch)
    shared_locks.adapt_trio(patch)
