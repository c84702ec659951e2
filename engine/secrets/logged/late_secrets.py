"""Takes a credential out of the events that were logged before anything showed it to be one.

Most secrets were never logged, and to find that out must not cost a reading of the log each. So the
latest events are kept in memory, and a run that goes on meeting secrets gets a filter of the rest.
"""

import _thread
import array
import collections
import contextlib
import functools
import hashlib
import itertools
import re
import string
from collections.abc import Generator, Hashable, Iterable, Iterator
from typing import Any, Protocol

from redrive.engine.events import revisions
from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.logged.event_text import Runs, plain_text, show, show_event
from redrive.engine.secrets.logged.removing import Removal, Wanted
from redrive.engine.secrets.logged.stream_pieces import Joint, Seams, between
from redrive.engine.secrets.scrubber import Secrets
from redrive.store.events import Event
from redrive.store.writing.amending import Amendment

# MERGED: A Bloom filter of text. It tells that a secret was never logged, without the log being read.

# Bytes of a secret that are looked up together, and so must have been added in one text.
WINDOW = 48
# Only its start is looked up.
REACH = 3 * WINDOW

# A long run is sampled as words of 8 bytes, one every 4, so 11 bytes in a row always hold a whole sample.
_WORD, _STRIDE = 8, 4
_LONG = Runs(bytes(set(range(33, 127)) - set(b"\"',()[]{}\\")), _WORD + _STRIDE - 1)
_ALPHANUMERIC = f"{string.ascii_letters}{string.digits}".encode()
_TO_WORDS = bytes(byte if byte in _ALPHANUMERIC else 32 for byte in range(256))
_ESCAPE = re.compile(rb"\\[nrt]|%[0-9A-F]{2}")
# Each entry sets 6 bits of one slot, and a table takes 4 for each of its slots: about 1 look-up in 250 errs.
_PER_SLOT, _BITS, _MASKS = 4, 6, 4093
_FIRST_SLOTS = 1 << 14
# Bytes that are gathered, so that what they repeat is added once.
_BATCH = 1 << 18


@functools.cache
def _masks() -> list[int]:
    bits = [1 << byte % 64 for byte in hashlib.shake_128().digest(_BITS * _MASKS)]
    return [sum(set(bits[start : start + _BITS])) for start in range(0, len(bits), _BITS)]


class TextFilter:
    """Takes two bytes for each distinct short word, and half a byte for each byte of longer ones."""

    def __init__(self) -> None:
        self._tables: list[array.array[int]] = []
        self._room = 0
        self._waiting: list[bytes] = []
        self._waiting_size = 0

    def add(self, text: bytes) -> None:
        for start in range(0, len(text), _BATCH):
            self._waiting.append(text[start : start + _BATCH + WINDOW])
            self._waiting_size += len(self._waiting[-1])
            if self._waiting_size >= _BATCH:
                self._take_in()

    def may_hold(self, spelling: bytes) -> bool:
        self._take_in()
        if len(spelling) < SHORTEST:
            # It counts only as a whole word.
            return self._has(map(hash, _short_words(spelling)))
        starts = range(0, min(len(spelling), REACH), WINDOW)
        return all(self._may_hold_window(spelling[start : start + WINDOW]) for start in starts)

    def _may_hold_window(self, window: bytes) -> bool:
        for run in _LONG.in_(window):
            if not any(self._has(_samples(run[phase:])) for phase in range(_STRIDE)):
                return False
        # A word at either end may be part of a longer one.
        return self._has(map(hash, _short_words(window.strip(_ALPHANUMERIC))))

    def _has(self, entries: Iterable[int]) -> bool:
        """Whether they are all in one table, as they are if they came in one text."""
        masks = _masks()
        wanted = [(entry, masks[entry % _MASKS]) for entry in entries]
        for table in self._tables:
            slots = len(table)
            for entry, mask in wanted:
                if table[entry % slots] & mask != mask:
                    break
            else:
                return True
        return False

    def _take_in(self) -> None:
        if not self._waiting:
            return
        text, self._waiting, self._waiting_size = b" ".join(self._waiting), [], 0
        words = _short_words(text) | _short_words(b" ".join(_after_escapes(text)))
        entries = {*_samples(b" ".join(set(_LONG.in_(text)))), *map(hash, words)}
        if len(entries) > self._room or not self._tables:
            slots = max(2 * len(self._tables[-1]) if self._tables else _FIRST_SLOTS, len(entries))
            self._tables.append(array.array("Q", [0]) * _prime_from(slots))
            self._room = _PER_SLOT * slots
        table, masks, added = self._tables[-1], _masks(), 0
        slots = len(table)
        for entry in entries:
            old = table[slot := entry % slots]
            if (new := old | masks[entry % _MASKS]) != old:
                table[slot] = new
                added += 1
        self._room -= added


