"""Keeps a secret out of the log when a stream brings it, or takes it, in pieces.

The agent gets each piece as it comes, and only the log's copy waits. An event is logged at once with
as much of its piece as is safe, and is revised (see `revisions`) when later pieces show the rest.
"""

from __future__ import annotations

import _thread
import collections
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

import attrs

from redrive.engine.events.revisions import PAYLOADS
from redrive.engine.run.caveats import Caveats
from redrive.engine.run.encoder import Encoder
from redrive.engine.run.journal import Journal
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.logged.scattered import Scattered
from redrive.engine.secrets.packed import compression, unpacking
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.engine.secrets.streams.cutting import TELLING
from redrive.engine.secrets.streams.running_text import Findings
from redrive.engine.secrets.streams.scanner import Draft, StreamScanner, item_with
from redrive.scheduler.task import Task, acting_as
from redrive.store.events import Encoded, MarkType

# Gives an event's `value` or `args`, and perhaps its `cuts`, from the texts of its pieces.
Fields = Callable[[list[bytes]], dict[str, Any]]
# Like `packed.rewrite`, for data that has no magic.
Rewrite = Callable[[bytes, unpacking.Change], bytes]
_LONGEST_MAGIC = max(map(len, compression.MAGIC))


class Stream(Protocol):
    """A stream that holds something back from the log, at most until its run ends."""

    def end(self) -> None: ...


@attrs.define(eq=False)
class Unsettled:
    """An event that is about to be logged, and of which the log may yet get another version."""

    # What to log besides, or instead of, its own fields.
    more: dict[str, Any] = attrs.Factory(dict)
    seq: int | None = None
    on_logged: Callable[[], None] | None = None


class Streams:
    """The streams of one run. It logs their events, and revises those once more of a stream is known."""

    def __init__(self, journal: Journal, encoder: Encoder, caveats: Caveats, main: Task) -> None:
        self.secrets, self.encoder = encoder.secrets, encoder
        self.scattered = Scattered(self.amend)
        self.holding: set[Stream] = set()
        # Their events that are yet to be logged, by the key that `log` will be given.
        self.unsettled: dict[Hashable, Unsettled] = {}
        # Events before this one were logged by the process that this one resumes.
        self.first_own_event = 0
        self._journal, self._caveats, self._main = journal, caveats, main

    def log(self, kind: str, task: str, data: dict[str, Any], key: Hashable = None) -> int:
        """Logs an event that may have part of a secret. `key` is what its stream was given."""
        event = self.unsettled.pop(key, None) if self.unsettled else None
        seq = self._journal.log(kind, task, data | event.more if event else data)
        if event:
            event.seq = seq
            if event.on_logged:
                event.on_logged()
        if (self.holding or self.scattered.searches) and seq >= self.first_own_event:
            self.scattered.notice(seq, kind, data)
        return seq

    def revise(self, seq: int | None, fields: dict[str, Any]) -> int:
        """Logs a later version of an event."""
        return self._journal.mark(self._main, MarkType.REVISION, of=seq, **fields)

    def amend(self, fields: dict[int, dict[str, Any]]) -> None:
        """Rewrites payloads in the log, by event, that have turned out to hold part of a secret."""
        self.secrets.late.revisions.update(fields)
        self._journal.catch_up()

    def warn_of(self, type: str, text: str) -> None:
        self._caveats.warn_of(self._main, type, text)

    def add(self, stream: Stream) -> None:
        self.holding.add(stream)

    def discard(self, stream: Stream) -> None:
        self.holding.discard(stream)

    def end(self) -> None:
        for stream in list(self.holding):
            stream.end()


@attrs.define(eq=False)
class _Versions:
    """What the log has so far of one event of a stream."""

    event: Unsettled
    # Gives the event's fields, encoded, from the texts of its draft.
    fields: Callable[[dict[Any, bytes]], dict[str, Any]]
    latest: dict[Any, bytes]
    is_short: bool
    marks: list[int] = attrs.Factory(list)


