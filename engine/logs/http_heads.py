"""Corrects the length and checksums in a recorded HTTP response's head, if its body lost a secret."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from redrive.engine.events import revisions
from redrive.engine.secrets import body_headers, comparing
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams import edits
from redrive.store import codec
from redrive.store.events import (
    BODY_END,
    AmendedMark,
    CallEvent,
    ChunkEvent,
    Event,
    ResultEvent,
    RevisionMark,
)

# Bytes of bodies that are kept. Each of the others costs a reading of the log.
_MOST_KEPT = 64 << 20


class Responses:
    """Tracks which responses have a changed body, when every event of a log is passed to `note`."""

    def __init__(self, events: Callable[[], Iterator[Event]], *, has_old_rules: bool) -> None:
        self._events, self._has_old_rules = events, has_old_rules
        # By call: the size of its chunks. By chunk: its call.
        self._sizes: dict[int, int] = {}
        self._calls: dict[int, int] = {}
        # The calls whose bodies arrived whole, and those whose bodies may not be as they arrived.
        self._whole: set[int] = set()
        self._changed: set[int] = set()

    def note(self, event: Event) -> None:
        if type(event) is CallEvent:
            if event.type in ("http", "model") and not event.inner:
                self._sizes[event.seq] = 0
        elif type(event) is ChunkEvent and (call := event.call) in self._sizes:
            self._calls[event.seq] = call
            if self._sizes[call] and not self._has_old_rules and comparing.may_have_placeholder(event.value):
                self._changed.add(call)
            self._sizes[call] += len(event.value)
            if event.cuts and BODY_END in event.cuts:
                self._whole.add(call)
        elif type(event) is ResultEvent and event.call in self._sizes and event.status == "ok":
            self._whole.add(event.call)
        elif type(event) is AmendedMark:
            self._changed.update(self._calls[seq] for seq in event.events if seq in self._calls)
        elif type(event) is RevisionMark and not self._has_old_rules:  # noqa: SIM102
            if revisions.is_revision(event) and (revised := self._calls.get(event.of)):
                self._changed.add(revised)

    def fit(self, secrets: Secrets, call: int, head: Any, *, has_keys: bool) -> None:
        """Corrects `head` in place, if it is the head of such a response. It may be any chunk's value.

        `has_keys` says that today's secrets are put back, for live calls.
        """
        if not (call in self._changed and call in self._whole and isinstance(head, dict)):
            return
        match head:
            # A client counts a compressed body as it was received, which is logged.
            case {"status": int(), "headers": list(headers)} if not head.get("decoded"):
                rows = [row for row in headers if body_headers.describes_body(row[0])]
            case _:
                return
        chunks = (self._kept.get(call) or self._chunks_of({call})[call])[1:] if rows else []
        if not (body := b"".join(_served(secrets, chunk, has_keys) for chunk in chunks)):
            return
        lengths = [value for name, value in rows if name.lower() == "content-length"]
        if lengths in ([], [str(len(body))]) and not comparing.has_placeholder(body):
            return
        for row in rows:
            # A live call may name the version that it read.
            if not (has_keys and row[0].lower() == "etag"):
                row[1] = body_headers.fitted(row[0], row[1], body, secrets.register.serve_instead)
        if head.get("length"):
            head["length"] = len(body)

    @functools.cached_property
    def _kept(self) -> dict[int, list[ChunkEvent]]:
        calls, room = set(), _MOST_KEPT
        for call in sorted(self._changed & self._whole, key=self._sizes.__getitem__):
            if (room := room - self._sizes[call]) >= 0:
                calls.add(call)
        return self._chunks_of(calls)

    def _chunks_of(self, calls: set[int]) -> dict[int, list[ChunkEvent]]:
        chunks: dict[int, list[ChunkEvent]] = {call: [] for call in calls}
        for event in self._events() if calls else ():
            if isinstance(event, ChunkEvent) and event.call in calls:
                chunks[event.call].append(event)
        return chunks


def _served(secrets: Secrets, chunk: ChunkEvent, has_keys: bool) -> bytes:
    if has_keys:
        filled = chunk.slices and edits.filled(secrets, chunk.slices)
        value = codec.only_text(secrets.refill(filled or chunk.value))
    else:
        value = codec.only_text(secrets.as_replayed(chunk.value))
    return value[0] if value else b""
