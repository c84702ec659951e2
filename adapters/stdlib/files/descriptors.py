"""Tracks the agent's open files by descriptor, and hooks `os.open`, `os.read` and their kin.

In a replay, each descriptor refers to an empty stand-in file.
"""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Callable
from typing import Any

from redrive.adapters.isolation import write_overlay
from redrive.adapters.proxies import leak
from redrive.adapters.stdlib import stdin
from redrive.adapters.stdlib.files import paths, written_modules
from redrive.adapters.stdlib.files.open_file import OpenFile, without_secrets
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.engine.events.rules import Since
from redrive.engine.guard.places import CHANGING_FLAGS
from redrive.engine.run.calls import current_run
from redrive.engine.run.file_marks import Marks
from redrive.engine.run.isolation import Refused
from redrive.engine.run.reads import Kind, read
from redrive.engine.secrets.detection import private_keys
from redrive.scheduler.patching import rebinding
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here

_BYPASSING = ("pread", "preadv", "readv", "readinto", "pwrite", "pwritev", "writev")
_FLAGS = ("WRONLY", "RDWR", "APPEND", "CREAT", "EXCL", "TRUNC")
# Which argument of each is the descriptor that it writes to.
_COPYING = {"sendfile": 0, "copy_file_range": 1, "splice": 1, "posix_fallocate": 0}
# Logged in place of the position of a file that a replay is to read from its own disk.
_PRIVATE = "private"
# Bytes at the start of a file in which a private key is looked for.
_KEYS_WITHIN = 1 << 16


_opened: dict[int, OpenFile] = {}
# The inode behind each descriptor that the agent has had the world open for writing.
_worlds: dict[int, int] = {}


def opened(fd: Any) -> OpenFile | None:
    """Returns the agent's file with this descriptor. Native code may have closed it and reused the number."""
    found = _opened.get(fd) if type(fd) is int else None
    if found:
        with acting_as(None):
            try:
                return found if os.fstat(fd).st_ino == found.inode else None
            except OSError:
                return None
    return None


def whole_path(path: Any, dir_fd: Any) -> Any:
    """Joins `path` to the folder that `dir_fd` stands for.

    Runs under the first capture rules left that out.
    """
    if dir_fd is None or not isinstance(path, str | bytes | os.PathLike):
        return path
    folder, run = opened(dir_fd), current_run()
    return (
        os.path.join(folder.file.name, os.fsdecode(path))
        if folder and run and run.capture_rules >= Since.ALL_FILE_ACCESS
        else path
    )


def leave_to_world(fd: int) -> None:
    with acting_as(None):
        _worlds[fd] = os.fstat(fd).st_ino


def is_the_worlds(fd: int) -> bool:
    with acting_as(None):
        return fd in _worlds and _worlds[fd] == os.fstat(fd).st_ino


def is_foreign_file(fd: Any) -> bool:
    """Whether `fd` is a file that the agent did not open: it was inherited, or made by `dup` or a tool."""
    run = current_run()
    if type(fd) is not int or fd <= 2 or not run or run.capture_rules < Since.ALL_FILE_ACCESS or opened(fd):
        return False
    with acting_as(None), contextlib.suppress(OSError):
        status = os.fstat(fd)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)) or is_the_worlds(fd):
            return False
        return not any(_is_same(status, each) for each in (1, 2)) and paths.asker(changing=True) is not None
    return False


def _is_same(status: os.stat_result, fd: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(status, os.fstat(fd))
    return False


def leak_if_foreign(fd: Any) -> None:
    if is_foreign_file(fd):
        leak("writing to a descriptor from outside the run", "open the file in the agent")


def forget(fd: int) -> None:
    """Stops tracking a descriptor as it is closed.

    A copy that the world closes is logged when the run ends.
    """
    try:
        if here.task and (file := _opened.get(fd)):
            file.log_copy()
    finally:
        _opened.pop(fd, None)


def _marks(file: CapturedPath, kind: str) -> Marks | None:
    task, run = here.task, current_run()
    if not (task and run and run.capture_rules >= Since.DESCRIPTOR_MARKS):
        return None
    return Marks(run, task, file.name, task.ordinal(kind, file.name))


def size_in_replay(file: CapturedPath, path: Any) -> int | None:
    """Returns how many bytes a replay gets of a file, if that is not its size. tarfile must know."""
    if not (marks := _marks(file, "size")):
        return None
    run, recorded = marks.run, marks.recorded("size")

    def measure() -> list[int] | None:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return recorded
        with io.FileIO(path, closefd=not isinstance(path, int)) as real:
            found = without_secrets(run.secrets, file.name, real.fileno())
        return [len(found[1])] if found and found[0] != found[1] else None

    with acting_as(None), contextlib.suppress(OSError):
        if numbers := run.only_live(measure, lambda: recorded):
            marks.add("size", *numbers)
            return None if run.has_real_secrets else numbers[0]
    return None


def open_descriptor(
    file: CapturedPath, flags: int, perform: Callable[[], int], not_folder: Any = None
) -> int:
    """Opens a captured file. If `not_folder` is given, a folder is an error that names that path."""
    real: list[int] = []
    unlogged: list[bool] = []

    def body() -> int | str | None:
        real.append(fd := perform())
        if not_folder is not None and stat.S_ISDIR(os.fstat(fd).st_mode):
            os.close(fd)
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), not_folder)
        if file.may_be_unlogged and file.by_library and _is_private(file, fd):
            return _PRIVATE
        try:
            return os.lseek(fd, 0, os.SEEK_CUR)
        except OSError:
            return None

    def from_disk(made_up: object) -> int | str | None:
        unlogged.append(True)
        return body()

    if flags & CHANGING_FLAGS:
        names = [name for name in _FLAGS if flags & getattr(os, f"O_{name}")]
        position = file.change("open", {"flags": names}, body)
        written_modules.notice(file)
    else:
        position = read(f"open {file.name}", body, from_disk if file.may_be_unlogged else None, Kind.EXACT)
    marks = _marks(file, "open")
    with acting_as(None):
        if position == _PRIVATE:
            return real[0] if real else perform()
        fd = real[0] if real else write_overlay.stand_in()
        known = None if flags & os.O_APPEND else position
        inode, seekable = os.fstat(fd).st_ino, position is not None
        made = _opened[fd] = OpenFile(
            file, fd, inode, seekable, known, flags, marks, bool(real), bool(unlogged)
        )
    if not real and (run := current_run()):
        run.before_going_live(lambda: _reopen(made))
    return fd


