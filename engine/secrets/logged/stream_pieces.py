"""Joins the pieces of each stream in a log, since a secret may lie across two.

A stream is a call's chunks, the strings of one name in its server-sent events, the reads of a file or a
pipe, the writes to one, or what the agent printed or yielded.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from redrive.engine.events import file_events, revisions
from redrive.engine.secrets.logged.event_text import strings_in
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import MAGIC
from redrive.store.events import (
    CallEvent,
    ChunkEvent,
    Encoded,
    Event,
    Mark,
    OutputMark,
    ReadEvent,
    ResultEvent,
    RevisionMark,
    YieldMark,
)

# Bytes: of the small pieces that are searched together, of an event's line, and of a packed stream.
_BATCH, _LONGEST_LINE, _LONGEST_PACKED = 4096, 1 << 16, unpacking.MOST_HELD
_EVENT_LINE = re.compile(rb'^(?:data:|\{ ?").*', re.MULTILINE)
_STRING = re.compile(rb'"(\w+)": ?"((?:[^"\\]++|\\.)++)"')
# A string of so many bytes that only repeats the last one is an id or a type.
_SHORTEST_LABEL = 8


class Piece(NamedTuple):
    """Part of a string in an event."""

    seq: int
    # Which string of the event's value, and where in that.
    string: int
    start: int
    text: bytes


class Joint(NamedTuple):
    """Pieces that followed one another, to be searched as one text."""

    pieces: Sequence[Piece]
    # Whether they are all of some compressed data, which can only be rewritten whole.
    is_packed: bool = False

    @property
    def text(self) -> bytes:
        return b"".join([piece.text for piece in self.pieces])


def between(pieces: Iterable[Piece], start: int, end: int) -> list[Piece]:
    """The parts of `pieces` that lie between two offsets in their joined text."""
    parts = []
    for piece in pieces:
        skipped = max(start, 0)
        if text := piece.text[skipped : max(end, 0)]:
            parts.append(Piece(piece.seq, piece.string, piece.start + skipped, text))
        start, end = start - len(piece.text), end - len(piece.text)
    return parts


def field_of(event: Event) -> str:
    """The field of the event that may hold a piece."""
    return "args" if "args" in event.data else "value"


def is_outgoing(event: Event) -> bool:
    """Whether its piece is the agent's own text, which a replay compares."""
    return isinstance(event, Mark | CallEvent)


@attrs.define
class _Stream:
    """The latest pieces of one stream, which the next may complete a secret with."""

    pieces: list[Piece] = attrs.Factory(list)
    size: int = 0
    packed: list[Piece] = attrs.Factory(list)
    packed_size: int = 0
    # The pieces of its unfinished line, and the streams of the strings in its lines.
    line: list[Piece] = attrs.Factory(list)
    inner: dict[bytes, "_Stream"] = attrs.Factory(dict)

    def copy(self) -> "_Stream":
        inner = {name: each.copy() for name, each in self.inner.items()}
        return attrs.evolve(self, pieces=[*self.pieces], packed=[*self.packed], inner=inner)


class Streams:
    """Says which streams each event adds to. It must be given every event, in order."""

    def __init__(self) -> None:
        self._pipes: dict[int, str] = {}
        # Events that wait for the rest of their piece.
        self.short: dict[int, Event] = {}

    def copy(self) -> "Streams":
        twin = Streams()
        twin._pipes, twin.short = dict(self._pipes), dict(self.short)
        return twin

    def whole(self, event: Event) -> Event | None:
        """The event that is complete with this one."""
        if event.short:
            self.short[event.seq] = event
            return None
        if type(event) is RevisionMark and revisions.is_revision(event):
            short = self.short.pop(event.of, None)
            return short and revisions.revised(short, event.data)
        return event

    def of(self, event: Event) -> tuple[list[Hashable], bool]:
        """The names of the event's streams, and whether they end here. Each task may read a file apart."""
        name = None
        match event:
            case ReadEvent() if match := file_events.READ.fullmatch(event.source):
                name = None if match[1] == "position in" else match[2]
                if name and match[1] != "file":
                    return [name, (name, event.task)], True
            case ChunkEvent():
                return [event.call], False
            case ResultEvent() if event.call in self._pipes:
                name = self._pipes.pop(event.call)
            case ResultEvent():
                return [event.call], True
            case OutputMark():
                return [(event.type, event.stream)], False
            case YieldMark():
                return [(event.type, None)], False
            case CallEvent() if event.type in ("process", "input"):
                self._pipes[event.seq] = event.name.rpartition(" ")[0] or event.name
                name = event.name if event.effect == "write" else None
            case CallEvent() if event.type == "file":
                name = event.name
        return ([name, (name, event.task)] if name else []), False


