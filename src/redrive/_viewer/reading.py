"""A run in memory, for looking at its events in any order."""

import bisect
import functools
from collections.abc import Sequence
from typing import Any

from redrive._describe import views
from redrive._viewer.speakers import Speakers
from redrive.engine import revisions
from redrive.engine.debug.index import Index
from redrive.engine.history import Exchange, exchanges
from redrive.store import codec
from redrive.store.events import Event
from redrive.store.log import Log

# Large values that the index did not keep cost a pass over the log, so their neighbours come along.
_BEHIND, _AHEAD = 32, 128
# Kinds of event that are listed only when asked for.
MINOR = frozenset(("read", "chunk", "timer", "spawn", "exit", "choice"))


class Reading(Index):
    """`key` is the file of the public key that must have signed it."""

    def __init__(self, log: Log, key: str | None = None) -> None:
        super().__init__(log)
        self.key = key
        self._near: dict[int, Event] = {}
        # For each model call that has been looked at, the hashes of its messages.
        self.prompts: dict[int, list[int]] = {}

    def whole(self, seqs: Sequence[int]) -> list[Event]:
        near = self._near
        if lacking := self._stripped.intersection(seqs).difference(near):
            ordered = sorted(self._stripped)
            at = bisect.bisect(ordered, max(lacking))
            wanted = [*self._stripped.intersection(seqs), *ordered[max(at - _BEHIND, 0) : at + _AHEAD]]
            near = self._near = dict(zip(wanted, super().whole(wanted), strict=True))
        return [near.get(seq) or self.events[seq] for seq in seqs]

    def exchange(self, seq: int) -> Exchange:
        call, *answers = self._revised([seq, *self.answers.get(seq, ())])
        result = answers.pop() if answers and answers[-1].kind == "result" else None
        return Exchange(call, answers, result, "finding" in self.log.start.data)

    def _revised(self, seqs: list[int]) -> list[Event]:
        events = self.whole(seqs)
        for mark in self.whole([self._revisions[seq] for seq in seqs if seq in self._revisions]):
            revisions.revise(events, mark)
        return events

    @functools.cached_property
    def _revisions(self) -> dict[int, int]:
        marks = (each for each in self.events if each.kind == "mark" and each.data["type"] == "revision")
        return {mark.data["of"]: mark.seq for mark in marks if "encodes" not in mark.data}

    def status(self, exchange: Exchange) -> str:
        if exchange.result:
            return exchange.status
        return "running" if self.log.active else self._unfinished.get(exchange.call.seq, exchange.status)

    @functools.cached_property
    def _unfinished(self) -> dict[int, str]:
        """Whether a call is in doubt depends on more than its own events."""
        return {each.call.seq: each.status for each in exchanges(self.log.events()) if not each.result}

    @functools.cached_property
    def passages(self) -> dict[int, list[int]]:
        """Output and yields come in pieces. By piece: all that its task gave with nothing of note between."""
        found: dict[int, list[int]] = {}
        pieces: list[int] = []
        speaker = None
        for event in self.events:
            if event.kind == "mark" and event.data["type"] in ("output", "yield"):
                if speaker != (speaker := (event.task, event.data.get("stream"), event.data.get("call"))):
                    pieces = []
                pieces.append(event.seq)
                found[event.seq] = pieces
            elif event.kind not in MINOR:
                speaker = None
        return found

    def is_sequel(self, seq: int) -> bool:
        return self.passages.get(seq, (seq,))[0] != seq

    def said(self, seq: int) -> Any:
        """A passage, as one text if it is text. A sequel has only its own piece."""
        seqs = [seq] if self.is_sequel(seq) else self.passages[seq]
        values = [codec.to_json(each.data["value"]) for each in self._revised(seqs)]
        if all(isinstance(each, str) for each in values):
            return "".join(values)
        return values if len(values) > 1 else values[0]

    @functools.cached_property
    def speakers(self) -> Speakers:
        return Speakers(self.events, self.event)

    @functools.cached_property
    def model_calls(self) -> dict[str, list[int]]:
        """By task: its own, and those of the tasks under it."""
        found: dict[str, list[int]] = {}
        for event in self.events:
            if event.kind == "call" and event.data["type"] == "model":
                for path in views.upwards(event.task):
                    found.setdefault(path, []).append(event.seq)
        return found
