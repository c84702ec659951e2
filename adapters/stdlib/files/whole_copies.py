"""Copies of files that are logged whole, since a placeholder shifts their blocks and offsets in a replay.

While a file has a copy, its reads, writes and seeks are not logged. A live agent's go to both the file and
the copy, and a replayed agent's only to the copy. `WriteWatcher` decides when writing needs one.
"""

import collections
import contextlib
import errno
import fcntl
import io
import os
import weakref
from collections.abc import Callable, Iterator

from redrive.adapters.isolation import write_overlay
from redrive.engine.run.file_marks import Marks
from redrive.engine.run.isolation import Refused
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.placeholders import IN_BYTES, LONGEST
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.edits import _placeholders

# Bytes that a full buffer passes on.
_FULL_BUFFER = range(32 << 10, 64 << 10)
# Bytes: as many of a secret's start as innocent writes often end on, and what its name may take up.
_TRIFLE, _CONTEXT = 3, 256

# Bytes of a copy that is too large to be logged as one value.
_BLOCK = 4 << 20


def places(real: bytes, logged: bytes) -> list[list[int]]:
    """For each secret: where it starts and ends in `real`, and where its placeholder does in `logged`."""
    found, shift = [], 0
    for start, end, placeholder in _placeholders(real, logged):
        found.append([start, end, start + shift, start + shift + len(placeholder)])
        shift += len(placeholder) - (end - start)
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
    """The content of an open file, addressed by the real file's offsets. Used as the world."""

    def __init__(
        self, fd: int, content: bytes, *, start: int = 0, size: int = 0, places: list[list[int]] | None = None
    ) -> None:
        """The copy holds the file from `start` on. `size` is that of a file which may go on beyond it."""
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
        return self._length > unpacking.MOST_HELD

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
        if self._at + len(data) > unpacking.MOST_HELD and isinstance(held := self._bytes, io.BytesIO):
            self._bytes = io.FileIO(write_overlay.stand_in(write_overlay.ON_DISK), "r+")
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
        """Yields the content: in one block, unless it is large."""
        self._bytes.seek(0)
        yield self._bytes.read(_BLOCK if self.is_large else -1)
        yield from iter(lambda: self._bytes.read(_BLOCK), b"")

    def holds_secret(self, scrub: Callable[[bytes], bytes]) -> bool:
        return unpacking.would_change(self.blocks(), self._length, scrub)

    def put_on_disk(self, name: str) -> None:
        """Finishes the real file for a resumed run.

        Only the disk shows how much the interrupted run wrote.
        """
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


# Of the files with secrets that the agent may be copying piece by piece.
being_read: weakref.WeakSet[Copy] = weakref.WeakSet()


class WriteWatcher:
    """Watches one file's writes for one that cannot be scrubbed or compared without the next.

    Used as the world.
    """

    def __init__(self) -> None:
        self._count = 0
        # The end of what was written last, and the part of that which may begin a secret.
        self._last = self._held = b""
        # The calls and contents of the latest writes, as far back as that part may go.
        self._logged: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=_TRIFLE)

    def is_part_of_more(self, marks: Marks, content: bytes) -> bool:
        self._count += 1
        step, held = f"write {self._count}", self._held
        numbers = marks.recorded(step)
        # A mere replay knows other secrets than its recording did, and logs nothing.
        if numbers is None and marks.run.has_real_secrets and self._needs_more(marks.run.secrets, content):
            numbers = [len(held)]
        if numbers is None:
            self._last = (self._last + content[-_CONTEXT:])[-_CONTEXT:]
            return False
        marks.add(step, *numbers)
        self._held = self._last[len(self._last) - numbers[0] :]
        return True

    def note(self, call: int, content: bytes) -> None:
        """Remembers a write that is logged as it is."""
        if not self._held:
            self._logged.clear()
        elif content:
            self._logged.append((call, content))

    def amended(self, secrets: Secrets, following: bytes) -> dict[int, bytes]:
        """Returns, by call, each write that ended in a secret's start, with the placeholder's instead."""
        held, found = self._held, {}
        start = secrets.scrub_text(held + following)[: len(held)] if held and self._logged else held
        while start != held[: len(start)] and self._logged:
            call, content = self._logged.pop()
            size = min(len(content), len(start))
            found[call], start = content[:-size] + start[-size:], start[:-size]
        self._logged.clear()
        return found

    def take_held(self) -> bytes:
        """Returns a secret's first letters, which went with an earlier write.

        They are logged again, to be found.
        """
        held, self._last, self._held = self._held, b"", b""
        return held

    def _needs_more(self, secrets: Secrets, content: bytes) -> bool:
        before, held = self._last.removesuffix(self._held), self._held
        with contextlib.suppress(MemoryError):
            if unpacking.begins(content[: unpacking.BEGINNING], is_start=not self._last):
                self._held = b""
                return not unpacking.is_whole(content)
            piece = held + content
            self._held = piece[secrets.safe_length(before, piece) :]
            return (
                len(self._held) > _TRIFLE
                or any(each.has(content[:_CONTEXT]) for each in list(being_read))
                or (bool(held) and not secrets.copy().scrub_text(piece[:LONGEST]).startswith(held))
                or (_is_cut_by_size(len(content)) and secrets.copy().scrub_text(content) != content)
            )
        return False


def _is_cut_by_size(size: int) -> bool:
    """Whether a full buffer or a copying loop cut this write, at a place that a placeholder moves."""
    return size in _FULL_BUFFER or (size > _FULL_BUFFER.start and size.bit_count() == 1)