class LoggedStream:
    """One stream, searched across its pieces. Each is given with the key that `Streams.log` will get.

    `what` names it in a warning. One that `is_outgoing` is the agent's own text, which ends when the
    agent says so, and which `resume` never has to give back.
    """

    def __init__(
        self,
        streams: Streams,
        what: str,
        *,
        is_outgoing: bool = False,
        has_events: bool = True,
        is_text: bool = False,
    ) -> None:
        self._streams = streams
        self._what, self._is_outgoing = what, is_outgoing
        self._findings = Findings(streams.secrets, streams.scattered.add)
        self._joined = StreamScanner(self._findings, has_events=has_events)
        self._open: set[Draft] = set()
        self.packed = None if is_text else PackedStream(streams, what)
        # Whether the latest piece was held back whole, as part of packed data.
        self.is_packed = False
        # Of the latest piece, unless that could be logged as it was.
        self.draft: Draft | None = None
        # The run may end while a body is feeding it.
        self._lock = _thread.RLock()

    @property
    def doubtful(self) -> bytes:
        return self._joined.doubtful

    @property
    def has_only_part(self) -> bool:
        """Whether the log's copy of the latest piece lacks its end, or has part of a placeholder."""
        return self.is_packed or bool(self.draft and (self.draft.is_short or self.draft.is_cut))

    @property
    def is_clean(self) -> bool:
        """Whether the latest pieces were searched whole and have no secret, so need no scrubbing."""
        return self._joined.is_clean

    def feed(
        self, key: Hashable, pieces: Sequence[bytes], fields: Fields, *, is_last: bool = False
    ) -> list[bytes]:
        """What to log of each piece for now. It is yet to be scrubbed, as any value is."""

        def each(texts: dict[Any, bytes]) -> list[bytes]:
            return [texts.get(index, piece) for index, piece in enumerate(pieces)]

        def encoded(texts: dict[Any, bytes]) -> dict[str, Any]:
            plain = fields(each(texts))
            return plain | {
                name: self._streams.encoder.loggable(plain[name]) for name in PAYLOADS if name in plain
            }

        with self._lock:
            held = self._as_packed(key, pieces, lambda texts: encoded(dict(enumerate(texts))), is_last)
            if held is not None:
                return held
            draft = self._joined.add(pieces)
            if is_last:
                self._joined.end(is_whole=True)
            texts = self._take(key, draft, encoded)
        if is_last:
            self._warn_if_dropped()
        return each(texts) if texts else list(pieces)

    def last(self, piece: bytes) -> bytes:
        """`feed` for a last piece that is only part of its event's value."""
        with self._lock:
            if held := self._as_packed(None, [piece], lambda texts: {}, is_last=True):
                return held[0]
            draft = self._joined.add([piece])
            self._joined.end(is_whole=True)
            self._catch_up()
        self._warn_if_dropped()
        return draft.texts()[0] if draft else piece

    def item(self, key: Hashable, item: Any, encoded: Encoded) -> Encoded:
        """`feed` for what a generator yields."""

        def whole(texts: dict[Any, bytes]) -> Encoded:
            return item_with(encoded, {(): texts[0]} if is_text else texts)

        def of_packed(texts: list[bytes]) -> dict[str, Any]:
            return {"value": self._streams.secrets.scrub(whole(dict(enumerate(texts))))}

        with self._lock:
            is_text, self.is_packed = type(item) in (str, bytes, bytearray), False
            if (
                is_text
                and isinstance(item, bytes | bytearray)
                and self._as_packed(key, [bytes(item)], of_packed)
            ):
                return whole({0: b""})
            draft = self._joined.add_text_item(to_bytes(item)) if is_text else self._joined.add_item(encoded)
            texts = self._take(key, draft, lambda texts: {"value": self._streams.secrets.scrub(whole(texts))})
        return whole(texts) if texts else encoded

    def end(self, *, is_whole: bool = False) -> None:
        """No more will come. What is still waiting is left out if it may be most of a credential."""
        if self.packed and self.packed.is_holding:
            with acting_as(None), self._lock:
                self.packed.end([])
                self._catch_up()
        if self._open:
            with acting_as(None):
                with self._lock:
                    self._joined.end(is_whole=is_whole or self._is_outgoing)
                    self._catch_up()
                self._warn_if_dropped()

    def _as_packed(
        self, key: Hashable, pieces: Sequence[bytes], fields: Fields, is_last: bool = False
    ) -> list[bytes] | None:
        """What to log of each piece for now, if they are part of packed data."""
        self.is_packed = False
        if not (self.packed and self.packed.wants(b"".join(pieces))):
            return None
        self.draft = None
        if is_last:
            texts = self.packed.end(pieces)
            self._joined.end(is_whole=True)
            self._catch_up()
            return texts
        self.is_packed, self._streams.unsettled[key] = True, (event := Unsettled({"short": True}))
        self._streams.add(self)
        self.packed.hold(event, pieces, fields)
        return [b""] * len(pieces)

    def _warn_if_dropped(self) -> None:
        has_dropped, self._findings.has_dropped = self._findings.has_dropped, False
        if has_dropped and self._what:
            text = f"{self._what} ends as a credential begins, so that end is not logged"
            self._streams.warn_of(MarkType.UNCHECKED, text)

    def _take(
        self, key: Hashable, draft: Draft | None, fields: Callable[[dict[Any, bytes]], dict[str, Any]]
    ) -> dict[Any, bytes]:
        self.draft = draft
        if draft and draft.is_open:
            self._open.add(draft)
        elif not (draft or self._open):
            return {}
        texts = draft.texts() if draft and not draft.is_as_given else {}
        if draft:
            event = self._streams.unsettled[key] = Unsettled(on_logged=lambda: self._logged(draft))
            draft.owner = _Versions(event, fields, texts, is_short := bool(texts) and draft.is_short)
            if texts:
                event.more = self._notes(draft) | ({"short": True} if is_short else {})
        self._catch_up()
        return texts

    def _logged(self, draft: Draft) -> None:
        """Its stream may have ended while its answer waited to be admitted."""
        with self._lock:
            draft.owner.event.on_logged = None
            if not draft.is_open:
                self._revise([draft])

    def _catch_up(self) -> None:
        if changed := self._joined.changed():
            self._open.difference_update([draft for draft in changed if not draft.is_open])
            self._revise(changed)
        is_holding = self._open or (self.packed and self.packed.is_holding)
        (self._streams.add if is_holding else self._streams.discard)(self)

    def _revise(self, drafts: list[Draft]) -> None:
        amendments: dict[int, dict[str, Any]] = {}
        revisions = [(draft, fields) for draft in drafts if (fields := self._revision(draft))]
        for draft, fields in revisions:
            if draft.is_exposed:
                amendments |= dict.fromkeys([draft.owner.event.seq, *draft.owner.marks], fields)
        if amendments:
            self._streams.amend(amendments)
        for draft, fields in revisions:
            draft.owner.marks.append(self._streams.revise(draft.owner.event.seq, fields))

    def _revision(self, draft: Draft) -> dict[str, Any] | None:
        """The fields of its event, if the log has other ones and no more need be waited for."""
        versions: _Versions | None = draft.owner
        if not versions or versions.event.seq is None or versions.event.seq < self._streams.first_own_event:
            return None
        if (not versions.latest and draft.is_as_given) or draft.is_short:
            return None
        if (texts := draft.texts()) == versions.latest and not versions.is_short:
            return None
        versions.latest, versions.is_short = texts, False
        return versions.fields(texts) | self._notes(draft)

    def _notes(self, draft: Draft) -> dict[str, Any]:
        """What a reader must know of an event that has only part of a placeholder."""
        if self._is_outgoing:
            return draft.outgoing_notes()
        if not draft.is_cut:
            return {}
        return {"slices": draft.owner.fields(draft.texts(as_slices=True))["value"]}


