"""What every run needs patched: the runtimes, and the standard library's ways to the world."""

from redrive.adapters.stdlib import (
    ambient,
    async_processes,
    clocks,
    descriptors,
    entropy,
    environment,
    files,
    folders,
    imports,
    leaks,
    library_imports,
    machine,
    pids,
    processes,
    shared_locks,
    signals,
    stdin,
    threads,
    tracing,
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
    shared_locks.adapt(patch)
    imports.adapt(patch)
    library_imports.adapt(patch)


def adapt_trio(_: None, patch: Patch) -> None:
    runtimes.adapt_trio(patch)
    shared_locks.adapt_trio(patch)
