"""Keeps a secret out of the log when a stream brings it in pieces.

The agent gets each piece as it comes, and only the log's copy waits. An event is logged at once with
as much of its piece as is safe, and is revised (see `revisions`) when the next piece shows the rest.
"""

from __future__ import annotations

import _thread
import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from redrive.engine.secrets.known import to_bytes
from redrive.engine.secrets.pieces import Pieces
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.scheduler.task import acting_as

if TYPE_CHECKING:
    from redrive.engine.run import ActiveRun

# Gives an event's `value`, and perhaps its `cuts`, from the texts of its pieces.
Fields = Callable[[list[bytes]], dict[str, Any]]


class Stream(Protocol):
    """Holds something back from the log, at most until its run ends."""

    def end(self) -> None: ...


@attrs.define(eq=False)
class Unsettled:
    """An event of which the log may yet get another version."""

    fields: Fields
    # For each piece: its text as far as that is known, and how many bytes of it are still waiting.
    texts: list[bytes]
    waiting: list[int]
    logged: list[bytes] = attrs.Factory(list)
    # Whether `logged` lacks what is waiting.
    is_short: bool = False
    seq: int | None = None


class Trickle:
    """One stream. It is fed by the world."""

    def __init__(self, run: ActiveRun, what: str) -> None:
        self._run, self._what, self._cutter = run, what, Pieces(run.secrets)
        self._events: collections.deque[Unsettled] = collections.deque()
        # The run may end while a body is feeding it.
        self._lock = _thread.RLock()

    def feed(self, call: int, pieces: Sequence[bytes], fields: Fields) -> list[bytes]:
        """What to log of each piece in the next answer to `call`."""
        data = b"".join(pieces)
        with self._lock:
            safe = self._cutter.feed(data)
            if self._events and self._was_innocent(safe, data):
                self._events.clear()
                self._run.streams.discard(self)
                safe = data
            is_alone = not self._events and len(safe) == len(data)
            # Whatever is logged is scrubbed then, so only the edges between pieces matter here.
            if is_alone and (len(pieces) == 1 or self._run.secrets.scrub_text(data) == data):
                return list(pieces)
            event = Unsettled(fields, [b""] * len(pieces), list(map(len, pieces)))
            self._events.append(event)
            if len(self._events) == len(pieces) == 1:
                event.texts, event.waiting = [self._run.secrets.scrub_text(safe)], [len(data) - len(safe)]
            else:
                self._settle(safe)
            event.logged = event.texts.copy()
            if not self._events:
                self._run.streams.discard(self)
                return event.logged
            # Many an innocent piece ends as some secret begins, and a killed run must have it whole.
            event.is_short = not self._cutter.gives_nothing_away()
            if not event.is_short:
                for index, (piece, size) in enumerate(zip(pieces, event.waiting, strict=True)):
                    event.logged[index] += piece[len(piece) - size :]
            self._run.unsettled[call] = event
            self._run.streams.add(self)
            return event.logged

    def item(self, call: int, item: Any) -> Any:
        """`feed` for one value, which is left alone unless it is text or bytes."""
        if type(item) not in (str, bytes, bytearray):
            return item
        kind, data = type(item), to_bytes(item if type(item) is str else bytes(item))
        [text] = self.feed(call, [data], lambda texts: {"value": as_kind(kind, texts[0])})
        return item if text == data else as_kind(kind, text)

    def last(self, item: Any) -> Any:
        """`item` and `end` in one, so that the event needs no revision."""
        if not (self._events and item):
            self.end(is_whole=True)
            return item
        kind, data = type(item), to_bytes(item)
        event = Unsettled(lambda texts: {}, [b""], [len(data)])
        with self._lock:
            self._events.append(event)
            self._settle(self._cutter.feed(data))
            self.end(is_whole=True)
        return as_kind(kind, event.texts[0])

    def end(self, *, is_whole: bool = False) -> None:
        """No more will come. What is still waiting is left out if it may be most of a credential."""
        if not self._events:
            return
        with self._lock, acting_as(None):
            is_telling = self._cutter.gives_much_away(is_whole=is_whole)
            rest = self._cutter.rest()
            self._settle(rest, instead=b"" if is_telling else None)
            self._run.streams.discard(self)
            if is_telling and self._what:
                text = f"{self._what} ends as a credential begins, so that end is not logged"
                self._run.warn_of(self._run.scheduler.main.task, "memory", text)

    def _was_innocent(self, safe: bytes, data: bytes) -> bool:
        """The common case: one event had its end logged as it came, and that began no secret."""
        event = self._events[0]
        return (
            len(self._events) == 1
            and not event.is_short
            and len(safe) == sum(event.waiting) + len(data)
            and self._run.secrets.scrub_text(safe) == safe
        )

    def _settle(self, safe: bytes, instead: bytes | None = None) -> None:
        """Shares out the next bytes of the stream, without their secrets, among the pieces they came in."""
        takers, left = list[tuple[Unsettled, int, int]](), len(safe)
        for event in self._events:
            if not left:
                break
            for index, waiting in enumerate(event.waiting):
                if size := min(waiting, left):
                    takers.append((event, index, size))
                    left -= size
        scrubbed = self._run.secrets.scrub_text(safe) if instead is None else instead
        shares = _cut_alike(safe, scrubbed, [size for _, _, size in takers])
        for (event, index, size), share in zip(takers, shares, strict=True):
            event.texts[index] += share
            event.waiting[index] -= size
        while self._events and not any(self._events[0].waiting):
            event = self._events.popleft()
            if event.seq is not None and (event.is_short or event.texts != event.logged):
                self._revise(event.seq, event)

    def _revise(self, seq: int, event: Unsettled) -> None:
        run, fields = self._run, event.fields(event.texts)
        fields["value"] = run.loggable(fields["value"])
        run.mark(run.scheduler.main.task, "revision", of=seq, **fields)
        if not all(map(bytes.startswith, event.texts, event.logged)):
            run.secrets.late.revisions[seq] = fields


def as_kind(kind: type, data: bytes) -> Any:
    if kind is not str:
        return kind(data)
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="ignore")


def _cut_alike(original: bytes, scrubbed: bytes, sizes: list[int]) -> list[bytes]:
    """Cuts `scrubbed` where `sizes` cut `original`. A cut inside a secret falls inside its placeholder."""
    cuts = list(itertools.accumulate(sizes))[:-1]
    if scrubbed != original and cuts:
        secrets = _places(original, scrubbed)
        cuts = list(itertools.accumulate((_moved(cut, secrets) for cut in cuts), max))
    return [scrubbed[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)][: len(sizes)]


def _places(original: bytes, scrubbed: bytes) -> Mapping[range, range]:
    """Where each secret is, and where its placeholder."""
    found = list(PLACEHOLDER.finditer(scrubbed.decode("latin-1")))
    places, shift = {}, 0
    for match, following in zip(found, [*found[1:], None], strict=False):
        start = match.start() + shift
        if following:
            end = max(original.find(scrubbed[match.end() : following.start()], start + 1), start + 1)
        else:
            end = max(len(original) - (len(scrubbed) - match.end()), start + 1)
        places[range(start, end)], shift = range(*match.span()), end - match.end()
    return places


def _moved(cut: int, places: Mapping[range, range]) -> int:
    moved = cut
    for secret, placeholder in places.items():
        if cut >= secret.stop:
            moved = placeholder.stop + cut - secret.stop
        elif cut > secret.start:
            # Never at either end, so that neither of two pieces is left empty.
            share = (cut - secret.start) * len(placeholder) // len(secret)
            moved = placeholder.start + max(share, 1)
    return moved
