"""Files that the agent has open, by descriptor. On replay each descriptor is of an empty stand-in."""

import errno
import os
import stat
from collections.abc import Callable
from typing import Any

import attrs

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import file_secrets, paths, scratch, written_modules
from redrive.adapters.stdlib.paths import Named
from redrive.engine.calls import begin, current_run
from redrive.engine.reads import Kind, read
from redrive.engine.seal import Refused
from redrive.scheduler import rebinding
from redrive.scheduler.stacks import Origin
from redrive.scheduler.task import acting_as

_BYPASSING = ("pread", "preadv", "readv", "readinto", "pwrite", "pwritev", "writev")
_FLAGS = ("WRONLY", "RDWR", "APPEND", "CREAT", "EXCL", "TRUNC")


@attrs.define
class Opened:
    file: Named
    fd: int
    inode: int
    seekable: bool
    # Known from opening it until the first use, which saves asking.
    position: int | None
    # What a replay has yet to hand over of a block that placeholders made longer.
    surplus: bytes = b""
    # Where the real file would stand.
    offset: int = 0

    def ask(self, what: str, fetch: Callable[[], Any]) -> Any:
        self.position = None
        return read(f"{what} {self.file.name}", fetch, kind=Kind.EXACT)

    def read(self, size: int, fetch: Callable[[], bytes], *, may_stop_short: bool = False) -> bytes:
        run = current_run()

        def block() -> bytes:
            data = fetch()
            if run and data:
                file_secrets.learn(run.secrets, self.file.name, data)
                if may_stop_short and self.seekable and len(data) == size:
                    # A secret that lay across two blocks would be found in neither.
                    safe = run.secrets.safe_length(b"", data) or size
                    os.lseek(self.fd, safe - size, os.SEEK_CUR)
                    return data[:safe]
            return data

        data: bytes
        if size < 0:
            data, self.surplus = self.surplus + self.ask("rest of file", block), b""
        elif data := self.surplus or self.ask("file", block):
            data, self.surplus = data[:size], data[size:]
        self.offset += len(data or b"")
        return data

    def write(self, data: Any, perform: Callable[[], Any]) -> Any:
        self.position, content = None, bytes(data)

        def body() -> int | None:
            written = perform()
            return None if written == len(content) else written or 0

        if run := current_run():
            with acting_as(None):
                file_secrets.learn(run.secrets, self.file.name, content)
        written = self.file.change("write", {"data": readable(content)}, body)
        written = len(content) if written is None else written
        self.offset += written
        return written

    def seek(self, offset: int, whence: int, perform: Callable[[], Any]) -> Any:
        self.surplus = b""
        self.offset = self.ask(f"seek {offset} from {whence} in", perform)
        return self.offset

    def reopen(self, flags: int) -> None:
        """Puts the real file behind a stand-in that is still open, for a run that is being resumed."""
        if opened(self.fd) is not self:
            return
        if not self.seekable:
            raise Refused(f"{self.file.name} was open, and is no file that could be opened again")
        real = os.open(self.file.name, flags & ~(os.O_CREAT | os.O_EXCL | os.O_TRUNC))
        os.dup2(real, self.fd, inheritable=False)
        os.close(real)
        self.inode, self.surplus = os.fstat(self.fd).st_ino, b""
        os.lseek(self.fd, self.offset, os.SEEK_SET)


_opened: dict[int, Opened] = {}


def opened(fd: Any) -> Opened | None:
    """Native code may have closed the descriptor, and something else have got its number."""
    found = _opened.get(fd) if type(fd) is int else None
    if found:
        with acting_as(None):
            try:
                return found if os.fstat(fd).st_ino == found.inode else None
            except OSError:
                return None
    return None


def forget(fd: int) -> None:
    _opened.pop(fd, None)


def readable(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def open_descriptor(file: Named, flags: int, perform: Callable[[], int], not_folder: Any = None) -> int:
    """`not_folder` is the path to complain of if it is one."""
    real: list[int] = []

    def body() -> int | None:
        real.append(fd := perform())
        if not_folder is not None and stat.S_ISDIR(os.fstat(fd).st_mode):
            os.close(fd)
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), not_folder)
        try:
            return os.lseek(fd, 0, os.SEEK_CUR)
        except OSError:
            return None

    if flags & scratch.CHANGING:
        names = [name for name in _FLAGS if flags & getattr(os, f"O_{name}")]
        position = file.change("open", {"flags": names}, body)
        written_modules.notice(file.name)
    else:
        position = read(f"open {file.name}", body, kind=Kind.EXACT)
    with acting_as(None):
        fd = real[0] if real else scratch.stand_in()
        known = None if flags & os.O_APPEND else position
        made = _opened[fd] = Opened(file, fd, os.fstat(fd).st_ino, position is not None, known)
    if not real and (run := current_run()) and run.on_going_live is not None:
        run.on_going_live.append(lambda: made.reopen(flags))
    return fd


def _open(original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    if file := paths.named(path):
        return open_descriptor(file, flags, lambda: original(path, flags, *args, **kwargs))
    return original(path, flags, *args, **kwargs)


def _read(original: Callable[..., bytes], fd: int, size: int, /) -> Any:
    if size > 0 and (file := opened(fd)):
        return file.read(size, lambda: original(fd, size))
    if fd == 0 and (call := begin("input", "stdin read", "read", lambda: {"args": [size]})):
        return call.ask(lambda: original(fd, size))
    return original(fd, size)


def _write(original: Callable[..., int], fd: int, data: Any, /) -> Any:
    if file := opened(fd):
        return file.write(data, lambda: original(fd, data))
    with acting_as(None):
        is_a_file = fd > 2 and stat.S_ISREG(os.fstat(fd).st_mode) and paths.asker() is Origin.PROJECT
    if is_a_file:
        leak("writing to a descriptor from outside the run", "open the file in the agent")
    return original(fd, data)


def _bypass(original: Callable[..., Any], fd: int, /, *args: Any) -> Any:
    if file := opened(fd):
        leak(f"using os.{original.__name__} on {file.file.name}", "use read and write")
    return original(fd, *args)


def _lseek(original: Callable[..., int], fd: int, offset: int, whence: int, /) -> Any:
    file = opened(fd)
    return (
        file.seek(offset, whence, lambda: original(fd, offset, whence))
        if file
        else original(fd, offset, whence)
    )


def _close(original: Callable[..., None], fd: int) -> None:
    forget(fd)
    original(fd)


def replacements() -> list[tuple[Any, Any]]:
    bypassing = (getattr(os, name) for name in _BYPASSING if hasattr(os, name))
    handlers: dict[Any, Any] = {os.read: _read, os.write: _write, os.lseek: _lseek, os.close: _close}
    return [
        *scratch.replacing({os.open: _open}, scratch.opening_descriptor),
        *rebinding.for_agent(handlers | dict.fromkeys(bypassing, _bypass)),
    ]
