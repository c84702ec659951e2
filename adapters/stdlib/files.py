"""`open()`."""

import builtins
import importlib.util
import io
import os
import pkgutil
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import descriptors, file_objects, native_files, paths, scratch, written_modules
from redrive.adapters.stdlib.file_objects import FileIO, TextIOWrapper
from redrive.engine.calls import current_run
from redrive.engine.project import is_project_file
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

# The same on every disk, since it decides where one logged block ends.
_BUFFER = 1 << 16
_CHANGING = frozenset("wxa+")


def _is_valid(mode: Any, buffering: Any, *text_options: Any) -> bool:
    """If not, the real `open` has the words for it."""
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
    changing = isinstance(mode, str) and not _CHANGING.isdisjoint(mode)
    named = paths.to_change(file) if changing else paths.to_read(file)
    if file == 0:
        leak("opening standard input by its descriptor", "use sys.stdin")
    options = mode, buffering, encoding, errors, newline, closefd, opener
    # An opener may open anything, and `os.open` tells what.
    is_ours = (
        named or descriptors.opened(file) or (opener and (run := current_run()) and run.capture_rules > 1)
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
        run.open_files[stream] = None
    return stream


def _package_data(original: Callable[[str, str], Any], package: str, resource: str) -> Any:
    """Python's own reads the file natively."""
    run, spec = current_run(), importlib.util.find_spec(package)
    if not (run and run.capture_rules > 1 and spec and spec.origin and is_project_file(spec.origin)):
        return original(package, resource)
    importlib.import_module(package)
    with builtins.open(os.path.join(os.path.dirname(spec.origin), resource), "rb") as file:
        return file.read()


def adapt(patch: Patch) -> None:
    native_files.adapt(patch)
    written_modules.adapt(patch)
    patch.rebind(*paths.noting_hooks(scratch.replacing({builtins.open: _open}, scratch.opening)))
    patch.rebind(*for_agent({pkgutil.get_data: _package_data}))
