"""Keeps a secret out of the log when a stream brings it, or takes it, in pieces.

The agent gets each piece as it comes, and only the log's copy waits. An event is logged at once with
as much of its piece as is safe, and is revised (see `revisions`) when later pieces show the rest.
"""

from __future__ import annotations

import _thread
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from redrive.engine.revisions import PAYLOADS
from redrive.engine.secrets.joined import Draft, Joined, item_with
from redrive.engine.secrets.known import to_bytes
from redrive.engine.secrets.packed_streams import Fields, PackedStream
from redrive.engine.secrets.running_text import Findings
from redrive.scheduler.task import acting_as
from redrive.store.events import Encoded

if TYPE_CHECKING:
    from redrive.engine.logged_world import LoggedWorld


class Stream(Protocol):
    """Holds something back from the log, at most until its run ends."""

    def end(self) -> None: ...


@attrs.define(eq=False)
class Unsettled:
    """An event that is about to be logged, and of which the log may yet get another version."""

    # What to log besides, or instead of, its own fields.
    more: dict[str, Any] = attrs.Factory(dict)
    seq: int | None = None
    on_logged: Callable[[], None] | None = None


@attrs.define(eq=False)
class _Versions:
    event: Unsettled
    # Gives the event's fields, encoded, from the texts of its draft.
    fields: Callable[[dict[Any, bytes]], dict[str, Any]]
    latest: dict[Any, bytes]
    is_short: bool
    marks: list[int] = attrs.Factory(list)


class LoggedStream:
    """One stream. Each piece is given with the key under which `log_unsettled` will log its event.

    `what` names it in a warning. One that `is_outgoing` is the agent's own text, which ends when the
    agent says so, and which `resume` never has to give back.
    """

    def __init__(
        self,
        run: LoggedWorld,
        what: str,
        *,
        is_outgoing: bool = False,
        has_events: bool = True,
        is_text: bool = False,
    ) -> None:
        self._run, self._what, self._is_outgoing = run, what, is_outgoing
        self._findings = Findings(run.secrets, run.scattered.add)
        self._joined = Joined(self._findings, has_events=has_events)
        self._open: set[Draft] = set()
        self.packed = None if is_text else PackedStream(run, what)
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
            return plain | {name: self._run.loggable(plain[name]) for name in PAYLOADS if name in plain}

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
            return {"value": self._run.secrets.scrub(whole(dict(enumerate(texts))))}

        with self._lock:
            is_text, self.is_packed = type(item) in (str, bytes, bytearray), False
            if (
                is_text
                and isinstance(item, bytes | bytearray)
                and self._as_packed(key, [bytes(item)], of_packed)
            ):
                return whole({0: b""})
            draft = self._joined.add_text_item(to_bytes(item)) if is_text else self._joined.add_item(encoded)
            texts = self._take(key, draft, lambda texts: {"value": self._run.secrets.scrub(whole(texts))})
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
        self.is_packed, self._run.unsettled[key] = True, (event := Unsettled({"short": True}))
        self._run.streams.add(self)
        self.packed.hold(event, pieces, fields)
        return [b""] * len(pieces)

    def _warn_if_dropped(self) -> None:
        has_dropped, self._findings.has_dropped = self._findings.has_dropped, False
        if has_dropped and self._what:
            text = f"{self._what} ends as a credential begins, so that end is not logged"
            self._run.warn_of(self._run.scheduler.main.task, "unchecked", text)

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
            event = self._run.unsettled[key] = Unsettled(on_logged=lambda: self._logged(draft))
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
        (self._run.streams.add if is_holding else self._run.streams.discard)(self)

    def _revise(self, drafts: list[Draft]) -> None:
        run, amendments = self._run, dict[int, dict[str, Any]]()
        revisions = [(draft, fields) for draft in drafts if (fields := self._revision(draft))]
        for draft, fields in revisions:
            if draft.is_exposed:
                amendments |= dict.fromkeys([draft.owner.event.seq, *draft.owner.marks], fields)
        if amendments:
            run.amend(amendments)
        for draft, fields in revisions:
            mark = run.mark(run.scheduler.main.task, "revision", of=draft.owner.event.seq, **fields)
            draft.owner.marks.append(mark)

    def _revision(self, draft: Draft) -> dict[str, Any] | None:
        """The fields of its event, if the log has other ones and no more need be waited for."""
        versions: _Versions | None = draft.owner
        if not versions or versions.event.seq is None or versions.event.seq < self._run.first_own_event:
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
