"""`open()`. The agent gets Python's own buffers and text layer, over a raw file that uses the doors."""

import builtins
import functools
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import descriptors, paths
from redrive.adapters.stdlib.descriptors import Opened
from redrive.engine import seal
from redrive.engine.calls import BODY
from redrive.scheduler.task import acting_as, here

# The same on every disk, since it decides where one logged block ends.
_BUFFER = 1 << 16
# Code that names one of these wants a descriptor for something that is captured, or does no harm.
_HARMLESS = frozenset(
    ("fsync", "fdatasync", "flock", "lockf", "fstat", "fchmod", "fchown", "ftruncate", "isatty", "lseek")
)
# These bypass a file object if it has a descriptor, and manage without.
_CAN_DO_WITHOUT = ("numpy.lib._format_impl", "numpy.lib.format", "PIL.ImageFile")


class FileIO(io.FileIO):
    _opened: Opened | None = None
    _buffered = _read_by_a_body = False

    def _for_agent(self, *, reading: bool = False) -> Opened | None:
        if here.task is None:
            self._read_by_a_body |= reading and BODY.get() is not None
            if self._opened:
                self._opened.position = None
            return None
        if reading and self._read_by_a_body:
            leak("reading on in a file that a tool has read from", "open it again")
        return None if self.closed else self._opened

    def read(self, size: int | None = -1, /) -> bytes:
        size = -1 if size is None else size
        fetch = functools.partial(super().read, size)
        file = self._for_agent(reading=True)
        return file.read(size, fetch, may_stop_short=self._buffered) if file and size else fetch()

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any, /) -> Any:
        if not self._for_agent(reading=True):
            return super().readinto(buffer)
        with memoryview(buffer) as view, view.cast("B") as flat:
            if (data := self.read(len(flat))) is None:
                return None
            flat[: len(data)] = data
        return len(data)

    def write(self, data: Any, /) -> Any:
        perform = functools.partial(super().write, data)
        return file.write(data, perform) if (file := self._for_agent()) else perform()

    def seek(self, offset: int, whence: int = 0, /) -> Any:
        perform = functools.partial(super().seek, offset, whence)
        return file.seek(offset, whence, perform) if (file := self._for_agent()) else perform()

    def tell(self) -> Any:
        if not (file := self._for_agent()):
            return super().tell()
        return file.ask("position in", super().tell) if file.position is None else file.position

    def truncate(self, size: int | None = None, /) -> Any:
        perform = functools.partial(super().truncate, size)
        file = self._for_agent()
        return file.file.change("truncate", {"size": size}, perform) if file else perform()

    def seekable(self) -> bool:
        return super().seekable() and (self._opened is None or self._opened.seekable)

    def fileno(self) -> int:
        if file := self._for_agent():
            caller = sys._getframe(1)
            if caller.f_globals.get("__name__") in _CAN_DO_WITHOUT:
                raise io.UnsupportedOperation("fileno")
            if _HARMLESS.isdisjoint(caller.f_code.co_names):
                leak(f"using the descriptor of {file.file.name}")
        return super().fileno()

    def close(self) -> None:
        if self._opened and not self.closed and self.closefd:
            descriptors.forget(self._opened.fd)
        super().close()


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
        kind: Any = io.BufferedReader if "r" in mode else io.BufferedWriter
        buffer = (io.BufferedRandom if "+" in mode else kind)(raw, buffering if buffering > 1 else _BUFFER)
        if "b" in mode:
            return buffer
        text: Any = io.TextIOWrapper(buffer, encoding, errors, newline, buffering == 1)
        text.mode = mode
        return text
    except BaseException:
        raw.close()
        raise


def _hook_log_files() -> None:
    """A log's file is the world's, like its handler. A sealed world writes it nowhere."""
    handler: Any = logging.FileHandler
    open_log = handler._open

    def _open(self: logging.FileHandler) -> Any:
        with acting_as(None):
            return open(os.devnull, "w", encoding="utf-8") if seal.is_sealed() else open_log(self)

    handler._open = _open


def replacements() -> list[tuple[Any, Any]]:
    _hook_log_files()
    return paths.replacing({builtins.open: _open})
