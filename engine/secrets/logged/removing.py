"""Finds known secrets in logged events, and gives those events without them.

It also notes a *place* for each, by which another process can hide a secret without being told it. A place is
`SEQ.TEXT.START.END`, or several of those joined by `+`. `TEXT` counts the texts that `show_event` gives, or
with an `s` before it the strings of the event's piece.
"""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, AnyStr, cast

import attrs

from redrive.engine.events import revisions
from redrive.engine.secrets.known_secrets import KnownSecrets, to_bytes
from redrive.engine.secrets.logged.event_text import (
    OWN_FIELDS,
    See,
    change_strings,
    show,
    show_event,
    strings_in,
)
from redrive.engine.secrets.logged.stream_pieces import (
    Joint,
    Piece,
    PieceJoints,
    between,
    field_of,
    is_outgoing,
)
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.engine.secrets.placeholders import IN_BYTES
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.cutting import SWALLOWED
from redrive.engine.secrets.streams.edits import shared
from redrive.engine.secrets.streams.scanner import as_kind
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import ChunkEvent, Encoded, Event, ReadEvent, ResultEvent, RevisionMark
from redrive.store.writing.amending import Amendment

_PART = re.compile(r"(\d{1,12})\.(s?)(\d{1,12})\.(\d{1,12})\.(\d{1,12})")
# In place of a whole string from which a secret cannot be taken.
_ALL_OF_IT = b"__secret_value__"
# Bytes at each end of a secret that are looked for in a file which may have it in two parts.
_TRACE = 12
_EMPTY = codec.encode(""), codec.encode(b"")
_OF_A_READ, _FLOAT = {"source", "site", "value"}, codec.encode(0.1)[:1]


class Wanted(KnownSecrets):
    """The secrets that are being looked for."""

    def __init__(self, spellings: Iterable[tuple[bytes, bytes]] = ()) -> None:
        super().__init__()
        self.extend(spellings)

    def extend(self, spellings: Iterable[tuple[bytes, bytes]]) -> None:
        for spelling, placeholder in spellings:
            self.add(spelling, placeholder)

    def is_in(self, place: Event | bytes) -> bool:
        found: list[object] = []

        def see(text: bytes) -> None:
            found.extend(() if found else self.spans(text))

        show_event(place, see) if isinstance(place, Event) else show(place, see)
        return bool(found)


class Removal:
    """A search of a log for the wanted secrets, and the amendment that takes them out."""

    def __init__(self, secrets: Secrets, wanted: Wanted) -> None:
        self._secrets, self._wanted = secrets, wanted
        self._seqs: set[int] = set()
        # By event and string: the ranges that had part of a secret, each with its share of the placeholder.
        self._edits: dict[int, dict[int, set[tuple[int, int, bytes]]]] = {}
        self._revisions: dict[int, Mapping[str, Any]] = {}
        self._outgoing: set[int] = set()
        # The calls with a secret in a chunk.
        self.calls: set[int] = set()
        # For each spelling that was found: one place that has it.
        self.places: dict[bytes, str] = {}

    def search(self, events: Iterable[Event], revised: Mapping[int, Mapping[str, Any]]) -> None:
        """The events in `revised` are to change in any case, and get those fields."""
        seams = PieceJoints(max(map(len, self._wanted), default=1))
        # Of those that change if others do.
        chunks: dict[int, int] = {}
        marks: list[RevisionMark] = []
        harmless: set[tuple[object, ...]] = set()
        for logged in events:
            event = revisions.revised(logged, revised[logged.seq]) if logged.seq in revised else logged
            if type(event) is ChunkEvent:
                chunks[event.seq] = event.call
            elif type(event) is RevisionMark:
                marks.append(event)
            elif is_outgoing(event):
                self._outgoing.add(event.seq)
            if self._wanted:
                if not ((names := _names_if_of_a_float(event)) and names in harmless):
                    show_event(event, self._noting(event))
                    harmless.update([names] if names and event.seq not in self._seqs else ())
                for joint in seams.add(event):
                    self._search_joint(joint)
            if event.seq in revised or self._breaks_rules(event):
                self._seqs.add(event.seq)
        for joint in seams.end():
            self._search_joint(joint)
        self._seqs.update(self._edits)
        self._add_revisions(marks, chunks)
        self._revisions |= revised

    def _breaks_rules(self, event: Event) -> bool:
        """Whether it must change though it has no wanted secret."""
        return False

    def _noting(self, event: Event) -> See:
        numbers = itertools.count()

        def see(text: bytes) -> None:
            number = next(numbers)
            for start, end in self._wanted.spans(text):
                self._seqs.add(event.seq)
                self.places.setdefault(text[start:end], _place_in_text(event.seq, number, start, end))

        return see

    def _search_joint(self, joint: Joint) -> None:
        text = joint.text
        if joint.is_packed:
            if (new := self.text(text)) != text:
                self._share(new, joint.pieces)
            return
        for start, end in self._wanted.spans(text):
            if len(parts := between(joint.pieces, start, end)) > 1:
                self._share(self._wanted.replace(text[start:end]), parts)
                self.places.setdefault(text[start:end], _place_in_pieces(parts))

    def _share(self, new: bytes, pieces: Sequence[Piece]) -> None:
        for piece, (share, _) in zip(pieces, shared(new, [len(each.text) for each in pieces]), strict=True):
            edit = piece.start, piece.start + len(piece.text), share
            self._edits.setdefault(piece.seq, {}).setdefault(piece.string, set()).add(edit)

    def _add_revisions(self, marks: list[RevisionMark], chunks: Mapping[int, int]) -> None:
        """An event and its revisions have the same text, and a compressed body has that of its chunks."""
        revising = [mark for mark in marks if mark.encodes is None]
        self._seqs.update([mark.of for mark in revising if mark.seq in self._seqs])
        for mark in revising:
            if mark.of in self._seqs:
                self._seqs.add(mark.seq)
                self._revisions[mark.of] = mark.data
        self.calls.update(chunks[seq] for seq in self._seqs & chunks.keys())
        self._seqs.update(mark.seq for mark in marks if mark.encodes in self.calls)

    def amendment(self, gap: str | None = None) -> Amendment | None:
        """`gap` is why the log stopped, if it did."""
        new_gap = gap and self.text(gap)
        if not self._seqs and new_gap == gap:
            return None
        traces = [end for each in self.places for end in _ends(each)]
        new_gap = None if new_gap == gap else new_gap
        return Amendment(sorted(self._seqs), self.event, new_gap, traces, list(self.places.values()))

    def event(self, event: Event) -> Event:
        if type(event) is RevisionMark and event.encodes in self.calls:
            return attrs.evolve(event, data={"type": event.type, "of": event.of})
        original = event.of if type(event) is RevisionMark else event.seq
        if is_revised := event.seq in self._revisions:
            event = revisions.revised(event, self._revisions[event.seq])
        data = dict(event.data)
        if (edits := self._edits.get(original)) and field_of(event) in data:
            data[field_of(event)] = _edited(data[field_of(event)], edits)
            # It has the same text, at other offsets.
            data.pop("slices", None)
            if original in self._outgoing:
                data.setdefault("split", True)
                if not any(share for each in edits.values() for _, _, share in each):
                    data["emptied"] = True
        if type(event) in (ReadEvent, ResultEvent) and data.get("value") in _EMPTY and (edits or is_revised):
            data["value"] = codec.encode(SWALLOWED)
        return attrs.evolve(event, task=self.text(event.task), data=self.fields(data))

    def fields(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value if name in OWN_FIELDS else self._field(value) for name, value in data.items()}

    def _field(self, value: Any) -> Any:
        if type(value) is Encoded:
            with contextlib.suppress(codec.Undecodable):
                return codec.rewrite(value, lambda text, *_: self.text(text))
        elif isinstance(value, list | tuple):
            return list(map(self._field, value))
        elif isinstance(value, dict):
            return {self._field(key): self._field(each) for key, each in value.items()}
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: AnyStr) -> AnyStr:
        """`text` without the wanted secrets. Others are left: the user's patterns were not meant for all."""
        if not self._wanted.is_in(to_bytes(text)):
            return text
        try:
            data = self._replaced(to_bytes(self._secrets.scrub_text(text)))
        except Unsearchable:
            data = _ALL_OF_IT
        if self._wanted.is_in(IN_BYTES.sub(b" ", data)):
            data = _ALL_OF_IT
        return cast(AnyStr, as_kind(bytes if isinstance(text, bytes) else str, data))

    def _replaced(self, data: bytes) -> bytes:
        return self._wanted.replace(unpacking.rewrite(data, self._replaced))


