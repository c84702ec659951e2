"""The log's copy of each block that is read from a file. The file itself shows what lies around a block."""

import os
import stat
from collections.abc import Iterator
from typing import Literal

from redrive.engine.file_marks import Marks
from redrive.engine.secrets import packed
from redrive.engine.secrets.compression import STEP, Unsearchable
from redrive.engine.secrets.pieces import SWALLOWED
from redrive.engine.secrets.placeholders import LONGEST, START
from redrive.engine.secrets.streams import LoggedStream

# Bytes by which a block may be made longer.
_EXTENSIONS = [0, *(64 << power for power in range(8))]
_LINE, _NEAR = 256, 2048


def size_of(fd: int) -> int:
    """0 for whatever cannot be read again unnoticed, such as a pipe or a file under /proc."""
    status = os.fstat(fd)
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def pieces_of(fd: int, start: int = 0) -> Iterator[bytes]:
    while piece := os.pread(fd, STEP, start):
        yield piece
        start += len(piece)


def read_exactly(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := os.read(fd, size - len(data))):
        data += more
    return data


class Blocks:
    """Is used as the world, and only on a real file."""

    def __init__(self, marks: Marks, fd: int) -> None:
        self._marks, self._fd, self._secrets = marks, fd, marks.run.secrets
        # The size that the file had when all of it was searched, and had no secret.
        self.harmless_size = 0
        # Offsets: where the agent's last block ended, where the log's did, and up to where no secret lies.
        self._end = self._logged_to = self._clear_to = 0
        # Of the latest block.
        self._length = 0
        self._head: bytes | None = None
        self._search: packed.Search | None = None
        self._searched_from = 0
        self._stream: LoggedStream | None = None

    def logged(self, data: bytes, source: str, *, is_all: bool) -> bytes | Literal[False]:
        """For the block that has just been read, by a read of that `source`."""
        if not (size := size_of(self._fd)):
            return self._streamed(data, source, is_last=is_all or not data)
        if not data or size == self.harmless_size:
            return data
        end = os.lseek(self._fd, 0, os.SEEK_CUR)
        start = end - len(data)
        follows, self._end, self._length = start == self._end, end, len(data)
        if start == 0 and end >= size:
            self._logged_to = end
            return data
        self._head = self._head or os.pread(self._fd, packed.BEGINNING, 0)
        try:
            if packed.begins(self._head):
                return self._packed(data, start, follows)
            return self._plain(data, start, follows, size)
        except Unsearchable as error:
            self._marks.warn(f"part of what was read from {self._marks.name} is not logged: {error}")
            return b""

    def _streamed(self, data: bytes, source: str, *, is_last: bool) -> bytes | Literal[False]:
        """A pipe does not show what is to come, so the log's copy waits for that."""
        if not (self._stream or data) or stat.S_ISCHR(os.fstat(self._fd).st_mode):
            return data
        self._stream = self._stream or LoggedStream(self._marks.run, f"what was read from {self._marks.name}")
        if not data:
            self._stream.end(is_whole=True)
            return data
        [text] = self._stream.feed(
            source, [data], lambda texts: {"value": texts[0] or SWALLOWED}, is_last=is_last
        )
        return text or SWALLOWED

    def _packed(self, data: bytes, start: int, follows: bool) -> bytes:
        """Only as much is searched as the agent reads. A zip file's members can be unpacked each alone."""
        assert self._head
        is_zip = self._head.startswith(b"PK")
        if self._search is None or (is_zip and not follows):
            self._searched_from = start if is_zip and (data.startswith(b"PK") or len(data) < _LINE) else 0
            self._search = packed.Search(
                pieces_of(self._fd, self._searched_from), self._secrets.copy().scrub_text
            )
        if not self._search.is_clear_to(self._end - self._searched_from):
            raise Unsearchable("it holds a secret, and is too large to be packed again without it")
        return data

    def _plain(self, data: bytes, start: int, follows: bool, size: int) -> bytes | Literal[False]:
        end, before = self._end, b""
        if not follows:
            self._clear_to = 0
            self._logged_to = self._edge_after(start) if start else 0
            before = self._placeholder_before(self._logged_to) if self._logged_to > start else b""
        if end <= self._logged_to:
            return before or SWALLOWED
        skipped, self._logged_to = self._logged_to - start, self._edge_after(end) if end < size else end
        return before + data[skipped:] + os.pread(self._fd, self._logged_to - end, end)

    def _edge_after(self, offset: int) -> int:
        """The first place from `offset` on where the file can be cut without hiding less."""
        if offset <= self._clear_to:
            return offset
        origin = max(offset - LONGEST, 0)
        text, at = os.pread(self._fd, offset + LONGEST - origin, origin), offset - origin
        if self._is_plainly_clear(text, at):
            return offset
        if self._tried(text) == text:
            self._clear_to = origin + len(text) - LONGEST // 2
            return offset
        for _ in range(2):
            whole = self._tried(text)
            for more in _EXTENSIONS:
                line_end = more and text.find(b"\n", at + more, at + more + _LINE) + 1
                cut = min(line_end or at + more, len(text))
                if self._tried(text[:cut], text[cut:]) == whole:
                    return origin + cut
            # What shows a word to be a secret may be far from it.
            self._secrets.scrub_text(text[text.find(b"\n") + 1 : text.rfind(b"\n") + 1])
        raise Unsearchable("a secret lies across two of its blocks")

    def _is_plainly_clear(self, text: bytes, at: int) -> bool:
        """A quick look near the edge of a large block. A longer secret shows as unfinished."""
        if self._length < LONGEST:
            return False
        near = text[max(at - _NEAR, 0) : at + _NEAR]
        ends = (text[:at], text[: at + _NEAR])
        return (
            all(self._secrets.safe_length(b"", each) == len(each) for each in ends)
            and self._tried(near) == near
        )

    def _placeholder_before(self, offset: int) -> bytes:
        """For an agent that has sought into a secret: its placeholder, and what follows that."""
        origin = max(offset - LONGEST, 0)
        text = self._tried(os.pread(self._fd, offset - origin, origin))
        return text[at:] if (at := text.rfind(START)) >= 0 else b""

    def _tried(self, *texts: bytes) -> bytes:
        """A text may end in half a secret, which the run must not learn as a whole one."""
        return b"".join(map(self._secrets.copy().scrub_text, texts))
