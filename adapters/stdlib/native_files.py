"""Files that the agent did not get from our `open`: from before the run, or from a tool."""

import io
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import descriptors, paths
from redrive.adapters.stdlib.open_files import from_elsewhere
from redrive.adapters.stdlib.paths import Named
from redrive.engine.calls import BODY, current_run
from redrive.engine.guard import client
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import Replacement
from redrive.scheduler.task import acting_as, here


def _file_of(stream: Any) -> Named | None:
    """None for ours, for the standard streams, and for whatever is not on a disk."""
    try:
        raw = getattr(buffer := getattr(stream, "buffer", stream), "raw", buffer)
        if type(raw) is not io.FileIO or not raw.writable() or raw.fileno() <= 2:
            return None
    except ValueError:
        # Closed or detached, which the method itself has the words for.
        return None
    if stream is sys.stdout or stream is sys.stderr or not (run := current_run()):
        return None
    if run.capture_rules == 1:
        return paths.named(raw.name)
    if descriptors.is_the_worlds(raw.fileno()):
        return None
    if not isinstance(raw.name, int):
        return paths.named(raw.name)
    if own := descriptors.opened(raw.name):
        return own.file
    # Its number is another in each process.
    return Named("a descriptor") if descriptors.is_foreign_file(raw.name) else None


def _write(write: Callable[..., Any]) -> Callable[..., Any]:
    """At whichever layer the agent uses, so that a replay leaves nothing in a buffer either."""

    def for_anyone(stream: Any, data: Any, /) -> Any:
        if here.task is None and client.lets_files_change and BODY.get():
            # In a rerun. If the file is only a copy, the guard must see the change before the call ends.
            written = write(stream, data)
            stream.flush()
            return written
        if here.task is None or (file := _file_of(stream)) is None:
            return write(stream, data)
        logged = data if isinstance(data, str) else from_elsewhere(bytes(data))
        return file.change("write", {"data": logged}, lambda: write(stream, data))

    return for_anyone


def _truncate(truncate: Callable[..., Any]) -> Callable[..., Any]:
    def for_anyone(stream: Any, size: Any = None, /) -> Any:
        if here.task is None or (file := _file_of(stream)) is None:
            return truncate(stream, size)
        return file.change("truncate", {"size": size}, lambda: truncate(stream, size))

    return for_anyone


def _flushing(method: Callable[..., Any]) -> Callable[..., Any]:
    """What this passes to the layer below was logged as it was written, and a replay has none of it."""

    # Python closes files until its last moment, when the module's globals may be gone.
    def for_anyone(stream: Any, /, *args: Any, here: Any = here) -> Any:
        if here.task is None or _file_of(stream) is None:
            return method(stream, *args)
        with acting_as(None):
            return method(stream, *args)

    return for_anyone


def _open_dbm(original: Callable[..., Any], path: Any, flags: str = "r", /, *args: Any) -> Any:
    if flags[:1] != "r" and (file := paths.named(path)):
        leak(f"the native dbm file {file.name}", "use dbm.dumb, or move it into a tool")
    return original(path, flags, *args)


def adapt_dbm(module: Any, patch: Patch) -> None:
    """`shelve` prefers these where Python has them."""
    patch.rebind((module.open, Replacement(module.open, _open_dbm)))


def adapt(patch: Patch) -> None:
    for cls in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO):
        patch.set(cls, "write", _write(cls.write))
        patch.set(cls, "truncate", _truncate(cls.truncate))
        for name in ("flush", "close", "seek", "tell", "detach") if cls is not io.FileIO else ():
            patch.set(cls, name, _flushing(getattr(cls, name)))