def _samples(text: bytes) -> list[int]:
    found: list[int] = []
    for shift in range(0, _WORD, _STRIDE):
        found += memoryview(text)[shift : len(text) - (len(text) - shift) % _WORD].cast("Q")
    return found


def _short_words(text: bytes) -> set[bytes]:
    return {word for word in set(text.translate(_TO_WORDS).split()) if len(word) < SHORTEST}


def _after_escapes(text: bytes) -> list[bytes]:
    """A word may begin after an escape, though that ends in a letter."""
    return [text[match.end() : match.end() + SHORTEST] for match in _ESCAPE.finditer(text)]


def _prime_from(number: int) -> int:
    """Any other size would make a slot depend on only some of a sample's bytes."""
    while any(number % divisor == 0 for divisor in range(2, int(number**0.5) + 1)):
        number += 1
    return number


# Bytes of events that are kept: at most, and when the rest are forgotten; and what each one adds.
_MOST, _FEW, _EVENT = 1 << 20, 1 << 13, 512
# Looks before a filter is made, which costs as much as several.
_LOOKS = 4
# Events of a thread that may have been scrubbed before the first of them was logged.
_IN_FLIGHT = 4
_MOST_NAMES = 4096
# Bytes of one event's text.
_MOST_TEXT = 1 << 14


class Amendable(Protocol):
    def events(self, first: int = 0) -> Generator[Event]:
        """Whether or not they are committed."""

    def amend(self, amendment: Amendment, time: float) -> None: ...


