"""Logs the use of one open file: each read, write and seek, or a whole copy where a secret requires that.

An archive that is written in parts, or a file with a secret across two writes, is logged as `start_writing`,
and then as one `write` when it is closed or the run ends. A plain file too large to search whole is logged in
blocks that are cut around its secrets.
"""

import collections
import contextlib
import hashlib
import itertools
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, Literal

import attrs

from redrive.adapters.proxies import caller_module
from redrive.adapters.stdlib.files import whole_copies
from redrive.adapters.stdlib.files.paths import CapturedPath
from redrive.adapters.stdlib.files.whole_copies import Copy, WriteWatcher, being_read
from redrive.engine.events.rules import Since
from redrive.engine.run.calls import current_body, current_run
from redrive.engine.run.file_marks import Marks
from redrive.engine.run.reads import Kind, read
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import STEP, Unsearchable
from redrive.engine.secrets.placeholders import LONGEST, START
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.cutting import SWALLOWED
from redrive.scheduler.task import acting_as
from redrive.store import codec

# Bytes of the largest plain file, and of the largest packed one, that is searched whole when it is read.
_MOST_PLAIN, _MOST_PACKED = 256 << 10, 16 << 20
_COMPRESSORS = ("gzip", "bz2", "lzma", "zipfile", "tarfile", "compression")


# Bytes by which a block may be made longer.
_EXTENSIONS = [0, *(64 << power for power in range(8))]
_LINE, _NEAR = 256, 2048


