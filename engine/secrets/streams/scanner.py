"""Finds the secrets of a stream, however they lie across its pieces, events and items. It knows no log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams import edits
from redrive.engine.secrets.streams.edits import Edit
from redrive.engine.secrets.streams.model_events import (
    MOST_STRINGS,
    PLAIN,
    Delta,
    Deltas,
    EventLines,
    as_text,
    may_be_text,
)
from redrive.engine.secrets.streams.running_text import Findings, Part, RunningText, overlapping
from redrive.store.codec import strings
from redrive.store.events import Encoded

# Bytes. A larger item is no delta.
_LARGEST_ITEM = 1 << 16


@attrs.define(eq=False)
class Draft:
    """The log's version so far of one event of a stream, which later pieces may change."""

    # By a piece's index, or by a string's place.
    parts: dict[Any, Part]
    # For the index of a piece: the deltas that lie in it.
    deltas: dict[int, list[Delta]] = attrs.Factory(dict)
    # For whoever logs it.
    owner: Any = None

    def __attrs_post_init__(self) -> None:
        for key, part in self.parts.items():
            part.readers.append((self, key))

    def _all(self) -> list[Part]:
        return [*self.parts.values(), *(each.part for within in self.deltas.values() for each in within)]

    @property
    def is_as_given(self) -> bool:
        return not any(part.edits or part.is_short for part in self._all())

    @property
    def is_open(self) -> bool:
        return any(part.is_open for part in self._all())

    @property
    def is_short(self) -> bool:
        """Whether it lacks something that may be secret."""
        return any(part.is_short for part in self._all())

    @property
    def is_exposed(self) -> bool:
        """Whether an earlier version had something that has turned out to be secret."""
        return any(part.is_exposed for part in self._all())

    @property
    def is_cut(self) -> bool:
        """Whether it has only part of some placeholder."""
        return any(part.is_cut for part in self._all())

    @property
    def is_emptied(self) -> bool:
        """Whether it lay inside a secret whose placeholder was too short to give it a share."""
        is_one_line = not any(b"\n" in part.raw.strip() for part in self.parts.values())
        return is_one_line and any(part.is_cut and not part.text() for part in self._all())

    @property
    def cut_key(self) -> str | None:
        """The name of the field that has that part."""
        keys = [
            PLAIN if each.key is None else each.key
            for within in self.deltas.values()
            for each in within
            if each.part.is_cut
        ]
        keys += [key[-1] for key, part in self.parts.items() if type(key) is tuple and key and part.is_cut]
        return next((key for key in keys if isinstance(key, str)), None)

    def outgoing_notes(self) -> dict[str, Any]:
        """The fields that tell a replay how the agent's own text was cut inside a placeholder."""
        if not self.is_cut:
            return {}
        return {"split": self.cut_key or True} | ({"emptied": True} if self.is_emptied else {})

    def texts(self, *, as_slices: bool = False) -> dict[Any, bytes]:
        """By the same keys as `parts`."""
        return {
            key: _with_deltas(part, self.deltas[key], as_slices)
            if key in self.deltas
            else part.text(as_slices=as_slices)
            for key, part in self.parts.items()
        }