class LateSecrets:
    """One thread at a time may use it."""

    def __init__(self, secrets: Secrets, log: Amendable, *, is_new: bool) -> None:
        """`is_new` says that it will be shown the log from its start."""
        self._secrets, self._log, self.late = secrets, log, secrets.late
        # How many of the spellings that the run has learned have been looked for.
        self.done = len(self.late.learned) if is_new else 0
        # Whether any was learned after the start.
        self.is_wary = False
        self._recent: list[tuple[int, str, str, dict[str, Any], int]] = []
        # By event: all the text of a recent one that has been looked at, since the next look wants it too.
        self._texts: dict[int, bytes | None] = {}
        self._size = self._looks = 0
        self._has_forgotten = not is_new
        # These have every event before the recent ones.
        self._filter: TextFilter | None = None
        self._seams = Seams(REACH)
        self._wanted = Wanted()
        self._removal = Removal(secrets, self._wanted)
        # Since the last look: the number of the last event then, and what has been checked.
        self._looked_at = 0
        self._checks: collections.Counter[Hashable] = collections.Counter()
        self._harmless: set[Hashable] = set()

    def note(self, seq: int, kind: str, task: str, data: dict[str, Any]) -> None:
        size = _EVENT + len(data.get("value") or data.get("args") or b"")
        self._recent.append((seq, kind, task, data, size))
        self._size += size
        if self._size > _MOST:
            self._forget()

    def cleared_start(self, data: dict[str, Any]) -> dict[str, Any]:
        """Its parts were scrubbed one after another, or come from another run."""
        start, wanted = Event(0, "start", "main", 0, data), Wanted(self.late.learned[: self.done])
        return (
            dict(Removal(self._secrets, wanted).event(start).data) if wanted and wanted.is_in(start) else data
        )

    def cleared(self, kind: str, task: str, data: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """An event may have been scrubbed before a secret was known, and its names never are."""
        owner: Hashable
        if kind in ("chunk", "result"):
            # An answer is made after its call is logged, and a call has only one waiting at a time.
            owner, most = ("call", data["call"]), int(data["call"] <= self._looked_at)
        else:
            owner, most = _thread.get_ident(), _IN_FLIGHT
        if self._checks[owner] < most or "encodes" in data or kind == "wake":
            self._checks[owner] += 1
            event = Event(-1, kind, task, 0, data)
            if not (self._wanted.is_in(event) or data.get("encodes") in self._removal.calls):
                return task, data
        else:
            site = data.get("site")
            names = task, data.get("name"), data.get("source"), site[0] if type(site) is list else site
            if names in self._harmless:
                return task, data
            if not self._wanted.spans(plain_text(event := Event(-1, kind, task, 0, data))):
                if len(self._harmless) >= _MOST_NAMES:
                    self._harmless.clear()
                self._harmless.add(names)
                return task, data
        if kind == "chunk":
            self._removal.calls.add(data["call"])
        event = self._removal.event(event)
        return event.task, dict(event.data)

    def give_up(self) -> None:
        self.done = len(self.late.learned)
        self.late.revisions.clear()

    def amend(self, time: float, gap: str | None) -> str | None:
        """Takes out all that has been learned, and gives `gap` without it. An interruption loses nothing."""
        late = self.late
        while len(late.learned) > self.done or late.revisions:
            fresh, revised = late.learned[self.done :], dict(late.revisions)
            wanted = Wanted(fresh)
            self._wanted.extend(fresh)
            if fresh:
                self.is_wary, self._looked_at = True, self._recent[-1][0] if self._recent else 1 << 62
                self._checks.clear()
                self._harmless.clear()
            removal = Removal(self._secrets, wanted)
            if firsts := [*(seq for seq in revised if seq >= 0), *(self._first(wanted) if fresh else ())]:
                # They were made from the events as those were first logged.
                cleared = {seq: self._removal.fields(fields) for seq, fields in revised.items()}
                with contextlib.closing(self._log.events(min(firsts))) as events:
                    removal.search(events, cleared)
            if amendment := removal.amendment(gap):
                self._log.amend(amendment, time)
                gap = amendment.gap or gap
            self._removal.calls |= removal.calls
            self.done += len(fresh)
            for seq, fields in revised.items():
                if late.revisions.get(seq) is fields:
                    del late.revisions[seq]
        return gap

    def _first(self, wanted: Wanted) -> Iterator[int]:
        """Numbers of events. Nothing before the least of them has a wanted secret."""
        self._looks += 1
        if self._looks > _LOOKS and not self._filter:
            self._make_filter()
        if any(map(self._filter.may_hold, wanted)) if self._filter else self._has_forgotten:
            yield 0
            return
        seams = Seams(max(REACH, *map(len, wanted)), self._seams)
        joints: list[Joint] = []
        for seq, kind, task, data, _ in self._recent:
            text = self._text_of(event := Event(seq, kind, task, 0, data))
            if wanted.is_in(event) if text is None else wanted.spans(text):
                yield data["of"] if revisions.is_revision(event) else seq
            joints += seams.add(event)
        if any(_is_cut(wanted, joint) for joint in (*joints, *seams.end())):
            # What tells one stream from another may be far back.
            yield 0
        if self._filter:
            self._forget()

    def _text_of(self, event: Event) -> bytes | None:
        """None if it unpacks to too much to keep."""
        if event.seq not in self._texts:
            text = bytearray()

            def see(part: bytes) -> None:
                if len(text) <= _MOST_TEXT:
                    text.extend(part[:_MOST_TEXT] + b"\0")

            show_event(event, see)
            self._texts[event.seq] = bytes(text) if len(text) <= _MOST_TEXT else None
        return self._texts[event.seq]

    def _make_filter(self) -> None:
        made, self._seams = TextFilter(), Seams(REACH)
        if self._has_forgotten:
            end = self._recent[0][0] if self._recent else float("inf")
            with contextlib.closing(self._log.events()) as events:
                self._add_to(made, itertools.takewhile(lambda event: event.seq < end, events))
        self._filter = made

    def _forget(self) -> None:
        """All but the last few events."""
        cut, self._size = len(self._recent), 0
        while cut and self._size + self._recent[cut - 1][4] <= _FEW:
            cut -= 1
            self._size += self._recent[cut][4]
        gone, self._recent = self._recent[:cut], self._recent[cut:]
        self._has_forgotten |= bool(gone)
        # Until it has them, nothing must rely on it.
        made, self._filter = self._filter, None
        if made:
            self._add_to(made, (Event(seq, kind, task, 0, data) for seq, kind, task, data, _ in gone))
            self._filter = made
        for seq, *_ in gone if self._texts else ():
            self._texts.pop(seq, None)

    def _add_to(self, made: TextFilter, events: Iterable[Event]) -> None:
        for event in events:
            if text := self._texts.get(event.seq):
                made.add(text)
            else:
                show_event(event, made.add)
            for joint in self._seams.add(event):
                show(joint.text, made.add)
        for joint in self._seams.flush():
            show(joint.text, made.add)


def _is_cut(wanted: Wanted, joint: Joint) -> bool:
    if joint.is_packed:
        return wanted.is_in(joint.text)
    return any(len(between(joint.pieces, *span)) > 1 for span in wanted.spans(joint.text))