def _names_if_of_a_float(event: Event) -> tuple[object, ...] | None:
    """All the text of a read of a clock or of entropy, of which a log may have millions."""
    if type(event) is ReadEvent and event.data.keys() == _OF_A_READ and (event.value or b"")[:1] == _FLOAT:
        return event.task, event.source, *event.site
    return None


def _ends(secret: bytes) -> Iterator[bytes]:
    size = min(len(secret) // 2, _TRACE)
    yield from (secret[:size], secret[-size:])


def _edited(value: Encoded, edits: Mapping[int, set[tuple[int, int, bytes]]]) -> Encoded:
    def change(number: int, data: bytes) -> bytes:
        parts, at = list[bytes](), 0
        # Of two that overlap the first counts, and of those the longer.
        for start, end, new in sorted(edits.get(number, ()), key=lambda edit: (edit[0], -edit[1])):
            if at <= start < len(data):
                parts += [data[at:start], new]
                at = end
        return b"".join([*parts, data[at:]])

    return change_strings(value, change)


def _place_in_text(seq: int, number: int, start: int, end: int) -> str:
    return f"{seq}.{number}.{start}.{end}"


def _place_in_pieces(pieces: Iterable[Piece]) -> str:
    return "+".join(
        f"{each.seq}.s{each.string}.{each.start}.{each.start + len(each.text)}" for each in pieces
    )


def secret_at(place: str, events: Iterable[Event]) -> bytes | None:
    """The secret at a place, or None if the log does not go that far."""
    parts = [match for part in place.split("+") if (match := _PART.fullmatch(part))]
    if len(parts) <= place.count("+"):
        raise RedriveError(f"{place!r} is no place in a log: copy it from the message that gave it.")
    wanted, logged, revised = {int(part[1]) for part in parts}, dict[int, Event](), dict[int, Event]()
    for event in events:
        if event.seq in wanted:
            logged[event.seq] = event
        if type(event) is RevisionMark and revisions.is_revision(event) and logged.get(event.of, event).short:
            revised[event.of] = revisions.revised(logged[event.of], event.data)
    secret = b""
    for part in parts:
        seq, number, start, end = map(int, part.group(1, 3, 4, 5))
        texts: list[bytes] = []
        if seq in logged and not part[2]:
            show_event(logged[seq], texts.append)
        elif (whole := revised.get(seq) or logged.get(seq)) and (value := whole.data.get(field_of(whole))):
            texts = [text for _, text in strings_in(value)] if type(value) is Encoded else []
        if number >= len(texts) or not start < end <= len(texts[number]):
            return None
        secret += texts[number][start:end]
    return secret
