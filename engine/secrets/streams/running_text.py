"""Finds the secrets in one text that comes in pieces, and says what the log is to have of each piece."""

from __future__ import annotations

import bisect
import collections
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams import edits
from redrive.engine.secrets.streams.cutting import Words
from redrive.engine.secrets.streams.edits import Edit

_KEY_BEGINS = re.compile(rb"-----BEGIN [ \w]+-----\Z")
# A word or a name, where the rest of a secret would be random.
_PLAIN_START = re.compile(rb"(?:[A-Z][A-Z_]+\d*|[A-Z]?[a-z][a-z_.-]+)(?:[ :]|=[^=\s])|[A-Z]?[a-z]{3,}\Z")
# Bytes that two keys of one kind begin with.
_PREFIX = 3


@attrs.define(eq=False)
class Part:
    """A piece that has part of a secret, or may turn out to."""

    raw: bytes
    # Its offset in the text.
    start: int
    is_open: bool = True
    # While it is open: how many of its bytes may be logged.
    shown: int = 0
    edits: list[Edit] = attrs.Factory(list)
    # Whether some of a secret was among those that were shown.
    is_exposed: bool = False
    # Whether more than those may be in the log.
    may_be_exposed: bool = False
    # Whatever must be looked at again when it is settled.
    readers: list[Any] = attrs.Factory(list)

    @property
    def is_short(self) -> bool:
        return self.is_open and self.shown < len(self.raw)

    @property
    def is_cut(self) -> bool:
        """Whether it has only part of some placeholder."""
        return any(edit.slice is not None for edit in self.edits)

    def text(self, *, as_slices: bool = False) -> bytes:
        return edits.applied(
            self.raw[: self.shown] if self.is_open else self.raw, self.edits, as_slices=as_slices
        )


def overlapping(parts: list[Part], start: int, stop: int) -> list[Part]:
    """The parts that have any of the text between two offsets. They must be in order."""
    first = bisect.bisect_right(parts, start, key=lambda part: part.start + len(part.raw))
    return parts[first : bisect.bisect_left(parts, stop, key=lambda part: part.start)]


@attrs.define
class Findings:
    """What the running texts of one stream share, and report back to its scanner."""

    secrets: Secrets
    # Is given the fragments of each secret that was cut, each with its share of the placeholder.
    on_cut: Callable[[list[tuple[bytes, bytes]]], object] | None = None
    settled: list[Part] = attrs.Factory(list)
    # Whether the end of a text was left out, as most of a secret.
    has_dropped: bool = False


