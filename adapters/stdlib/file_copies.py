"""A copy of a file that is logged as a whole, since a secret makes its blocks and offsets others on replay.

While a file has one, its reads, writes and seeks are not logged. The live agent's go to the file and to
the copy, and a replayed agent's only to the copy.
"""

import errno
import fcntl
import io
import os
from collections.abc import Callable, Iterator

from redrive.adapters.stdlib import scratch
from redrive.engine.seal import Refused
from redrive.engine.secrets import packed
from redrive.engine.secrets.placeholders import IN_BYTES

# Bytes of a copy that is too large to be logged as one value.
_BLOCK = 4 << 20


def places(real: bytes, logged: bytes) -> list[list[int]]:
    """For each secret: where it starts and ends in `real`, and where its placeholder does in `logged`."""
    found, at, done = [], 0, 0
    matches = list(IN_BYTES.finditer(logged))
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        start, after = at + match.start() - done, logged[match.end() : following and following.start()]
        end = real.find(after, start + 1) if following else len(real) - len(after)
        if end <= start or not real.startswith(logged[done : match.start()], at):
            return []
        found.append([start, at := end, match.start(), done := match.end()])
    return found


def _moved(offset: int, places: list[list[int]]) -> int:
    moved = offset
    for start, end, new_start, new_end in places:
        if offset >= end:
            moved = new_end + offset - end
        elif offset > start:
            moved = min(new_start + offset - start, new_end - 1)
    return moved


class Copy:
    """Is used as the world. The offsets that the agent gives and gets are those of the real file."""

    def __init__(
        self, fd: int, content: bytes, *, start: int = 0, size: int = 0, places: list[list[int]] | None = None
    ) -> None:
        """It holds the file from `start` on. `size` is that of a file which may go on beyond it."""
        self._fd, self.start, self._size, self._places = fd, start, size, places or []
        self._bytes: io.BytesIO | io.FileIO = io.BytesIO(content)
        # Counted from `start`.
        self._at, self._length = 0, len(content)
        self.is_written = self._is_truncated = False

    @property
    def is_before_start(self) -> bool:
        return self._at < 0

    @property
    def is_large(self) -> bool:
        return self._length > packed.MOST_HELD

    def has(self, data: bytes) -> bool:
        return isinstance(self._bytes, io.BytesIO) and data in self._bytes.getvalue()

    def read(self, size: int, *, may_stop_short: bool) -> bytes:
        if may_stop_short and size > 0:
            # A buffer reckons its position from what it has left, so it must hold no placeholder but alone.
            edges = (edge - self._at for place in self._places for edge in place[2:] if edge > self._at)
            size = min(size, next(edges, size))
        self._bytes.seek(self._at)
        data = self._bytes.read(size)
        self._at += len(data)
        return data

    def write(self, data: bytes) -> None:
        if self._at + len(data) > packed.MOST_HELD and isinstance(held := self._bytes, io.BytesIO):
            self._bytes = io.FileIO(scratch.stand_in(scratch.ON_DISK), "r+")
            self._bytes.write(held.getbuffer())
        self._bytes.seek(self._at)
        self._bytes.write(data)
        end = self._at + len(data)
        self._places = [place for place in self._places if place[3] <= self._at or place[2] >= end]
        self._at, self._length = end, max(self._length, end)

    def tell(self) -> int:
        return self.start + _moved(self._at, [place[2:] + place[:2] for place in self._places])

    def seek(self, offset: int, whence: int) -> int:
        if whence == os.SEEK_CUR:
            at = self._at + offset
        elif whence == os.SEEK_END:
            end = _moved(self._length, [place[2:] + place[:2] for place in self._places])
            at = _moved(max(end, self._size - self.start) + offset, self._places)
        else:
            at = _moved(offset - self.start, self._places)
        if self.start + at < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._at = at
        return self.tell()

    def truncate(self, size: int | None) -> int:
        self._length = max(self._at if size is None else _moved(size - self.start, self._places), 0)
        self._bytes.truncate(self._length)
        self._size, self._is_truncated = 0, True
        return self.tell() if size is None else size

    def blocks(self) -> Iterator[bytes]:
        """One, unless it is large."""
        self._bytes.seek(0)
        yield self._bytes.read(_BLOCK if self.is_large else -1)
        yield from iter(lambda: self._bytes.read(_BLOCK), b"")

    def holds_secret(self, scrub: Callable[[bytes], bytes]) -> bool:
        return packed.would_change(self.blocks(), self._length, scrub)

    def put_on_disk(self, name: str) -> None:
        """For a resumed run. How much of it the interrupted run wrote is not in the log, but on the disk."""
        if self.is_written:
            refusal = Refused(f"{name} was half written, and cannot be finished from the log")
            if self.holds_secret(lambda text: IN_BYTES.sub(b"", text)):
                raise refusal
            with open(name, "rb") as file:
                file.seek(self.start)
                if not all(block.startswith(file.read(len(block))) for block in self.blocks()):
                    raise refusal
                written = file.tell() - self.start
                is_end_fixed = self._is_truncated or fcntl.fcntl(self._fd, fcntl.F_GETFL) & os.O_APPEND
                if is_end_fixed and file.read(1):
                    raise refusal
            os.lseek(self._fd, self.start + written, os.SEEK_SET)
            self._bytes.seek(written)
            with open(self._fd, "wb", closefd=False) as rest:
                rest.writelines(iter(lambda: self._bytes.read(_BLOCK), b""))
        os.lseek(self._fd, self.tell(), os.SEEK_SET)

    def close(self) -> None:
        self._bytes.close()