@attrs.define(eq=False)
class OpenFile:
    """A file that the agent has open, with its position and what has been logged of it."""

    file: CapturedPath
    fd: int
    inode: int
    seekable: bool
    # Known from opening it until the first use, which saves asking.
    position: int | None
    flags: int
    # None under the rules by which every use was logged, and once another run has used it.
    marks: Marks | None
    # Whether the descriptor is of the file itself, and not of a stand-in.
    is_real: bool
    # Whether a replay has opened the real file, since its log lacks it.
    is_unlogged: bool
    # What a replay has yet to hand over of a block that placeholders made longer.
    surplus: bytes = b""
    # Where the real file would stand.
    offset: int = 0
    copy: Copy | None = None
    _blocks: "Blocks | None" = None
    _is_searched: bool = False
    _writes: WriteWatcher = attrs.Factory(WriteWatcher)
    _counts: collections.Counter[str] = attrs.Factory(collections.Counter)

    def ask(self, what: str, fetch: Callable[[], Any]) -> Any:
        self.position = None
        invent = (lambda _: fetch()) if self.is_unlogged else None
        return read(f"{what} {self.file.name}", fetch, invent, Kind.EXACT)

    @property
    def real_size(self) -> int | None:
        """The real file's size, in a replay that is given the file with placeholders. Otherwise None."""
        numbers = self.marks.recorded("read") if self.marks and not self.is_real else None
        return numbers[1] if numbers else None

    def enough(self, size: int) -> int:
        """Enlarges a read of the real file's size or more, to take in its longer placeholders."""
        return size + 8 * whole + LONGEST if (whole := self.real_size) and size >= whole else size

    def read(self, size: int, fetch: Callable[[], bytes], *, may_stop_short: bool = False) -> bytes:
        self._leave_other_run()
        if size > 0:
            self._copy_if_secret(is_seek=False)
        if self.copy and self.copy.is_before_start:
            self.log_copy()
        if self.copy:
            data = self._read_copy(self.copy, size, may_stop_short=may_stop_short)
            if self.copy or (data and size > 0):
                return data
            return data + self.read(size, fetch)
        own: list[bytes] = []
        run, what = current_run(), "rest of file" if size < 0 else "file"

        def block() -> bytes | bool:
            own.append(data := fetch())
            if data and run:
                run.secrets.learn_file(self.file.name, data)
            if data is None or not (self.marks and self.is_real) or self.is_unlogged:
                return data
            self._blocks = self._blocks or Blocks(self.marks, self.fd)
            return self._blocks.logged(data, f"{what} {self.file.name}", is_all=size < 0)

        if size < 0:
            logged = self.ask(what, block)
            data, self.surplus = own[0] if own else self.surplus + (logged or b""), b""
        else:
            while (data := self.surplus or self.ask(what, block)) is SWALLOWED and not own:
                pass
            if data := own[0] if own else data:
                data, self.surplus = data[:size], data[size:]
        self.offset += len(data or b"")
        return data

    def write(self, data: Any, perform: Callable[[], Any]) -> Any:
        self.position, size = None, memoryview(data).nbytes
        self._leave_other_run()
        if self.copy and self.copy.is_before_start:
            self.log_copy()
        content = self._for_the_log(data)
        if content is not None and (self.copy or self._is_part_of_more(content)):
            copy = self._copy_to_write()
            with self._unlogged():
                written = perform() if self.is_real else size
                copy.write(content[: written or 0])
            return written

        def body() -> int | None:
            written = perform()
            if content is not None and (call := current_body()):
                self._writes.note(call.seq, content)
            return None if written == size else written or 0

        shown = readable if self.marks else from_elsewhere
        logged = codec.left_out(data) if content is None else shown(content)
        written = self.file.change("write", {"data": logged}, body)
        written = size if written is None else written
        self.offset += written
        return written

    def _for_the_log(self, data: Any) -> bytes | None:
        if (run := current_run()) is None:
            return None
        with acting_as(None):
            try:
                run.secrets.learn_file(self.file.name, content := bytes(data))
                return content
            except MemoryError as error:
                run.encoder.leave_out(f"what was written to {self.file.name}", error)
                return None

    def seek(self, offset: int, whence: int, perform: Callable[[], Any]) -> Any:
        self._leave_other_run()
        self._copy_if_secret(is_seek=True)
        self.surplus = b""
        if copy := self.copy:
            if self.is_real:
                offset, whence = perform(), os.SEEK_SET
            return copy.seek(offset, whence)
        self.offset = self.ask(f"seek {offset} from {whence} in", perform)
        return self.offset

    def tell(self, fetch: Callable[[], int]) -> Any:
        if self.copy:
            return fetch() if self.is_real else self.copy.tell()
        return self.ask("position in", fetch) if self.position is None else self.position

    def truncate(self, size: int | None, perform: Callable[[], int]) -> Any:
        self._leave_other_run()
        if not self.copy or self.flags & os.O_ACCMODE == os.O_RDONLY:
            return self.file.change("truncate", {"size": size}, perform)
        copy = self._copy_to_write()
        with self._unlogged():
            return copy.truncate(perform() if self.is_real else size)

    def _leave_other_run(self) -> None:
        """Drops the state of the run that opened the file, which a server's file may outlive."""
        if self.marks and current_run() is not self.marks.run:
            self.marks = self.copy = None

    def _step(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}"

    def _copy_if_secret(self, *, is_seek: bool) -> None:
        """Switches to a whole copy if the file has a secret.

        Comes before the first use that shows only a part.
        """
        if not (marks := self.marks) or self._is_searched or self.is_unlogged or self.copy:
            return
        self._counts["use"] += 1
        with acting_as(None):
            found = self._search(marks, is_seek=is_seek) if self.is_real else None
            numbers = [self._counts["use"], len(found[0])] if found else None
            numbers = numbers if self.is_real else marks.recorded("read")
            if not numbers or numbers[0] != self._counts["use"]:
                return
            marks.add("read", *numbers)

        def fetch() -> tuple[bytes, bytes]:
            # A resumed run may have gone live since.
            return found or without_secrets(marks.run.secrets, self.file.name, self.fd) or (b"", b"")

        def layout() -> list[Any]:
            return [os.lseek(self.fd, 0, os.SEEK_CUR), len(fetch()[1]), whole_copies.places(*fetch())]

        position, length, places = self.ask("secrets in", layout)
        content = self.ask("whole of file", lambda: fetch()[0])
        is_hidden = len(content) == length and not self.is_real
        self.copy = Copy(self.fd, content, places=places if is_hidden else [])
        self.copy.seek(position, os.SEEK_SET)
        self._is_searched, self.surplus = True, b""
        self._writes.take_held()
        being_read.add(self.copy)

    def _search(self, marks: Marks, *, is_seek: bool) -> tuple[bytes, bytes] | None:
        """Returns the content to copy, and its logged form.

        An archive open for update is copied, to be compared whole.
        """
        mode = self.flags & os.O_ACCMODE
        if mode == os.O_WRONLY or not size_of(self.fd):
            return None
        is_packed = unpacking.begins(os.pread(self.fd, unpacking.BEGINNING, 0))
        if is_seek and mode == os.O_RDWR and not is_packed:
            return None
        self._is_searched = True
        found = without_secrets(marks.run.secrets, self.file.name, self.fd)
        if found and found[0] == found[1] and not (is_packed and mode == os.O_RDWR):
            self._blocks = self._blocks or Blocks(marks, self.fd)
            self._blocks.harmless_size = len(found[0])
            return None
        return found

    def _read_copy(self, copy: Copy, size: int, *, may_stop_short: bool) -> bytes:
        """Reads from the copy, and gives the copy up at its end if the file has grown meanwhile."""
        assert self.marks
        with acting_as(None):
            data = copy.read(size, may_stop_short=may_stop_short)
            if self.is_real and data:
                with self._unlogged():
                    expected, data = data, read_exactly(self.fd, len(data))
                if data != expected:
                    self.marks.warn(f"{self.file.name} changed while it was read, which is not recorded")
            if data and size > 0:
                return data
            being_read.discard(copy)
            step = self._step("end")
            if self.is_real:
                has_grown = size_of(self.fd) > copy.tell()
            else:
                has_grown = self.marks.recorded(step) is not None
            if has_grown:
                self.marks.add(step)
        if has_grown:
            self.log_copy()
        return data

    def _is_part_of_more(self, content: bytes) -> bool:
        with acting_as(None):
            return bool(self.marks and content and self._writes.is_part_of_more(self.marks, content))

    def _copy_to_write(self) -> Copy:
        def place() -> list[int]:
            size = size_of(self.fd)
            is_at_end = self.flags & os.O_APPEND or not self.seekable
            return [size if is_at_end else os.lseek(self.fd, 0, os.SEEK_CUR), size]

        assert self.marks
        if not (self.copy and self.copy.is_written):
            start, size = self.file.change("start_writing", {}, place) or (self.offset, 0)
            self.copy = self.copy or Copy(self.fd, b"", start=start, size=size)
            self.copy.is_written = True
            self.marks.run.files.unlogged[self] = self.log_copy
        if self.flags & os.O_APPEND:
            self.copy.seek(0, os.SEEK_END)
        return self.copy

    @contextlib.contextmanager
    def _unlogged(self) -> Iterator[None]:
        assert self.marks
        with acting_as(None):
            try:
                yield
            except OSError as error:
                self.marks.warn(f"an error in using {self.file.name} is not recorded: {error}")
                raise

    def log_copy(self) -> None:
        """Logs what was written to the copy. From here on, each use of the file is logged again."""
        if not (copy := self.copy) or not (marks := self.marks):
            return
        try:
            if marks.run.files.unlogged.pop(self, None) is not None:
                for block in self._to_log(copy, marks):
                    self.file.change("write", {"data": readable(block)}, lambda: None)
        finally:
            self.copy, self.offset = None, copy.tell()
            with acting_as(None):
                being_read.discard(copy)
                copy.close()

    def _to_log(self, copy: Copy, marks: Marks) -> Iterator[bytes]:
        with acting_as(None):
            try:
                run = marks.run
                if (
                    copy.is_large
                    and run.has_real_secrets
                    and copy.holds_secret(run.secrets.copy().scrub_text)
                ):
                    raise Unsearchable("it holds a secret, and is too large to be logged whole without it")
            except Unsearchable as error:
                marks.warn(f"what was written to {self.file.name} is not logged: {error}")
                return iter(())
            blocks = copy.blocks()
            amended = self._writes.amended(run.secrets, first := next(blocks))
            if fields := {
                call: {"args": run.loggable({"data": readable(data)})} for call, data in amended.items()
            }:
                run.streams.amend(fields)
            return itertools.chain([self._writes.take_held() + first], blocks)