def pieces_in(event: Event) -> list[tuple[str | None, Piece]]:
    """The event's pieces, each with the key that it stands under."""
    if type(value := event.data.get(field_of(event))) is not Encoded:
        return []
    strings = strings_in(value)
    has_keys = any(key is not None for key, _ in strings)
    return [
        (key, Piece(event.seq, index, 0, text))
        for index, (key, text) in enumerate(strings)
        if text and (key is not None or not has_keys)
    ]


class PieceJoints:
    """Joins a log's pieces, so that any `reach` bytes in a row of a stream are in one piece or joint."""

    def __init__(self, reach: int, before: "PieceJoints | None" = None) -> None:
        """It goes on from where `before` stands, and leaves that as it is."""
        self._reach, self._before = reach, before._streams if before else {}
        self._names: Streams = before._names.copy() if before else Streams()
        # By name, and then by the key that the pieces stand under.
        self._streams: dict[Hashable, dict[str | None, _Stream]] = {}
        self._touched: set[Hashable] = set()

    def add(self, event: Event) -> Iterator[Joint]:
        if whole := self._names.whole(event):
            yield from self._add_whole(whole)

    def flush(self) -> Iterator[Joint]:
        """The joints that are still to come, for all that has been added."""
        while self._touched:
            for stream in self._streams.get(self._touched.pop(), {}).values():
                yield from self._flush(stream)

    def end(self) -> Iterator[Joint]:
        """`flush`, with the events that still wait for the rest of their piece."""
        for event in self._names.short.values():
            yield from self._add_whole(event)
        yield from self.flush()

    def _add_whole(self, event: Event) -> Iterator[Joint]:
        names, is_last = self._names.of(event)
        is_answer = is_last and type(event) is ResultEvent
        pieces = pieces_in(event) if names and not is_answer else []
        for name in names:
            if name not in self._streams and (pieces or name in self._before):
                self._streams[name] = {key: each.copy() for key, each in self._before.get(name, {}).items()}
            for key, piece in pieces:
                stream = self._streams[name].setdefault(key, _Stream())
                yield from self._add_packed(stream, piece)
                yield from self._add_piece(stream, piece)
                if key is None and type(event) not in (ReadEvent, CallEvent):
                    yield from self._add_lines(stream, piece)
            if is_last:
                self._touched.discard(name)
                for stream in self._streams.pop(name, {}).values():
                    yield from self._flush(stream)
            elif pieces:
                self._touched.add(name)

    def _add_piece(self, stream: _Stream, piece: Piece) -> Iterator[Joint]:
        size, reach = len(piece.text), self._reach
        if size > 2 * reach:
            if stream.pieces:
                yield Joint([*stream.pieces, *between([piece], 0, reach)])
            stream.pieces, stream.size = between([piece], size - reach, size), reach
        else:
            stream.pieces.append(piece)
            stream.size += size
            if stream.size > reach + _BATCH:
                yield from self._cut(stream)

    def _cut(self, stream: _Stream) -> Iterator[Joint]:
        if len(stream.pieces) > 1:
            yield Joint(stream.pieces)
        stream.pieces = between(stream.pieces, stream.size - self._reach, stream.size)
        stream.size = min(stream.size, self._reach)

    def _add_packed(self, stream: _Stream, piece: Piece) -> Iterator[Joint]:
        if (begins := piece.text.startswith(MAGIC)) or stream.packed_size > _LONGEST_PACKED:
            if len(stream.packed) > 1:
                yield Joint(stream.packed, is_packed=True)
            stream.packed, stream.packed_size = [], 0
        if stream.packed or (begins and unpacking.contents(piece.text) is None):
            stream.packed.append(piece)
            stream.packed_size += len(piece.text)

    def _add_lines(self, stream: _Stream, piece: Piece) -> Iterator[Joint]:
        pieces = [*stream.line, piece]
        text = Joint(pieces).text
        ended = text.rfind(b"\n") + 1
        for line in _EVENT_LINE.finditer(text, 0, ended):
            for string in _STRING.finditer(line[0]) if len(line[0]) <= _LONGEST_LINE else ():
                inner = stream.inner.setdefault(string[1], _Stream())
                if len(string[2]) < _SHORTEST_LABEL or not inner.pieces or inner.pieces[-1].text != string[2]:
                    for part in between(pieces, *(line.start() + at for at in string.span(2))):
                        yield from self._add_piece(inner, part)
        rest = text[ended : ended + 5]
        is_event = b"data:".startswith(rest) or rest.startswith(b"{")
        stream.line = between(pieces, ended, len(text)) if is_event and len(text) - ended < _BATCH else []

    def _flush(self, stream: _Stream) -> Iterator[Joint]:
        if len(stream.packed) > 1:
            yield Joint([*stream.packed], is_packed=True)
        for each in (stream, *stream.inner.values()):
            yield from self._cut(each)
