"""Takes a credential out of the events that were logged before anything showed it to be one.

Most secrets were never logged, and to find that out must not cost a reading of the log each. So the
latest events are kept in memory, and a run that goes on meeting secrets gets a filter of the rest.
"""

import _thread
import collections
import contextlib
import itertools
from collections.abc import Generator, Hashable, Iterable, Iterator
from typing import Any, Protocol

from redrive.engine.events import revisions
from redrive.engine.secrets.logged.event_text import plain_text, show, show_event
from redrive.engine.secrets.logged.removing import Removal, Wanted
from redrive.engine.secrets.logged.stream_pieces import Joint, PieceJoints, between
from redrive.engine.secrets.logged.text_filter import REACH, TextFilter
from redrive.engine.secrets.scrubber import Secrets
from redrive.store.events import Event, RevisionMark
from redrive.store.writing.amending import Amendment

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
    """A log that is being written, and whose events can be read back and amended."""

    def events(self, first: int = 0) -> Generator[Event]:
        """Whether or not they are committed."""

    def amend(self, amendment: Amendment, time: float) -> None: ...


class LateSecrets:
    """Watches a run's log, and amends it whenever a secret is learned. One thread at a time may use it."""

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
        self._seams = PieceJoints(REACH)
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
        """The start's fields without secrets. They were scrubbed one by one, or come from another run."""
        start, wanted = Event(0, "start", "main", 0, data), Wanted(self.late.learned[: self.done])
        return (
            dict(Removal(self._secrets, wanted).event(start).data) if wanted and wanted.is_in(start) else data
        )

    def cleared(self, kind: str, task: str, data: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """An event's task and fields without secrets. It may have been scrubbed before one was known."""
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
        """Numbers of events, such that nothing before the least of them has a wanted secret."""
        self._looks += 1
        if self._looks > _LOOKS and not self._filter:
            self._make_filter()
        if any(map(self._filter.may_hold, wanted)) if self._filter else self._has_forgotten:
            yield 0
            return
        seams = PieceJoints(max(REACH, *map(len, wanted)), self._seams)
        joints: list[Joint] = []
        for seq, kind, task, data, _ in self._recent:
            text = self._text_of(event := Event(seq, kind, task, 0, data))
            if wanted.is_in(event) if text is None else wanted.spans(text):
                yield event.of if type(event) is RevisionMark and revisions.is_revision(event) else seq
            joints += seams.add(event)
        if any(_is_cut(wanted, joint) for joint in (*joints, *seams.end())):
            # What tells one stream from another may be far back.
            yield 0
        if self._filter:
            self._forget()

    def _text_of(self, event: Event) -> bytes | None:
        """All the text of a recent event, or None if it unpacks to too much to keep."""
        if event.seq not in self._texts:
            text = bytearray()

            def see(part: bytes) -> None:
                if len(text) <= _MOST_TEXT:
                    text.extend(part[:_MOST_TEXT] + b"\0")

            show_event(event, see)
            self._texts[event.seq] = bytes(text) if len(text) <= _MOST_TEXT else None
        return self._texts[event.seq]

    def _make_filter(self) -> None:
        made, self._seams = TextFilter(), PieceJoints(REACH)
        if self._has_forgotten:
            end = self._recent[0][0] if self._recent else float("inf")
            with contextlib.closing(self._log.events()) as events:
                self._add_to(made, itertools.takewhile(lambda event: event.seq < end, events))
        self._filter = made

    def _forget(self) -> None:
        """Drops all but the last few recent events, into the filter if there is one."""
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
