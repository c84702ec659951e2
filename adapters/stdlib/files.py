"""`open()`."""

import builtins
import io
import os
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import descriptors, file_objects, native_files, paths, scratch, written_modules
from redrive.adapters.stdlib.file_objects import FileIO, TextIOWrapper
from redrive.scheduler.patching import Patch

# The same on every disk, since it decides where one logged block ends.
_BUFFER = 1 << 16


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
    named = paths.named(file)
    if file == 0:
        leak("opening standard input by its descriptor", "use sys.stdin")
    if not (named or descriptors.opened(file)) or not _is_valid(mode, buffering, encoding, errors, newline):
        return original(file, mode, buffering, encoding, errors, newline, closefd, opener)

    def own_opener(path: Any, flags: int) -> int:
        assert named
        return descriptors.open_descriptor(named, flags, lambda: os.open(path, flags, 0o666), path)

    path = os.fspath(file) if named else file
    raw = FileIO(path, mode.replace("t", ""), closefd, opener or own_opener)
    raw._opened, raw._buffered = descriptors.opened(io.FileIO.fileno(raw)), buffering != 0
    if buffering == 0:
        return raw
    try:
        # Only the top layer can tell whose text it is given.
        layers: Any = file_objects if "b" in mode else io
        writer = layers.BufferedRandom if "+" in mode else layers.BufferedWriter
        kind = writer if raw.writable() else io.BufferedReader
        buffer = kind(raw, buffering if buffering > 1 else _BUFFER)
        if "b" in mode:
            return buffer
        layer = TextIOWrapper if raw.writable() else io.TextIOWrapper
        text: Any = layer(buffer, encoding, errors, newline, buffering == 1)
        text.mode = mode
        return text
    except BaseException:
        raw.close()
        raise


def adapt(patch: Patch) -> None:
    native_files.adapt(patch)
    written_modules.adapt(patch)
    patch.rebind(*scratch.replacing({builtins.open: _open}, scratch.opening))
