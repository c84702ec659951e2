"""Hides the fragments of a secret that came in pieces, where the agent passes them on separately.

It may print each on a line, give each to a tool, or return them as a list. No such text can be joined and
searched, but all the fragments in their order are as sure a sign. Each is then replaced by its share of the
placeholder, which is what a replayed agent has in its place.
"""

import _thread
import collections
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import attrs

from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.logged.event_text import change_strings, strings_in
from redrive.engine.secrets.streams import edits
from redrive.engine.secrets.streams.edits import Edit
from redrive.store.events import Encoded

Fragments = tuple[tuple[bytes, bytes], ...]
_MOST_SECRETS, _MOST_EVENTS = 16, 1024
# Bytes between two fragments: for one of a single byte, which many a text has by chance, and for any.
_NARROWEST_GAP, _WIDEST_GAP = 128, 2048


@attrs.define(eq=False)
class _Logged:
    """A logged event that may have fragments."""

    seq: int
    field: str
    encoded: Encoded
    # Events that are alike in this are read as one text.
    sink: Hashable
    # By the number of a string in the value.
    edits: dict[int, list[Edit]] = attrs.Factory(dict)


class _Found(NamedTuple):
    """One fragment, in a string of an event."""

    event: _Logged
    string: int
    edit: Edit


@attrs.define
class _Search:
    """The fragments of one secret that have been seen so far, in order."""

    found: list[_Found] = attrs.Factory(list)
    # Bytes since the last of those.
    gap: int = 0


class Scattered:
    """Watches what a run logs for the fragments of its secrets, and amends the events that have them all."""

    def __init__(self, amend: Callable[[dict[int, dict[str, Any]]], object]) -> None:
        self._amend = amend
        # By secret and sink: the searches that have begun.
        self.searches: dict[Fragments, dict[Hashable, _Search]] = {}
        # What was logged while a stream was holding something back.
        self._recent: collections.deque[_Logged] = collections.deque(maxlen=_MOST_EVENTS)
        self._lock = _thread.RLock()

    def add(self, fragments: list[tuple[bytes, bytes]]) -> None:
        secret = tuple(fragments)
        with self._lock:
            if secret in self.searches or sum(len(each) for each, _ in secret) < SHORTEST:
                return
            if len(self.searches) == _MOST_SECRETS:
                del self.searches[next(iter(self.searches))]
            self.searches[secret] = {}
            for event in self._recent:
                self._search(secret, event)

    def notice(self, seq: int, kind: str, data: Mapping[str, Any]) -> None:
        field = "args" if kind == "call" else "value"
        if type(encoded := data.get(field)) is not Encoded:
            return
        call = data.get("call") if kind == "chunk" else None
        event = _Logged(
            seq, field, encoded, (kind, data.get("type"), data.get("name"), data.get("stream"), call)
        )
        with self._lock:
            if len(encoded) <= _WIDEST_GAP:
                self._recent.append(event)
            for secret in self.searches:
                self._search(secret, event)

    def _search(self, secret: Fragments, event: _Logged) -> None:
        searches = self.searches[secret]
        search = searches.pop(event.sink, None) or _Search()
        # A long value has them all, or is no part of a row of short ones.
        needed = secret if len(event.encoded) > _WIDEST_GAP else secret[: not search.found]
        if not all(event.encoded.find(fragment) >= 0 for fragment, _ in needed):
            return
        for number, (_, string) in enumerate(strings_in(event.encoded)):
            at = 0
            while True:
                fragment, share = secret[len(search.found)]
                start = _find_apart(string, fragment, at)
                again = _find_apart(string, secret[0][0], at) if len(search.found) == 1 else -1
                if again >= 0 and not 0 <= start <= again:
                    # The first may be a single letter, which the nearest one is likeliest to be.
                    search = _Search()
                    continue
                search.gap += (len(string) if start < 0 else start) - at
                if search.found and search.gap > min(_NARROWEST_GAP * len(fragment) ** 2, _WIDEST_GAP):
                    search = _Search()
                    continue
                if start < 0:
                    break
                at, search.gap = start + len(fragment), 0
                search.found.append(_Found(event, number, Edit(start, at, share)))
                if len(search.found) == len(secret):
                    self._replace(search.found)
                    search = _Search()
        if search.found:
            searches[event.sink] = search

    def _replace(self, found: list[_Found]) -> None:
        for event, string, edit in found:
            event.edits.setdefault(string, []).append(edit)
        events = dict.fromkeys(each.event for each in found)
        self._amend({event.seq: {event.field: _edited(event), **_notes(event)} for event in events})


def _notes(event: _Logged) -> dict[str, bool]:
    shares = [edit.text for within in event.edits.values() for edit in within]
    return {"emptied": True} if shares == [b""] else {}


def _find_apart(string: bytes, fragment: bytes, start: int) -> int:
    """The next offset at which `fragment` stands by itself, not inside a word."""
    while (at := string.find(fragment, start)) >= 0:
        end = at + len(fragment)
        is_after_word = string[at - 1 : at].isalnum() and string[at - 2 : at - 1] != b"\\"
        if not (is_after_word or string[end : end + 1].isalnum()):
            break
        start = at + 1
    return at


def _edited(event: _Logged) -> Encoded:
    return change_strings(
        event.encoded, lambda number, string: edits.applied(string, sorted(event.edits.get(number, ())))
    )
