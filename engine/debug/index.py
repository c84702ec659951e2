"""A log at hand: any event by its number, and the events of some kind."""

import bisect
import difflib
import fnmatch
import itertools
from collections.abc import Callable, Iterator, Sequence

import attrs

from redrive.engine.debug.stacks import actor_of
from redrive.scheduler.task import kind_of
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import REQUIRED, Encoded, Event
from redrive.store.log import Log

# Bytes of values to hold, and the size above which the rest are read again when they are wanted.
_MEMORY, _LARGE = 256 << 20, 1 << 12
CANCELLATIONS = ("Cancelled", "CancelledError", "GeneratorExit")
_CALL_TYPES = ("model", "tool", "http", "input", "file", "process", "query", "mcp", "wait")
# What a breakpoint can be on, besides a name.
KINDS = (*REQUIRED, *_CALL_TYPES, "write", "step", "output", "error", "task")


class Index:
    def __init__(self, log: Log) -> None:
        self.log = log
        # Some lack their values: see `whole`.
        self.events: list[Event] = []
        self.answers: dict[int, list[int]] = {}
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
            if event.kind in ("chunk", "result"):
                self.answers.setdefault(event.data["call"], []).append(event.seq)
            self.events.append(event)
        self.last = len(self.events) - 1
        self.tasks = list(dict.fromkeys(event.task for event in self.events))

    def whole(self, seqs: Sequence[int]) -> list[Event]:
        wanted = self._stripped.intersection(seqs)
        read = itertools.islice(self.log.events(), max(wanted) + 1) if wanted else ()
        again = {event.seq: event for event in read if event.seq in wanted}
        return [again.get(seq) or self.events[seq] for seq in seqs]

    def event(self, seq: int) -> Event:
        if not 0 <= seq <= self.last:
            raise RedriveError(f"Run {self.log.id} has no event {seq}: its last is {self.last}.")
        return self.whole([seq])[0]

    def call_of(self, seq: int) -> int | None:
        event = self.events[seq]
        return (
            seq if event.kind == "call" else event.data["call"] if event.kind in ("chunk", "result") else None
        )

    def task_at(self, seq: int) -> str:
        """The task to show. A finding's log ends where it failed, which is not in `main`."""
        event = self.events[seq - 1 if "stopped" in self.events[seq].data else seq]
        return actor_of(event) or event.task

    def in_flight(self, seq: int) -> list[int]:
        def is_open(call: int) -> bool:
            last = self.answers.get(call, [call])[-1]
            return last > seq or self.events[last].kind != "result"

        return [each.seq for each in self.events[: seq + 1] if each.kind == "call" and is_open(each.seq)]

    def find_task(self, name: str, among: Sequence[str] | None = None) -> str:
        """By its path, or by an end of it that no other has, or by the start of its name."""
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
        data = event.data if call is None else self.events[call].data
        return data.get("name") or data.get("source")

    def names(self) -> list[str]:
        return sorted({event.data["name"] for event in self.events if "name" in event.data})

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
        def is_mark(event: Event, type: str) -> bool:
            return event.kind == "mark" and event.data["type"] == type

        if kind in REQUIRED:
            return lambda event: event.kind == kind
        if kind in _CALL_TYPES:
            types = ("tool", "mcp") if kind == "tool" else (kind,)
            return lambda event: event.kind == "call" and event.data["type"] in types
        tests: dict[str, Callable[[Event], bool]] = {
            "write": lambda event: event.kind == "call" and event.data["effect"] == "write",
            "step": lambda event: is_mark(event, "enter"),
            "output": lambda event: is_mark(event, "output"),
            "error": self._is_error,
            "": lambda event: event.kind == "call" or is_mark(event, "enter"),
        }
        return tests[kind]

    def _is_error(self, event: Event) -> bool:
        data = event.data
        if event.kind == "chunk" and self.answers[data["call"]][0] == event.seq and "value" in data:
            is_http = self.events[data["call"]].data["type"] in ("http", "model")
            match codec.decode(data["value"]) if is_http else None:
                case {"status": int(status)}:
                    return status >= 400
        if event.kind == "exit":
            return "error" in data and data["error"] not in CANCELLATIONS
        return data.get("status") == "error" or data.get("outcome") == "failed"


def beyond(seqs: Sequence[int], seq: int, count: int) -> int | None:
    """The `count`th of `seqs` after `seq`, or if that is negative before it."""
    at = bisect.bisect_right(seqs, seq) + count - 1 if count > 0 else bisect.bisect_left(seqs, seq) + count
    return seqs[at] if 0 <= at < len(seqs) else None


def listed(items: Sequence[str], word: str) -> str:
    shown = [*items[:5], *([f"{len(items) - 5} more"] if items[5:] else [])]
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def hint(word: str, known: Sequence[str] | Iterator[str]) -> str:
    """The end of a sentence."""
    close = difflib.get_close_matches(word, sorted(known), 3)
    return f": did you mean {listed(close, 'or')}?" if close else "."