@attrs.define(eq=False)
class _Held:
    """Pieces of packed data, and the event that has been logged without them."""

    # None for the last pieces, if their event is yet to be made.
    event: Unsettled | None
    pieces: list[bytes]
    fields: Fields


class PackedStream:
    """Compressed or archived data that comes in pieces, none of which can be unpacked alone.

    Each event is logged at once with no bytes, and is revised when all of them have been searched together.
    It is fed by the world, under its stream's lock.
    """

    def __init__(self, streams: Streams, what: str) -> None:
        self._streams, self._what = streams, what
        # Set for a body whose headers say how it is packed.
        self.rewrite: Rewrite | None = None
        self.is_holding = False
        self._held: collections.deque[_Held] = collections.deque()
        # The stream's first bytes, while they are too few to show whether it is packed.
        self._first: bytes | None = b""
        self._size = self._released = 0
        # For more than can be held: the search, and the pieces that it has yet to read.
        self._search: unpacking.Search | None = None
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
            head = first + data[: unpacking.BEGINNING]
            if len(head) < _LONGEST_MAGIC and any(each.startswith(head) for each in compression.MAGIC):
                self._first = head
                return False
            if unpacking.begins(head):
                self._first = first
                if not _is_whole(first + data):
                    return True
                self._first = None
                return False
        if not unpacking.may_hold(data):
            return False
        starts = (at for at, _ in compression.starts(data, is_start=False))
        start = next((at for at in starts if unpacking.begins(data[at : at + unpacking.BEGINNING])), None)
        return start is not None and not _is_whole(data[start:])

    def _hold(self, held: _Held) -> None:
        if self._has_failed:
            return self._revise(held, [b""] * len(held.pieces))
        self._held.append(held)
        self._size += sum(map(len, held.pieces))
        if self._search:
            self._unread += held.pieces
        elif self._size > unpacking.MOST_HELD:
            self._unread = collections.deque([self._first or b"", *self._pieces()])
            self._search = unpacking.Search(self._arrived(), self._streams.secrets.copy().scrub_text)
        try:
            if self._search:
                self._release_searched(self._size - 4 * unpacking.Search.LEAD)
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
        first, pieces, scrub = self._first or b"", self._pieces(), self._streams.secrets.scrub_text
        data = first + b"".join(pieces)
        new = scrub(self.rewrite(data, scrub) if self.rewrite else data)
        if not _is_whole(new) and unpacking.rewrite(new, self._without_open_end) is not new:
            raise Unsearchable("it ends as a credential begins")
        texts = iter(pieces if new == data else _cut_like(pieces, new.removeprefix(first)))
        while self._held:
            held = self._held.popleft()
            self._revise(held, list(itertools.islice(texts, len(held.pieces))))

    def _without_open_end(self, content: bytes) -> bytes:
        secrets = self._streams.secrets.copy()
        end = content[secrets.safe_length(b"", content) :]
        return content[: -len(end)] if len(end) >= TELLING and secrets.size_if_begun(end) else content

    def _fail(self, error: MemoryError) -> None:
        self._has_failed, self._search = True, None
        self._unread.clear()
        while self._held:
            held = self._held.popleft()
            self._revise(held, [b""] * len(held.pieces))
        if self._what:
            self._streams.warn_of(MarkType.LEAK, f"{self._what} is not logged: {error}")

    def _revise(self, held: _Held, pieces: list[bytes]) -> None:
        event, held.pieces = held.event, pieces
        if event and event.seq is None:
            # It is still waiting to be logged.
            event.more = held.fields(pieces)
        elif event and event.seq is not None and event.seq >= self._streams.first_own_event:
            self._streams.revise(event.seq, held.fields(pieces))


def _is_whole(data: bytes) -> bool:
    try:
        return unpacking.is_whole(data)
    except Unsearchable:
        return True


def _cut_like(pieces: list[bytes], data: bytes) -> list[bytes]:
    """Where the pieces were cut, but so that none is left empty, which may be taken for the end."""
    sizes = [len(piece) for piece in pieces if piece]
    ends = itertools.accumulate(sizes[:-1])
    cuts = [max(min(at, len(data) - len(sizes) + count), 0) for count, at in enumerate(ends, 1)]
    shares = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [piece and next(shares) for piece in pieces]
