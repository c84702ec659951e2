"""A run that the viewer has loaded, with the tables that its views share."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from redrive._describe import views
from redrive.engine.debug.index import Index
from redrive.engine.events import revisions
from redrive.engine.events.call_index import CallIndex, Exchange, exchanges
from redrive.store import codec
from redrive.store.events import AnswerEvent, CallEvent, EnterMark, Event, OutputMark, RevisionMark, YieldMark
from redrive.store.log import Log

# What pydantic-ai and LangGraph call an agent that the user did not name.
_UNNAMED = ("agent", "LangGraph")


# Large values that the index did not keep cost a pass over the log, so their neighbours come along.
_BEHIND, _AHEAD = 32, 128
# Kinds of event that are listed only when asked for.
MINOR = frozenset(("read", "chunk", "timer", "spawn", "exit", "choice"))


class Reading(Index):
    """A run in memory, to be read in any order. `key` is the public key file that must have signed it."""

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
        """The call at `seq` and its answers, with all their values and revisions."""
        calls = CallIndex(keeps_ended=True)
        for event in (self.log.start, *self._revised([seq, *self.answers.get(seq, ())])):
            calls.add(event)
        return calls.by_seq[seq]

    def call_answered_by(self, answer: AnswerEvent) -> CallEvent:
        """The call as it is held, so perhaps without its values."""
        return self._calls.by_seq[answer.call].call

    def whole_call(self, seq: int) -> CallEvent:
        return cast(CallEvent, self.event(seq))

    def _revised(self, seqs: list[int]) -> list[Event]:
        events = self.whole(seqs)
        for mark in self.whole([self._revisions[seq] for seq in seqs if seq in self._revisions]):
            revisions.revise(events, mark)
        return events

    @functools.cached_property
    def _revisions(self) -> dict[int, int]:
        marks = (each for each in self.events if type(each) is RevisionMark)
        return {mark.of: mark.seq for mark in marks if mark.encodes is None}

    def status(self, exchange: Exchange) -> str:
        if exchange.result:
            return exchange.status
        return "running" if self.log.active else self._unfinished.get(exchange.call.seq, exchange.status)

    @functools.cached_property
    def _unfinished(self) -> dict[int, str]:
        """The status of each call with no result, which depends on more than its own events."""
        return {each.call.seq: each.status for each in exchanges(self.log.events()) if not each.result}

    @functools.cached_property
    def passages(self) -> dict[int, list[int]]:
        """For each piece printed or yielded, all that its task gave with no major event between."""
        found: dict[int, list[int]] = {}
        pieces: list[int] = []
        speaker = None
        for event in self.events:
            if isinstance(event, (OutputMark, YieldMark)):
                stream = event.stream if type(event) is OutputMark else None
                if speaker != (speaker := (event.task, stream, event.call)):
                    pieces = []
                pieces.append(event.seq)
                found[event.seq] = pieces
            elif event.kind not in MINOR:
                speaker = None
        return found

    def is_continuation(self, seq: int) -> bool:
        """Whether the event is a piece of a passage other than its first."""
        return self.passages.get(seq, (seq,))[0] != seq

    def said(self, seq: int) -> Any:
        """The passage that begins at `seq`, joined if it is text. A continuation gives only its own piece."""
        seqs = [seq] if self.is_continuation(seq) else self.passages[seq]
        values = [codec.to_json(cast(OutputMark | YieldMark, each).value) for each in self._revised(seqs)]
        if all(isinstance(each, str) for each in values):
            return "".join(values)
        return values if len(values) > 1 else values[0]

    @functools.cached_property
    def speakers(self) -> "Speakers":
        return Speakers(self.events, self.whole_call)

    @functools.cached_property
    def model_calls(self) -> dict[str, list[int]]:
        """The numbers of each task's model calls, with those of its descendants."""
        found: dict[str, list[int]] = {}
        for event in self.events:
            if type(event) is CallEvent and event.type == "model":
                for path in views.upwards(event.task):
                    found.setdefault(path, []).append(event.seq)
        return found


class Speakers:
    """Names who made each call: its step, with a number where several agents have no name.

    The log does not say which object a step was, so unnamed ones count as one if their chats open alike.
    """

    def __init__(self, events: Sequence[Event], whole: Callable[[int], CallEvent]) -> None:
        steps, self._parents = views.nesting(events)
        self._unnamed = {step.seq for step, _ in steps if step.name in _UNNAMED}
        self._names = {each.seq: each.name for each in events if isinstance(each, (CallEvent, EnterMark))}
        self._numbers: dict[int, int] = {}
        openings: dict[str, int] = {}
        for call in (each for each in events if isinstance(each, CallEvent) and each.type == "model"):
            if new := [step for step in self._unnamed_around(call.seq) if step not in self._numbers]:
                number = openings.setdefault(_opening(whole(call.seq)), len(openings) + 1)
                self._numbers |= dict.fromkeys(new, number)
        if len(openings) < 2:
            self._numbers.clear()

    def of(self, call: int) -> str | None:
        if not (parent := self._parents[call]):
            return None
        name = str(self._names[parent])
        number = next(filter(None, map(self._numbers.get, self._unnamed_around(call))), None)
        if number is None:
            return name
        return f"agent {number}" if name in _UNNAMED else f"agent {number}: {name}"

    def _unnamed_around(self, seq: int) -> Iterator[int]:
        while seq := self._parents[seq]:
            if seq in self._unnamed:
                yield seq


def _opening(call: CallEvent) -> str:
    """A model call's messages, up to the user's first."""
    messages = (views.describe_model(call) or {}).get("messages", [])
    first = next((at for at, each in enumerate(messages) if each.get("role") == "user"), 0)
    return repr(messages[: first + 1])
