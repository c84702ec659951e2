"""Captures `mmap` of one of the agent's files: what it maps is read, and so logged, as the map is made.

A replay puts those bytes into a file with no name, and maps that. No hook sees a map being used. So one that
writes through to its file is a leak, and so is a change to the file while it is mapped.
"""

import abc
import collections
import contextlib
import errno
import functools
import mmap
import operator
import os
import stat
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

from redrive.adapters.isolation import write_overlay
from redrive.adapters.proxies import leak
from redrive.adapters.seams import agents_run
from redrive.adapters.stdlib.files import descriptors
from redrive.adapters.stdlib.files.open_file import OpenFile
from redrive.engine.run.active_run import ActiveRun
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import Task, acting_as, ambient, here
from redrive.store.events import MarkType

_BLOCK = 1 << 20


class _LikeTheOriginal(abc.ABCMeta):
    """Lets a map that was made before the hooks still count as an `mmap.mmap`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(cls.__mro__[1] if cls is _Map else cls, subclass)


class _Map(mmap.mmap, metaclass=_LikeTheOriginal):
    """Takes the place of `mmap.mmap`."""

    __slots__ = ()

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        task, run = here.task, agents_run()
        if not (task and run):
            return super().__new__(cls, *args, **kwargs)
        try:
            fd, length, offset, writes_through = _request(*args, **kwargs)
        except TypeError:
            # The original has the words for that.
            return super().__new__(cls, *args, **kwargs)
        file = descriptors.opened(fd)
        if not file or file.is_unlogged or min(length, offset) < 0:
            if writes_through:
                descriptors.leak_if_foreign(fd)
            return super().__new__(cls, *args, **kwargs)
        mode, status = file.flags & os.O_ACCMODE, os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            leak(f"a memory map of {file.file.name}, which is no regular file")
            return super().__new__(cls, *args, **kwargs)
        if writes_through and mode == os.O_RDWR:
            fix = "use ACCESS_READ or ACCESS_COPY, or a tool"
            leak(f"a memory map that can write to {file.file.name}", fix)
            return super().__new__(cls, *args, **kwargs)
        size, is_permitted = status.st_size, mode != os.O_WRONLY and not writes_through
        is_inside = offset < size and offset + length <= size
        to_the_end = length == 0 or offset + length == size
        blocks = _blocks(file, offset, None if to_the_end else length) if is_inside and is_permitted else ()
        if file.is_real:
            collections.deque(blocks, 0)
            made = super().__new__(cls, *args, **kwargs)
            _watches[made] = _Watch(run, task, file, made, offset)
            return made
        if is_inside and not is_permitted:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with _stand_in(blocks, offset, None if is_inside and to_the_end else size) as fd:
            # Placeholders may have changed the file's length.
            length = 0 if is_inside and to_the_end else length
            others = {name: each for name, each in kwargs.items() if name not in ("fileno", "length")}
            return super().__new__(cls, fd, length, *args[2:], **others)

    def close(self) -> None:
        super().close()
        if watch := _watches.pop(self, None):
            watch.end()

    def __exit__(self, *exc_info: object) -> None:
        _Map.close(self)

    def __repr__(self) -> str:
        text = super().__repr__()
        return f"<mmap.{text[1:]}" if type(self) is _Map else text


def _request(
    fileno: int,
    length: int,
    flags: int = mmap.MAP_SHARED,
    prot: int = mmap.PROT_READ | mmap.PROT_WRITE,
    access: int = mmap.ACCESS_DEFAULT,
    offset: int = 0,
    **newer: object,
) -> tuple[int, int, int, bool]:
    """The descriptor, the length and the offset, and whether a change to the map would reach the file."""
    by_default = access == mmap.ACCESS_DEFAULT and prot & mmap.PROT_WRITE and not flags & mmap.MAP_PRIVATE
    writes_through = bool(access == mmap.ACCESS_WRITE or by_default)
    return operator.index(fileno), operator.index(length), operator.index(offset), writes_through


def _blocks(file: OpenFile, offset: int, length: int | None) -> Iterator[bytes]:
    """Reads that part of the file as the agent might, with all the care for secrets that this brings."""

    def seek(to: int, whence: int) -> Any:
        return file.seek(to, whence, functools.partial(ambient(os.lseek), file.fd, to, whence))

    before, done = seek(0, os.SEEK_CUR), 0
    seek(offset, os.SEEK_SET)
    while size := _BLOCK if length is None else min(_BLOCK, length - done):
        if not (data := file.read(size, functools.partial(ambient(os.read), file.fd, size))):
            break
        done += len(data)
        yield data
    seek(before, os.SEEK_SET)


@contextlib.contextmanager
def _stand_in(blocks: Iterable[bytes], offset: int, size: int | None) -> Iterator[int]:
    """A file with no name that has these blocks from `offset` on."""
    fd = ambient(write_overlay.stand_in)()
    try:
        for data in blocks:
            while data:
                written = ambient(os.pwrite)(fd, data, offset)
                data, offset = data[written:], offset + written
        if size is not None:
            ambient(os.ftruncate)(fd, size)
        yield fd
    finally:
        ambient(os.close)(fd)


class _Watch:
    """Finds out whether the mapped part of a file changed, once the map or the run has ended."""

    def __init__(self, run: ActiveRun, task: Task, file: OpenFile, made: _Map, offset: int) -> None:
        self._run, self._task, self._name = run, task, file.file.name
        self._part = offset, offset + len(made)
        with acting_as(None):
            # Reading the map itself would crash, if the file had been cut short.
            self._fd: int | None = os.dup(file.fd)
            self._checksum = self._sum(self._fd)
        self._when_collected = weakref.ref(made, lambda _: self.end())
        run.before_end.append(lambda run: self.end())

    def _sum(self, fd: int) -> int:
        checksum, (start, end) = 0, self._part
        with contextlib.suppress(OSError):
            for at in range(start, end, _BLOCK):
                checksum = zlib.crc32(os.pread(fd, min(_BLOCK, end - at), at), checksum)
        return checksum

    def end(self) -> None:
        fd, self._fd = self._fd, None
        if fd is None:
            return
        with acting_as(None):
            if self._sum(fd) != self._checksum:
                text = f"{self._name} changed while it was mapped, which is not recorded; close the map first"
                self._run.warn_of(self._task, MarkType.LEAK, text)
            os.close(fd)


_watches: weakref.WeakKeyDictionary[_Map, _Watch] = weakref.WeakKeyDictionary()


def adapt(patch: Patch) -> None:
    original = _Map.__mro__[1]
    for name in ("__name__", "__qualname__", "__module__", "__doc__"):
        patch.then(setattr, _Map, name, getattr(original, name))
    patch.rebind((original, _Map))
