"""A run in memory, for looking at its events in any order."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from redrive._describe import views
from redrive.engine.debug.index import Index
from redrive.engine.events import revisions
from redrive.engine.logs.history import Exchange, exchanges
from redrive.store import codec
from redrive.store.events import Event
from redrive.store.log import Log

# MERGED: Who a call is told as being from: its step, with a number where several agents have no name.

# What pydantic-ai and LangGraph call an agent that the user did not name.
_UNNAMED = ("agent", "LangGraph")


class Speakers:
    """The log does not say which object a step was, so unnamed ones are one if their chats open alike."""

    def __init__(self, events: Sequence[Event], whole: Callable[[int], Event]) -> None:
        self._events, self._parents = events, views.nesting(events)[1]
        self._numbers: dict[int, int] = {}
        openings: dict[str, int] = {}
        for call in (each for each in events if each.kind == "call" and each.data["type"] == "model"):
            if new := [step for step in self._unnamed_around(call.seq) if step not in self._numbers]:
                number = openings.setdefault(_opening(whole(call.seq)), len(openings) + 1)
                self._numbers |= dict.fromkeys(new, number)
        if len(openings) < 2:
            self._numbers.clear()

    def of(self, call: int) -> str | None:
        if not (parent := self._parents[call]):
            return None
        name = str(self._events[parent].data["name"])
        number = next(filter(None, map(self._numbers.get, self._unnamed_around(call))), None)
        if number is None:
            return name
        return f"agent {number}" if name in _UNNAMED else f"agent {number}: {name}"

    def _unnamed_around(self, seq: int) -> Iterator[int]:
        while seq := self._parents[seq]:
            if self._events[seq].kind == "mark" and self._events[seq].data["name"] in _UNNAMED:
                yield seq


def _opening(call: Event) -> str:
    """Its messages, up to the user's first."""
    messages = (views.describe_model(call) or {}).get("messages", [])
    first = next((at for at, each in enumerate(messages) if each.get("role") == "user"), 0)
    return repr(messages[: first + 1])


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