def readable(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def from_elsewhere(data: bytes) -> str | bytes:
    """Returns what to log of a write to a file that this run did not open.

    A compressed part cannot be searched.
    """
    run = current_run()
    if (
        run
        and run.capture_rules >= Since.SECRETS_IN_PIECES
        and caller_module().partition(".")[0] in _COMPRESSORS
    ):
        return f"compressed bytes, which are not logged. SHA-256: {hashlib.sha256(data).hexdigest()}"
    return readable(data)


def without_secrets(secrets: Secrets, name: str, fd: int) -> tuple[bytes, bytes] | None:
    """Returns a small file's content, and what the log would have of it."""
    with contextlib.suppress(OSError, MemoryError):
        size = size_of(fd)
        if (
            0
            < size
            <= (_MOST_PACKED if unpacking.begins(os.pread(fd, unpacking.BEGINNING, 0)) else _MOST_PLAIN)
        ):
            secrets.learn_file(name, content := os.pread(fd, size, 0))
            return content, secrets.scrub_text(content)
    return None


def size_of(fd: int) -> int:
    """Returns 0 for what cannot be read again unnoticed, such as a pipe or a file in /proc."""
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
    """Makes the log's copy of each block read from a real file, looking around it for secrets.

    Used as the world.
    """

    def __init__(self, marks: Marks, fd: int) -> None:
        self._marks, self._fd, self._secrets = marks, fd, marks.run.secrets
        # The size that the file had when all of it was searched, and had no secret.
        self.harmless_size = 0
        # Offsets: where the agent's last block ended, where the log's did, and up to where no secret lies.
        self._end = self._logged_to = self._clear_to = 0
        # Of the latest block.
        self._length = 0
        self._head: bytes | None = None
        self._search: unpacking.Search | None = None
        self._searched_from = 0
        self._stream: LoggedStream | None = None

    def logged(self, data: bytes, source: str, *, is_all: bool) -> bytes | Literal[False]:
        """Returns the log's copy of the block that a read of this `source` has just got."""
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
        self._head = self._head or os.pread(self._fd, unpacking.BEGINNING, 0)
        try:
            if unpacking.begins(self._head):
                return self._packed(data, start, follows)
            return self._plain(data, start, follows, size)
        except Unsearchable as error:
            self._marks.warn(f"part of what was read from {self._marks.name} is not logged: {error}")
            return b""

    def _streamed(self, data: bytes, source: str, *, is_last: bool) -> bytes | Literal[False]:
        """Handles a pipe, which does not show what is to come, so that the log's copy has to wait for it."""
        if not (self._stream or data) or stat.S_ISCHR(os.fstat(self._fd).st_mode):
            return data
        marks = self._marks
        self._stream = self._stream or LoggedStream(marks.run.streams, f"what was read from {marks.name}")
        if not data:
            self._stream.end(is_whole=True)
            return data
        [text] = self._stream.feed(
            source, [data], lambda texts: {"value": texts[0] or SWALLOWED}, is_last=is_last
        )
        return text or SWALLOWED

    def _packed(self, data: bytes, start: int, follows: bool) -> bytes:
        """Searches a compressed file only as far as the agent reads.

        A zip file's members can be unpacked singly.
        """
        assert self._head
        is_zip = self._head.startswith(b"PK")
        if self._search is None or (is_zip and not follows):
            self._searched_from = start if is_zip and (data.startswith(b"PK") or len(data) < _LINE) else 0
            self._search = unpacking.Search(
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
        """Returns the placeholder, and what follows it, for a seek into the middle of a secret."""
        origin = max(offset - LONGEST, 0)
        text = self._tried(os.pread(self._fd, offset - origin, origin))
        return text[at:] if (at := text.rfind(START)) >= 0 else b""

    def _tried(self, *texts: bytes) -> bytes:
        """Scrubs with a throwaway scrubber: a text may end in half a secret, which the run must not learn."""
        return b"".join(map(self._secrets.copy().scrub_text, texts))
