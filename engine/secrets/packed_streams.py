"""Packed data that a stream brings in pieces, none of which can be unpacked alone.

Each event is logged at once with no bytes, and is revised when all of them have been searched together.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from redrive.engine.secrets import compression, packed
from redrive.engine.secrets.compression import Unsearchable
from redrive.engine.secrets.pieces import TELLING

if TYPE_CHECKING:
    from redrive.engine.logged_world import LoggedWorld
    from redrive.engine.secrets.streams import Unsettled

# Gives an event's `value` or `args`, and perhaps its `cuts`, from the texts of its pieces.
Fields = Callable[[list[bytes]], dict[str, Any]]
# Like `packed.rewrite`, for data that has no magic.
Rewrite = Callable[[bytes, packed.Change], bytes]
_LONGEST_MAGIC = max(map(len, compression.MAGIC))


@attrs.define(eq=False)
class _Held:
    # None for the last pieces, if their event is yet to be made.
    event: Unsettled | None
    pieces: list[bytes]
    fields: Fields


class PackedStream:
    """It is fed by the world, under its stream's lock."""

    def __init__(self, run: LoggedWorld, what: str) -> None:
        self._run, self._what = run, what
        # Set for a body whose headers say how it is packed.
        self.rewrite: Rewrite | None = None
        self.is_holding = False
        self._held: collections.deque[_Held] = collections.deque()
        # The stream's first bytes, while they are too few to show whether it is packed.
        self._first: bytes | None = b""
        self._size = self._released = 0
        # For more than can be held: the search, and the pieces that it has yet to read.
        self._search: packed.Search | None = None
        self._unread: collections.deque[bytes] = collections.deque()
        self._has_failed = False

    def wants(self, data: bytes) -> bool:
        self.is_holding = self.is_holding or self._begins(data)
        return self.is_holding

    def hold(self, event: Unsettled, pieces: Sequence[bytes], fields: Fields) -> None:
        self._hold(_Held(event, list(pieces), fields))

    def end(self, last: Sequence[bytes]) -> list[bytes]:
        """Gives what to log of the `last` pieces."""
        self._hold(final := _Held(None, list(last), lambda pieces: {}))
        self.is_holding = False
        try:
            if self._search:
                self._release_searched(self._size)
            elif not self._has_failed:
                self._release_rewritten()
        except MemoryError as error:
            self._fail(error)
        self._first, self._search, self._size, self._released, self._has_failed = None, None, 0, 0, False
        return final.pieces

    def _begins(self, data: bytes) -> bool:
        if not data or self.rewrite:
            return bool(data)
        first, self._first = self._first, None
        if first is not None:
            head = first + data[: packed.BEGINNING]
            if len(head) < _LONGEST_MAGIC and any(each.startswith(head) for each in compression.MAGIC):
                self._first = head
                return False
            if packed.begins(head):
                self._first = first
                if not _is_whole(first + data):
                    return True
                self._first = None
                return False
        if not packed.may_hold(data):
            return False
        starts = (at for at, _ in compression.starts(data, is_start=False))
        start = next((at for at in starts if packed.begins(data[at : at + packed.BEGINNING])), None)
        return start is not None and not _is_whole(data[start:])

    def _hold(self, held: _Held) -> None:
        if self._has_failed:
            return self._revise(held, [b""] * len(held.pieces))
        self._held.append(held)
        self._size += sum(map(len, held.pieces))
        if self._search:
            self._unread += held.pieces
        elif self._size > packed.MOST_HELD:
            self._unread = collections.deque([self._first or b"", *self._pieces()])
            self._search = packed.Search(self._arrived(), self._run.secrets.copy().scrub_text)
        try:
            if self._search:
                self._release_searched(self._size - 4 * packed.Search.LEAD)
        except MemoryError as error:
            self._fail(error)

    def _pieces(self) -> list[bytes]:
        return [piece for held in self._held for piece in held.pieces]

    def _arrived(self) -> Iterator[bytes]:
        while self._unread:
            yield self._unread.popleft()
        if self.is_holding:
            raise Unsearchable("it cannot be searched for secrets as it comes")

    def _release_searched(self, offset: int) -> None:
        assert self._search
        if self.rewrite or not self._search.is_clear_to(offset):
            raise Unsearchable("it may hold a secret, and is too large to be packed again without it")
        while self._held and (end := self._released + sum(map(len, self._held[0].pieces))) <= offset:
            self._released, held = end, self._held.popleft()
            self._revise(held, held.pieces)

    def _release_rewritten(self) -> None:
        first, pieces, scrub = self._first or b"", self._pieces(), self._run.secrets.scrub_text
        data = first + b"".join(pieces)
        new = scrub(self.rewrite(data, scrub) if self.rewrite else data)
        if not _is_whole(new) and packed.rewrite(new, self._without_open_end) is not new:
            raise Unsearchable("it ends as a credential begins")
        texts = iter(pieces if new == data else _cut_like(pieces, new.removeprefix(first)))
        while self._held:
            held = self._held.popleft()
            self._revise(held, list(itertools.islice(texts, len(held.pieces))))

    def _without_open_end(self, content: bytes) -> bytes:
        secrets = self._run.secrets.copy()
        end = content[secrets.safe_length(b"", content) :]
        return content[: -len(end)] if len(end) >= TELLING and secrets.size_if_begun(end) else content

    def _fail(self, error: MemoryError) -> None:
        self._has_failed, self._search = True, None
        self._unread.clear()
        while self._held:
            held = self._held.popleft()
            self._revise(held, [b""] * len(held.pieces))
        if self._what:
            self._run.warn_of(self._run.scheduler.main.task, "leak", f"{self._what} is not logged: {error}")

    def _revise(self, held: _Held, pieces: list[bytes]) -> None:
        run, event, held.pieces = self._run, held.event, pieces
        if event and event.seq is None:
            # It is still waiting to be logged.
            event.more = held.fields(pieces)
        elif event and event.seq is not None and event.seq >= run.first_own_event:
            run.mark(run.scheduler.main.task, "revision", of=event.seq, **held.fields(pieces))


def _is_whole(data: bytes) -> bool:
    try:
        return packed.is_whole(data)
    except Unsearchable:
        return True


def _cut_like(pieces: list[bytes], data: bytes) -> list[bytes]:
    """Where the pieces were cut, but so that none is left empty, which may be taken for the end."""
    sizes = [len(piece) for piece in pieces if piece]
    ends = itertools.accumulate(sizes[:-1])
    cuts = [max(min(at, len(data) - len(sizes) + count), 0) for count, at in enumerate(ends, 1)]
    shares = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [piece and next(shares) for piece in pieces]
