"""The file objects that our `open` returns: Python's own buffers and text layer, over a logged raw file."""

import functools
import io
import os
import sys
import threading
from typing import Any

from redrive.adapters.proxies import leak
from redrive.adapters.stdlib.files import descriptors
from redrive.adapters.stdlib.files.open_file import OpenFile
from redrive.engine.events.rules import Since
from redrive.engine.run.calls import BODY, current_run
from redrive.scheduler.task import here

# Code that names one of these wants a descriptor for something that is captured, or does no harm.
_HARMLESS = frozenset(
    ("fsync", "fdatasync", "flock", "lockf", "fstat", "fchmod", "fchown", "ftruncate", "isatty", "lseek")
)
_NAMELESS = getattr(os, "O_TMPFILE", -1)
# These bypass a file object if it has a descriptor, and manage without.
_CAN_DO_WITHOUT = ("numpy.lib._format_impl", "numpy.lib.format", "PIL.ImageFile")


def _is_followed(file: OpenFile, names: tuple[str, ...]) -> bool:
    """Whether code with these names wants the descriptor for a memory map, or to collect output.

    pytest does the latter in a file with no name. Only the agent can read that, and what it reads is logged.
    """
    if not (run := current_run()) or run.capture_rules < Since.REAL_STACKS:
        return False
    return "mmap" in names or ("dup2" in names and file.flags & _NAMELESS == _NAMELESS)


class _Body(threading.local):
    """A flag that is set while a body on this thread writes to one of the agent's files."""

    is_writing = False


_body = _Body()


class FileIO(io.FileIO):
    """A raw file whose use by the agent goes through its `OpenFile`, and so through the log."""

    _opened: OpenFile | None = None
    _buffered = _read_by_a_body = False

    def _for_agent(self, *, reading: bool = False) -> OpenFile | None:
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
        return file.read(file.enough(size), fetch) if file and size else fetch()

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any, /) -> Any:
        if not (file := self._for_agent(reading=True)):
            return super().readinto(buffer)
        with memoryview(buffer) as view, view.cast("B") as flat:
            fetch = functools.partial(super().read, len(flat))
            data = file.read(len(flat), fetch, may_stop_short=self._buffered) if flat else b""
            if data is None:
                return None
            flat[: len(data)] = data
        return len(data)

    def write(self, data: Any, /) -> Any:
        perform = functools.partial(super().write, data)
        if (
            here.task is None
            and self._opened
            and self._buffered
            and not _body.is_writing
            and (call := BODY.get())
        ):
            what = f"text for {self._opened.file.name} that a tool found in its buffer"
            call.run.leaked(call.task, what, "flush the file after writing, or open it with buffering=1")
        return file.write(data, perform) if (file := self._for_agent()) else perform()

    def seek(self, offset: int, whence: int = 0, /) -> Any:
        perform = functools.partial(super().seek, offset, whence)
        return file.seek(offset, whence, perform) if (file := self._for_agent()) else perform()

    def tell(self) -> Any:
        return file.tell(super().tell) if (file := self._for_agent()) else super().tell()

    def truncate(self, size: int | None = None, /) -> Any:
        perform = functools.partial(super().truncate, size)
        return file.truncate(size, perform) if (file := self._for_agent()) else perform()

    def seekable(self) -> bool:
        return super().seekable() and (self._opened is None or self._opened.seekable)

    def fileno(self) -> int:
        if file := self._for_agent():
            caller = sys._getframe(1)
            if caller.f_globals.get("__name__") in _CAN_DO_WITHOUT:
                raise io.UnsupportedOperation("fileno")
            if _HARMLESS.isdisjoint(names := caller.f_code.co_names) and not _is_followed(file, names):
                leak(f"using the descriptor of {file.file.name}")
        return super().fileno()

    def close(self) -> None:
        try:
            if self._opened and not self.closed and self.closefd:
                descriptors.forget(self._opened.fd)
        finally:
            super().close()


class _Reader:
    """A mixin for replaying a file whose length placeholders have changed."""

    __slots__ = ()
    opened: OpenFile

    def read(self: Any, size: int | None = -1, /) -> Any:
        return super().read(size and self.opened.enough(size))  # type: ignore[misc]


class ShiftedReader(_Reader, io.BufferedReader):
    """A buffered reader for a file whose offsets placeholders have shifted."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        # That corrects the position which it has reckoned from the lengths of what it read.
        self.tell()
        return super().seek(offset, whence)


class ShiftedText(_Reader, io.TextIOWrapper):
    """A text reader for a file whose offsets placeholders have shifted."""


class _Writer:
    """A mixin that flushes around a body's write, which in the buffer would become part of the agent's."""

    __slots__ = ()

    def __repr__(self) -> str:
        text, run = super().__repr__(), current_run()
        is_plain = text.startswith("<_io.") or (run and run.capture_rules < Since.ALL_FILE_ACCESS)
        return text if is_plain else f"<_io.{text[1:]}"

    def write(self: Any, data: Any, /) -> Any:
        write = super().write  # type: ignore[misc]
        if here.task or BODY.get() is None:
            return write(data)
        self.flush()
        _body.is_writing = True
        try:
            written = write(data)
            self.flush()
        finally:
            _body.is_writing = False
        return written


class BufferedWriter(_Writer, io.BufferedWriter):
    """`io.BufferedWriter`, keeping a body's writes apart from the agent's."""


class BufferedRandom(_Writer, io.BufferedRandom):
    """`io.BufferedRandom`, keeping a body's writes apart from the agent's."""


class TextIOWrapper(_Writer, io.TextIOWrapper):
    """`io.TextIOWrapper`, keeping a body's writes apart from the agent's."""
