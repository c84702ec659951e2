"""Random access to a log's events, for the debugger and the viewer."""

import bisect
import difflib
import fnmatch
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs

from redrive.engine.events.call_index import CallIndex
from redrive.scheduler.task import kind_of
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import KINDS as EVENT_KINDS
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    ChunkEvent,
    Encoded,
    EndEvent,
    EnterMark,
    Event,
    ExitEvent,
    FileMark,
    Mark,
    OutputMark,
    ReadEvent,
    ResultEvent,
    SpawnEvent,
    StepMark,
    SwitchChoice,
    TimedEvent,
)
from redrive.store.log import Log

# Bytes of values to hold, and the size above which the rest are read again when they are wanted.
_MEMORY, _LARGE = 256 << 20, 1 << 12
CANCELLATIONS = ("Cancelled", "CancelledError", "GeneratorExit")
_CALL_TYPES = (
    "model",
    "tool",
    "http",
    "input",
    "file",
    "process",
    "query",
    "socket",
    "message",
    "rpc",
    "mcp",
    "wait",
)
_NAMED = (CallEvent, StepMark, FileMark)
# What a breakpoint can be on, besides a name.
KINDS = (*EVENT_KINDS, *_CALL_TYPES, "write", "step", "output", "error", "task")


class Index:
    """A log held in memory: any event by its number, and the events that a breakpoint's words name."""

    def __init__(self, log: Log) -> None:
        self.log = log
        # Some lack their values: see `whole`.
        self.events: list[Event] = []
        self._calls = CallIndex(keeps_ended=True)
        self._stripped: set[int] = set()
        held = 0
        for event in log.events():
            size = 0
            for value in event.data.values():
                if type(value) is Encoded:
                    size += len(value)
            if size > _LARGE and (held := held + size) > _MEMORY:
                self._stripped.add(event.seq)
                event = attrs.evolve(
                    event, data={k: v for k, v in event.data.items() if type(v) is not Encoded}
                )
            self._calls.add(event)
            self.events.append(event)
        self.last = len(self.events) - 1
        self.tasks = list(dict.fromkeys(event.task for event in self.events))

    @functools.cached_property
    def answers(self) -> dict[int, list[int]]:
        """For each call that has any, the numbers of its chunks and its result."""
        calls = self._calls.by_seq.items()
        return {seq: seqs for seq, call in calls if (seqs := [each.seq for each in call.answers])}

    def whole(self, seqs: Sequence[int]) -> list[Event]:
        """These events with all their values. Those too large to hold are read from the log again."""
        wanted = self._stripped.intersection(seqs)
        read = itertools.islice(self.log.events(), max(wanted) + 1) if wanted else ()
        again = {event.seq: event for event in read if event.seq in wanted}
        return [again.get(seq) or self.events[seq] for seq in seqs]

    def event(self, seq: int) -> Event:
        if not 0 <= seq <= self.last:
            raise RedriveError(f"Run {self.log.id} has no event {seq}: its last is {self.last}.")
        return self.whole([seq])[0]

    def call_of(self, seq: int) -> int | None:
        """The number of the call that this event is, or answers."""
        event = self.events[seq]
        return seq if isinstance(event, CallEvent) else event.call if isinstance(event, AnswerEvent) else None

    def task_at(self, seq: int) -> str:
        """The task to show. A finding's log ends where it failed, which is not in `main`."""
        if isinstance(event := self.events[seq], EndEvent) and event.stopped:
            event = self.events[seq - 1]
        return actor_of(event) or event.task

    def in_flight(self, seq: int) -> list[int]:
        calls = self._calls.by_seq.items()
        return [at for at, call in calls if at <= seq and (call.result is None or call.result.seq > seq)]

    def find_task(self, name: str, among: Sequence[str] | None = None) -> str:
        """Finds a task by its path, by an end of it that no other has, or by the start of its name."""
        tests: list[Callable[[str], bool]] = [
            lambda path: path == name,
            lambda path: f"/{path}".endswith(f"/{name}") or f"/{kind_of(path)}".endswith(f"/{name}"),
            lambda path: path.rpartition("/")[2].startswith(name),
        ]
        for test, paths in itertools.product(tests, (among or (), self.tasks)):
            if len(found := list(filter(test, paths))) > 1:
                raise RedriveError(f"{name!r} could be {listed(found, 'or')}.")
            if found:
                return found[0]
        raise RedriveError(f"There is no task {name!r}{hint(name, self.tasks)}")

    def name_of(self, event: Event) -> str | None:
        call = self.call_of(event.seq)
        event = event if call is None else self.events[call]
        return event.name if isinstance(event, _NAMED) else event.source if type(event) is ReadEvent else None

    def names(self) -> list[str]:
        return sorted({event.name for event in self.events if isinstance(event, _NAMED)})

    def matching(self, what: str) -> list[int]:
        """The events that `what` names: a kind, a kind and a name, or the name of a call or a step."""
        kind, _, name = what.partition(" ")
        if kind not in KINDS:
            kind, name = "", what
        name = name.strip()
        if kind == "task":
            if not name:
                raise RedriveError("Which task? `tasks` lists those that are alive.")
            path = self.find_task(name)
            return [event.seq for event in self.events if event.task == path]
        events = list(filter(self._test_for(kind), self.events))
        if not name:
            return [event.seq for event in events]
        names = {self.name_of(event) or "" for event in events}
        wanted = {each for each in names if each == name or fnmatch.fnmatchcase(each, name)}
        if not wanted:
            thing = f"{kind} named" if kind else "kind of event, call or step named"
            raise RedriveError(f"The run has no {thing} {name!r}{hint(name, [*names, *KINDS * (not kind)])}")
        return [event.seq for event in events if self.name_of(event) in wanted]

    def _test_for(self, kind: str) -> Callable[[Event], bool]:
        if kind in EVENT_KINDS:
            return lambda event: event.kind == kind
        if kind in _CALL_TYPES:
            types = ("tool", "mcp") if kind == "tool" else (kind,)
            return lambda event: isinstance(event, CallEvent) and event.type in types
        tests: dict[str, Callable[[Event], bool]] = {
            "write": lambda event: isinstance(event, CallEvent) and event.effect == "write",
            "step": lambda event: isinstance(event, EnterMark),
            "output": lambda event: isinstance(event, OutputMark),
            "error": self._is_error,
            "": lambda event: isinstance(event, CallEvent | EnterMark),
        }
        return tests[kind]

    def _is_error(self, event: Event) -> bool:
        match event:
            case ChunkEvent(value=head) if head and (call := self._calls.by_seq.get(event.call)):
                is_head = call.call.type in ("http", "model") and call.chunks[0].seq == event.seq
                match codec.decode(head) if is_head else None:
                    case {"status": int(status)}:
                        return status >= 400
            case ExitEvent(error=error):
                return error is not None and error not in CANCELLATIONS
            case ResultEvent(status="error") | EndEvent(outcome="failed"):
                return True
        return False


def actor_of(event: Event) -> str | None:
    """The task that is running at `event`. At an admission none is."""
    if isinstance(event, SpawnEvent):
        return event.task.rpartition("/")[0]
    is_at_once = isinstance(event, TimedEvent) and event.at_once
    return (
        event.task if is_at_once or isinstance(event, CallEvent | ReadEvent | Mark | SwitchChoice) else None
    )


def beyond(seqs: Sequence[int], seq: int, count: int) -> int | None:
    """The `count`th of `seqs` after `seq`, or if that is negative before it."""
    at = bisect.bisect_right(seqs, seq) + count - 1 if count > 0 else bisect.bisect_left(seqs, seq) + count
    return seqs[at] if 0 <= at < len(seqs) else None


def listed(items: Sequence[str], word: str) -> str:
    shown = [*items[:5], *([f"{len(items) - 5} more"] if items[5:] else [])]
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def hint(word: str, known: Sequence[str] | Iterator[str]) -> str:
    """Ends the sentence that says `word` is unknown, with the closest of `known` if any is close."""
    close = difflib.get_close_matches(word, sorted(known), 3)
    return f": did you mean {listed(close, 'or')}?" if close else "."