class StreamScanner:
    """The scanner of one stream. Each `add…` gives a draft, or None for what can be logged as it is."""

    def __init__(self, findings: Findings, *, has_events: bool = True) -> None:
        self._findings, self._text = findings, RunningText(findings)
        self._lines = EventLines(findings) if has_events else None
        self._fields: Deltas | None = None
        # The end of an unfinished event, which is not searched until its deltas have been.
        self._unsearched = b""

    @property
    def doubtful(self) -> bytes:
        """The end of the text that may begin a secret."""
        return self._text.doubtful

    @property
    def is_clean(self) -> bool:
        return self._text.is_clean

    def add(self, pieces: Sequence[bytes]) -> Draft | None:
        lines, text = self._lines, self._text
        data = b"".join(pieces)
        deltas = lines.add(data) if lines else []
        if not (lines and (deltas or lines.line or self._unsearched)):
            parts = text.add(pieces, is_scrubbed_later=True)
            return Draft(parts) if parts else None
        end, unfinished = text.size + len(data), len(lines.line or b"")
        scanned = _blanked(self._unsearched + data, end, deltas)
        cut = max(len(scanned) - unfinished, 0) if lines.may_end_in_a_secret() else len(scanned)
        self._unsearched, earlier = scanned[cut:], list(text.open) if deltas else []
        wanted = [each[:2] for each in deltas]
        parts = text.add(
            pieces, scanned[:cut], wanted=wanted, open_from=end - unfinished, is_scrubbed_later=True
        )
        draft = Draft(parts) if parts else None
        _place(deltas, [*earlier, *parts.values()], end - len(data))
        return draft

    def add_text_item(self, item: bytes) -> Draft | None:
        """`add` for what a generator yields, which may as well be a line without its end."""
        size = self._text.size
        self._text.before_item(item)
        self._keep_up(size)
        draft, size = self.add([item]), self._text.size
        self._text.after_item(item)
        self._keep_up(size)
        return draft

    def add_item(self, item: Encoded) -> Draft | None:
        """For a dict or another object, any of whose strings may be a delta."""
        found = strings.strings(item) if len(item) <= _LARGEST_ITEM else {}
        deltas = self._fields = self._fields or Deltas(self._findings)
        parts = {}
        for place, string in found.items() if len(found) <= MOST_STRINGS else ():
            if not may_be_text(place[-1] if place else None):
                continue
            data = to_bytes(string)
            if not deltas.is_label(place, data) and (part := deltas.add(place, [data]).get(0)):
                parts[place] = part
        return Draft(parts) if parts else None

    def end(self, *, is_whole: bool) -> None:
        text, rest, self._unsearched = self._text, self._unsearched, b""
        if self._lines:
            is_telling = bool(rest) and self._lines.is_in_a_secret()
            _place(deltas := self._lines.end(), list(text.open), text.size)
            # Half an event cannot be parsed, so there is no telling which of its strings has the rest.
            is_dropped = is_telling and not deltas
            self._findings.has_dropped |= is_dropped
            rest = b"" if is_dropped else _blanked(rest, text.size, deltas)
        text.end(rest, is_whole=is_whole)
        if self._fields:
            self._fields.end()

    def changed(self) -> list[Draft]:
        """The earlier drafts of which more is known since this was last asked."""
        settled = self._findings.settled
        drafts = dict.fromkeys(draft for part in settled for draft, _ in part.readers)
        settled.clear()
        return list(drafts)

    def _keep_up(self, size: int) -> None:
        """Offsets must count a line's end that was only imagined."""
        if self._lines and self._text.size != size:
            self._lines.skip(self._text.size - size)


def item_with(item: Encoded, texts: dict[Any, bytes]) -> Encoded:
    kinds = strings.strings(item)
    return strings.with_strings(
        item, {place: as_kind(type(kinds[place]), text) for place, text in texts.items()}
    )


def as_kind(kind: Callable[[bytes], Any], data: bytes) -> Any:
    return as_text(data) if kind is str else kind(data)


def _is_changed(delta: Delta) -> bool:
    return bool(delta.part.edits) or delta.part.is_short


def _blanked(data: bytes, end: int, deltas: list[Delta]) -> bytes:
    """`data`, which ends at `end`, without the changed deltas: half a key could pass for a whole one."""
    start = end - len(data)
    spans = sorted((max(each.start - start, 0), each.stop - start) for each in deltas if _is_changed(each))
    return edits.applied(
        data, [Edit(first, stop, b" " * (stop - first)) for first, stop in spans if stop > 0]
    )


def _place(deltas: list[Delta], parts: list[Part], logged_to: int) -> None:
    """Tells the drafts of these pieces of the deltas that lie in them."""
    for delta in deltas:
        for part in overlapping(parts, delta.start, delta.stop):
            for draft, index in part.readers:
                draft.deltas.setdefault(index, []).append(delta)
                delta.part.readers.append((draft, None))
            if part.start < logged_to and part.start + part.shown > delta.start:
                delta.was_shown()


def _with_deltas(part: Part, deltas: list[Delta], as_slices: bool) -> bytes:
    size, changes = part.shown if part.is_open else len(part.raw), []
    for delta in filter(_is_changed, deltas):
        start, stop, text = delta.start - part.start, delta.stop - part.start, delta.text(as_slices=as_slices)
        if as_slices:
            share = text if start >= 0 else b""
        else:
            share = text[max(-start, 0) : None if stop <= len(part.raw) else len(part.raw) - start]
        changes.append(Edit(max(start, 0), min(stop, len(part.raw)), share))
    apart = [
        own for own in part.edits if all(own.stop <= each.start or each.stop <= own.start for each in changes)
    ]
    chosen = sorted(each for each in (*changes, *apart) if each.start < size)
    return edits.applied(part.raw[:size], chosen, as_slices=as_slices)