def _reopen(file: OpenFile) -> None:
    """Puts the real file behind a stand-in that is still open, for a run that is being resumed."""
    if opened(file.fd) is not file:
        return
    if not file.seekable:
        raise Refused(f"{file.file.name} was open, and is no file that could be opened again")
    real = os.open(file.file.name, file.flags & ~(os.O_CREAT | os.O_EXCL | os.O_TRUNC))
    os.dup2(real, file.fd, inheritable=False)
    os.close(real)
    file.inode, file.surplus = os.fstat(file.fd).st_ino, b""
    if file.copy is None:
        os.lseek(file.fd, file.offset, os.SEEK_SET)
    elif file.flags & os.O_ACCMODE == os.O_RDONLY:
        # The agent has read part of the copy, whose bytes need not be the file's.
        return
    else:
        file.copy.put_on_disk(file.file.name)
    file.is_real = True


def _is_private(file: CapturedPath, fd: int) -> bool:
    """Whether a library's file is a credential.

    It must stay out of the log, and a placeholder would not work.
    """
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        return False
    if paths.HIDDEN_AT_HOME.match(file.name) and not mode & (stat.S_IRWXG | stat.S_IRWXO):
        return True
    return private_keys.has_one(os.pread(fd, _KEYS_WITHIN, 0))


def _open(original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    whole, changing = whole_path(path, kwargs.get("dir_fd")), flags & CHANGING_FLAGS
    if file := paths.to_change(whole) if changing else paths.to_read(whole):
        return open_descriptor(file, flags, lambda: original(path, flags, *args, **kwargs))
    if not changing:
        with acting_as(None):
            return original(path, flags, *args, **kwargs)
    fd: int = paths.as_the_world(whole, original, path, flags, *args, **kwargs)
    leave_to_world(fd)
    return fd


def _read(original: Callable[..., bytes], fd: int, size: int, /) -> Any:
    if size > 0 and (file := opened(fd)):
        return file.read(file.enough(size), lambda: original(fd, size))
    return stdin.read_descriptor(original, size) if fd == 0 else original(fd, size)


def _write(original: Callable[..., int], fd: int, data: Any, /) -> Any:
    if file := opened(fd):
        return file.write(data, lambda: original(fd, data))
    leak_if_foreign(fd)
    return original(fd, data)


def _bypass(original: Callable[..., Any], fd: int, /, *args: Any) -> Any:
    if file := opened(fd):
        leak(f"using os.{original.__name__} on {file.file.name}", "use read and write")
    elif "write" in original.__name__:
        leak_if_foreign(fd)
    return original(fd, *args)


def _copy(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    at = _COPYING[original.__name__]
    fd = args[at] if at < len(args) else kwargs.get("out_fd", kwargs.get("dst"))
    if (file := opened(fd)) and (run := current_run()) and run.capture_rules >= Since.ALL_FILE_ACCESS:
        leak(f"using os.{original.__name__} on {file.file.name}", "use read and write")
    leak_if_foreign(fd)
    return original(*args, **kwargs)


def _lseek(original: Callable[..., int], fd: int, offset: int, whence: int, /) -> Any:
    file = opened(fd)
    return (
        file.seek(offset, whence, lambda: original(fd, offset, whence))
        if file
        else original(fd, offset, whence)
    )


def _close(original: Callable[..., None], fd: int) -> None:
    try:
        forget(fd)
    finally:
        original(fd)


def adapt(patch: Patch) -> None:
    bypassing = (getattr(os, name) for name in _BYPASSING if hasattr(os, name))
    handlers: dict[Any, Any] = {os.read: _read, os.write: _write, os.lseek: _lseek, os.close: _close}
    handlers |= {getattr(os, name): _copy for name in _COPYING if hasattr(os, name)}
    patch.rebind(
        *paths.noting_hooks(write_overlay.replacing({os.open: _open}, write_overlay.opening_descriptor)),
        *rebinding.for_agent(handlers | dict.fromkeys(bypassing, _bypass)),
    )