class RunningText:
    """A text so far. A piece stays open until later ones show whether it has part of a secret."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._cutter = findings, Words(findings.secrets)
        self.open: collections.deque[Part] = collections.deque()
        # Offsets: of the end, and of the first byte that may yet turn out to be secret.
        self.size = self._settled = 0
        # Whether the latest pieces were searched to their end, and had no secret.
        self.is_clean = False
        self._last = b""
        self._is_in_lines_of_key = False

    @property
    def held(self) -> bytes:
        return self._cutter.held

    @property
    def doubtful(self) -> bytes:
        return self._cutter.doubtful

    def gives_nothing_away(self) -> bool:
        return self._cutter.gives_nothing_away()

    def gives_much_away(self) -> bool:
        return self._cutter.gives_much_away(is_whole=False)

    def add(
        self,
        pieces: Sequence[bytes],
        scanned: bytes | None = None,
        *,
        wanted: Iterable[tuple[int, int]] = (),
        open_from: int | None = None,
        is_scrubbed_later: bool = False,
    ) -> dict[int, Part]:
        """Gives, by index, the pieces that cannot simply be logged, and those in the `wanted` spans.

        `scanned` is searched in the place of the text's next bytes, and may lag behind the pieces.
        No piece is settled beyond `open_from`. With `is_scrubbed_later`, a secret that can be told
        from one piece alone may be left in it.
        """
        data = b"".join(pieces)
        start, self.size = self.size, self.size + len(data)
        safe = self._cutter.feed(data if scanned is None else scanned)
        is_alone = is_scrubbed_later and len(pieces) == 1 and not self.doubtful
        is_alone = (
            is_alone
            and not self._cutter.is_plain
            and not self._cutter.may_reach_back(safe, start - self._settled)
        )
        found = [] if is_alone or self._cutter.is_plain else self._search(safe)
        self._settled += len(safe)
        is_searched = not (is_alone or self._cutter.is_plain) and self._settled == self.size
        self.is_clean = is_searched and not found and scanned in (None, data)
        limit = self._settled if open_from is None else min(self._settled, open_from)
        spans = [*wanted, *(edit[:2] for edit in found)]
        if limit < self.size:
            spans.append((limit, self.size))
        parts = self._open_parts(pieces, start, spans) if spans else {}
        if self.open:
            self._settle(found, limit)
        if self.open and parts:
            is_shown = self._settled + len(self.held) == self.size and self.gives_nothing_away()
            harmless = self._cutter.harmless
            for part in parts.values():
                part.shown = len(part.raw) if is_shown else max(self._settled + harmless - part.start, 0)
        return parts

    def add_items(self, items: Sequence[bytes]) -> dict[int, Part]:
        """`add` for pieces that may as well be lines or rows, each complete in itself."""
        if len(items) > 2 and self._runs_on(items):
            self._last = items[-1]
            return self.add(items)
        parts = {}
        for index, item in enumerate(items):
            self.before_item(item)
            if part := self.add([item]).get(0):
                parts[index] = part
            self.after_item(item)
        return parts

    def before_item(self, item: bytes) -> None:
        last = self._last
        if last.endswith(b"-----") and _KEY_BEGINS.search(last) and item[:1].isalnum():
            # As from `splitlines`. Each is a secret of its own, as it is in the whole key.
            self._is_in_lines_of_key = True
            self.separate()
        elif (
            item
            and self.held
            and len(last) >= max(len(self.doubtful), SHORTEST)
            and self._starts_afresh(item)
        ):
            self.separate()

    def after_item(self, item: bytes) -> None:
        self._last = item or self._last
        if self._is_in_lines_of_key:
            self._is_in_lines_of_key = b"-----" not in item
            self.separate()

    def separate(self) -> None:
        """What comes next is on another line."""
        self.add([b"\n"])

    def end(self, scanned: bytes = b"", *, is_whole: bool) -> None:
        """No more will come. What is still waiting is left out if it may be most of a credential.

        So is what was never searched.
        """
        if scanned:
            self.add([], scanned)
        if not self.open:
            return
        is_telling = self._cutter.gives_much_away(is_whole=is_whole)
        harmless, rest = self._cutter.harmless, self._cutter.rest()
        found = [] if is_telling else self._search(rest)
        if (kept := self._settled + (harmless if is_telling else len(rest))) < self.size:
            found.append(Edit(kept, self.size, b""))
        self._findings.has_dropped |= is_telling
        self._settled = self.size
        self._settle(found, self.size)

    def _runs_on(self, items: Sequence[bytes]) -> bool:
        """Whether nothing would separate them, so that they can be searched in one go."""
        if max(map(len, (self._last, *items))) < SHORTEST:
            return True
        text = b"\n".join([self._last, *items, b""])
        # A copy, which may learn the first half of a key as if it were all.
        return b"-----" not in text and not self._is_in_lines_of_key and not self._changes(text)

    def _changes(self, text: bytes) -> bool:
        return self._findings.secrets.copy().scrub_text(text) != text

    def _starts_afresh(self, item: bytes) -> bool:
        """Whether the last item ended in a whole secret, which this one only seems to go on with."""
        is_new = _PLAIN_START.match(item) or item[:_PREFIX] == self._last[:_PREFIX]
        is_new = is_new or (self._last.endswith(b"==") and item[:1].isalnum())
        is_new = is_new or (len(item) >= SHORTEST and len(self.doubtful) > _PREFIX and self._changes(item))
        return bool(is_new) and self._cutter.holds_a_whole_secret()

    def _search(self, safe: bytes) -> list[Edit]:
        found, value_of = (
            edits.between(safe, self._cutter.hide(safe)),
            self._findings.secrets.register.values.get,
        )
        return [
            Edit(self._settled + start, self._settled + stop, text)
            for edit in found
            for start, stop, text, _ in edits.apart(edit, safe, value_of)
        ]

    def _open_parts(
        self, pieces: Sequence[bytes], start: int, spans: list[tuple[int, int]]
    ) -> dict[int, Part]:
        starts, chosen = list(itertools.accumulate(map(len, pieces), initial=start)), set[int]()
        for first, stop in spans:
            last = min(bisect.bisect_left(starts, stop), len(pieces))
            chosen.update(range(max(bisect.bisect_right(starts, first) - 1, 0), last))
        parts = {index: Part(pieces[index], starts[index]) for index in sorted(chosen) if pieces[index]}
        self.open += parts.values()
        return parts

    def _settle(self, found: list[Edit], limit: int) -> None:
        parts = list(self.open) if found else []
        for edit in found:
            self._share(edit, overlapping(parts, edit.start, edit.stop))
        while self.open and self.open[0].start + len(self.open[0].raw) <= limit:
            (part := self.open.popleft()).is_open = False
            if part.readers:
                self._findings.settled.append(part)

    def _share(self, edit: Edit, parts: list[Part]) -> None:
        spans = [
            (max(edit.start - part.start, 0), min(edit.stop - part.start, len(part.raw))) for part in parts
        ]
        shares = edits.shared(edit.text, [stop - start for start, stop in spans]) if parts else ()
        fragments = []
        for part, (start, stop), (share, slice) in zip(parts, spans, shares, strict=True):
            part.edits.append(Edit(start, stop, share, slice if len(parts) > 1 else None))
            part.is_exposed |= part.may_be_exposed or (start < part.shown and bool(part.readers))
            part.shown = max(part.shown, stop)
            fragments.append((part.raw[start:stop], share))
        if len(parts) > 1 and edit.text and self._findings.on_cut:
            self._findings.on_cut(fragments)
