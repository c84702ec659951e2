"""Hooks `open()`, and writes to files that the agent got elsewhere: from before the run, or from a tool."""

import builtins
import importlib.util
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.isolation import write_overlay
from redrive.adapters.proxies import leak
from redrive.adapters.stdlib.files import descriptors, file_objects, memory_maps, paths
from redrive.adapters.stdlib.files.file_objects import FileIO, TextIOWrapper
from redrive.adapters.stdlib.files.open_file import from_elsewhere
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.events.rules import Since
from redrive.engine.guard import client
from redrive.engine.run import project
from redrive.engine.run.calls import BODY, current_run
from redrive.scheduler.origins import is_users_source
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

# The same on every disk, since it decides where one logged block ends.
_BUFFER = 1 << 16


def _is_valid(mode: Any, buffering: Any, *text_options: Any) -> bool:
    """Whether `open` accepts these options. If not, the real one raises the error."""
    if not (isinstance(mode, str) and isinstance(buffering, int)) or len(set(mode)) != len(mode):
        return False
    if not set(mode) <= set("rwxabt+") or len(set(mode) & set("rwxa")) != 1:
        return False
    return "t" not in mode and text_options == (None,) * 3 if "b" in mode else buffering != 0


def _open(
    original: Callable[..., Any],
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Callable[[Any, int], int] | None = None,
) -> Any:
    changing = isinstance(mode, str) and not write_overlay.CHANGING_MODES.isdisjoint(mode)
    named = paths.to_change(file) if changing else paths.to_read(file)
    if not named and project.runs_as_recorded() and paths.is_rewriter_asking():
        # pytest has its own importer, and its cache of compiled tests is of today's text.
        if not str(file).endswith(".py"):
            raise FileNotFoundError(file)
        if (kept := project.kept_text(str(file))) is not None:
            return io.BytesIO(kept.encode())
    if file == 0:
        leak("opening standard input by its descriptor", "use sys.stdin")
    options = mode, buffering, encoding, errors, newline, closefd, opener
    # An opener may open anything, and `os.open` tells what.
    is_ours = (
        named
        or descriptors.opened(file)
        or (opener and (run := current_run()) and run.capture_rules >= Since.ALL_FILE_ACCESS)
    )
    if not _is_valid(*options[:5]) or not (is_ours or (changing and not isinstance(file, int))):
        with acting_as(here.task if opener else None):
            return original(file, *options)
    if not is_ours:
        stream = paths.as_the_world(file, original, file, *options[:-1], opener=opener)
        descriptors.leave_to_world(stream.fileno())
        return stream

    def own_opener(path: Any, flags: int) -> int:
        assert named
        return descriptors.open_descriptor(named, flags, lambda: os.open(path, flags, 0o666), path)

    path = file if isinstance(file, int) else os.fspath(file)
    raw = FileIO(path, mode.replace("t", ""), closefd, opener or own_opener)
    raw._opened, raw._buffered = descriptors.opened(io.FileIO.fileno(raw)), buffering != 0
    if raw._opened is None and changing:
        descriptors.leak_if_foreign(io.FileIO.fileno(raw))
    if buffering == 0:
        return raw
    try:
        # Only the top layer can tell whose text it is given.
        layers: Any = file_objects if "b" in mode else io
        writer = layers.BufferedRandom if "+" in mode else layers.BufferedWriter
        size = buffering if buffering > 1 else _BUFFER
        if raw._opened and not raw.writable() and raw._opened.real_size:
            reader: Any = file_objects.ShiftedReader(raw, size)
            reader.opened = raw._opened
            if "b" not in mode:
                reader = file_objects.ShiftedText(reader, encoding, errors, newline, buffering == 1)
                reader.opened, reader.mode = raw._opened, mode
            return reader
        buffer = (writer if raw.writable() else io.BufferedReader)(raw, size)
        if "b" in mode:
            return _flushed_at_exit(buffer) if changing else buffer
        layer = TextIOWrapper if raw.writable() else io.TextIOWrapper
        text: Any = layer(buffer, encoding, errors, newline, buffering == 1)
        text.mode = mode
        return _flushed_at_exit(text) if changing else text
    except BaseException:
        raw.close()
        raise


def _flushed_at_exit(stream: Any) -> Any:
    if run := current_run():
        run.files.open[stream] = None
    return stream


def _package_data(original: Callable[[str, str], Any], package: str, resource: str) -> Any:
    """Reads a project's package data through `open`, since `pkgutil` reads it natively."""
    run, spec = current_run(), importlib.util.find_spec(package)
    if not (
        run
        and run.capture_rules >= Since.ALL_FILE_ACCESS
        and spec
        and spec.origin
        and is_users_source(spec.origin)
    ):
        return original(package, resource)
    importlib.import_module(package)
    with builtins.open(os.path.join(os.path.dirname(spec.origin), resource), "rb") as file:
        return file.read()


def _file_of(stream: Any) -> CapturedPath | None:
    """Names the file behind a stream that our `open` did not make.

    None for standard streams and non-files.
    """
    try:
        raw = getattr(buffer := getattr(stream, "buffer", stream), "raw", buffer)
        if type(raw) is not io.FileIO or not raw.writable() or raw.fileno() <= 2:
            return None
    except ValueError:
        # Closed or detached, which the method itself has the words for.
        return None
    if stream is sys.stdout or stream is sys.stderr or not (run := current_run()):
        return None
    if run.capture_rules < Since.ALL_FILE_ACCESS:
        return paths.named(raw.name)
    if descriptors.is_the_worlds(raw.fileno()):
        return None
    if not isinstance(raw.name, int):
        return paths.named(raw.name)
    if own := descriptors.opened(raw.name):
        return own.file
    # Its number is another in each process.
    return CapturedPath("a descriptor") if descriptors.is_foreign_file(raw.name) else None


def _write(write: Callable[..., Any]) -> Callable[..., Any]:
    """Hooks `write` at whichever layer the agent uses, so that a replay leaves nothing in a buffer either."""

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
    """Runs a method that flushes as the world.

    The data was logged as it was written, and a replay has none.
    """

    # Python closes files until its last moment, when the module's globals may be gone.
    def for_anyone(stream: Any, /, *args: Any, here: Any = here) -> Any:
        if here.task is None or _file_of(stream) is None:
            return method(stream, *args)
        with acting_as(None):
            return method(stream, *args)

    return for_anyone


def _adapt_native_files(patch: Patch) -> None:
    for cls in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO):
        patch.set(cls, "write", _write(cls.write))
        patch.set(cls, "truncate", _truncate(cls.truncate))
        for name in ("flush", "close", "seek", "tell", "detach") if cls is not io.FileIO else ():
            patch.set(cls, name, _flushing(getattr(cls, name)))


def _open_dbm(original: Callable[..., Any], path: Any, flags: str = "r", /, *args: Any) -> Any:
    if flags[:1] != "r" and (file := paths.named(path)):
        leak(f"the native dbm file {file.name}", "use dbm.dumb, or move it into a tool")
    return original(path, flags, *args)


def adapt(patch: Patch) -> None:
    _adapt_native_files(patch)
    memory_maps.adapt(patch)
    patch.rebind(*paths.noting_hooks(write_overlay.replacing({builtins.open: _open}, write_overlay.opening)))
    patch.rebind(*for_agent({pkgutil.get_data: _package_data}))


def adapt_dbm(module: Any, patch: Patch) -> None:
    """Reports writing to a native dbm file as a leak. `shelve` prefers those where Python has them."""
    patch.rebind(*for_agent({module.open: _open_dbm}))
