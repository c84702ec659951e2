"""What a report calls tasks and calls: the agent, node, tool or function that the user knows them by."""

import bisect
import collections
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import attrs

from redrive.store import codec
from redrive.store.events import CallEvent, EnterMark, Event, ExitEvent, LeaveMark, SourceMark, StartEvent

# What pydantic-ai and LangGraph call an agent that the user did not name.
_UNNAMED = ("agent", "LangGraph")
_DEFINITION = re.compile(r"\b(?:def|class)\s+(\w+)")
# The characters shown of an argument, and how many of them come before the first that differs.
_WIDEST, _LEAD = 24, 8


@attrs.frozen(cache_hash=True)
class Actor:
    """What a task works for: a step, or a function of the user's. It is the same in each schedule's log."""

    name: str
    # The task in which it began.
    task: str
    # Compared one level deep, since tasks can be nested further than Python can recurse.
    within: "Actor | None" = attrs.field(default=None, eq=lambda outer: outer and (outer.name, outer.task))
    is_step: bool = attrs.field(default=False, eq=False)


_MAIN = Actor("main", "main")


class Actors:
    """Says what each task of one log works for. A framework's own task works for whatever started it."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._defined = _defined_names(events)
        # For each task that makes a call before it enters any step, the user's function that makes it.
        self._callers: dict[str, str | None] = {}
        for event in events:
            if isinstance(event, CallEvent | EnterMark) and not event.inner:
                caller = _function_at(event.site) if isinstance(event, CallEvent) else None
                self._callers.setdefault(event.task, caller)
        # For each task, its actor from each of these events on.
        self._changes: dict[str, list[tuple[int, Actor]]] = {"main": [(0, _MAIN)]}
        outside: dict[int | None, Actor] = {}
        for event in events:
            current = self.at(event.task, event.seq)
            if isinstance(event, EnterMark):
                outside[event.seq] = current
                self._changes[event.task].append((event.seq, _entering(current, event)))
            elif isinstance(event, LeaveMark) and event.step in outside:
                self._changes[event.task].append((event.seq, outside.pop(event.step)))

    def __iter__(self) -> Iterator[Actor]:
        return (actor for changes in self._changes.values() for _, actor in changes)

    def at(self, task: str, seq: int) -> Actor:
        if task not in self._changes:
            outer = self.at(task.rpartition("/")[0] or "main", seq)
            self._changes[task] = [(0, self._beginning(task, outer))]
        changes = self._changes[task]
        return changes[bisect.bisect(changes, seq, key=lambda change: change[0]) - 1][1]

    def of(self, task: str) -> Actor:
        """The actor of a task as a whole: its own function, or else the first step that it enters."""
        first = self.at(task, 0)
        return next((actor for _, actor in self._changes[task] if actor.task == task), first)

    def behind(self, event: Event) -> Actor:
        if isinstance(event, ExitEvent):
            return self.of(event.task)
        return self.at(event.task, event.seq - isinstance(event, LeaveMark))

    def _beginning(self, task: str, outer: Actor) -> Actor:
        parent, _, last = task.rpartition("/")
        name, caller = last.rpartition("#")[0], self._callers.get(task)
        if name in self._defined:
            # A framework may give a node's or a tool's function a task of its own.
            return outer if outer.is_step and name == outer.name else Actor(name, task, outer)
        if caller is None or outer.is_step:
            return outer
        if caller.isidentifier() and caller != outer.name:
            return Actor(caller, task, outer)
        # The user's code may make a task of a library's function, as in `gather(client.get(url), ...)`.
        return Actor(name, task, outer) if outer.task == parent and name[:1].isalpha() else outer


def _entering(current: Actor, step: EnterMark) -> Actor:
    is_the_task = current.task == step.task and current.name == step.name
    return Actor(step.name, step.task, current.within if is_the_task else current, is_step=True)


def _defined_names(events: Iterable[Event]) -> set[str]:
    kept = (codec.decode(each.sources) for each in events if isinstance(each, StartEvent | SourceMark))
    return {name for files in kept for file in files.values() for name in _DEFINITION.findall(file["text"])}


def _function_at(site: str) -> str:
    return site.partition(", in ")[2].rpartition(".")[2]


def name_actors(shown: Collection[Actor], everyone: Iterable[Actor]) -> dict[Actor, str]:
    """Short names that tell the `shown` apart. Of several alike in one place, each has its number."""
    alike: dict[tuple[Actor | None, str], dict[Actor, int]] = collections.defaultdict(dict)
    for actor in everyone:
        numbers = alike[actor.within, actor.name]
        numbers.setdefault(actor, len(numbers) + 1)

    def path(actor: Actor | None) -> list[str]:
        parts = []
        while actor:
            others = alike[actor.within, actor.name]
            parts.append(actor.name + (f"#{others[actor]}" if len(others) > 1 else ""))
            actor = actor.within
        return parts[::-1]

    paths = {actor: path(actor) for actor in shown}

    @functools.cache
    def endings(length: int) -> collections.Counter[tuple[str, ...]]:
        return collections.Counter(tuple(each[-length:]) for each in paths.values())

    def name(actor: Actor) -> str:
        own, outer = paths[actor], actor.within
        # A tool or a node says more with the agent that it belongs to.
        has_owner = actor.is_step and outer is not None and outer.name not in ("main", *_UNNAMED)
        length = 1 + has_owner
        while length < len(own) and endings(length)[tuple(own[-length:])] > 1:
            length += 1
        return "/".join(own[-length:])

    return {actor: name(actor) for actor in shown}


def name_call(call: CallEvent, shown: Iterable[CallEvent]) -> str:
    """A call's name, with those of its plain arguments that tell it from the others `shown` of that name."""
    own = _plain_arguments(call)
    others = [_plain_arguments(each) for each in shown if each.name == call.name]
    telling = []
    for key, value in own.items():
        if unlike := [each for each in others if key in each and each[key] != value]:
            telling.append(_clipped(value, [each[key] for each in unlike]))
            others = [each for each in others if each not in unlike]
    if not telling:
        return call.name
    return f"{call.name}{' ' * (' ' in call.name)}({', '.join(telling)})"


def _plain_arguments(call: CallEvent) -> dict[str, object]:
    args = codec.to_json(call.args)
    named = args.items() if isinstance(args, dict) else enumerate(args if isinstance(args, list) else [args])
    # An HTTP request's body is too long to tell anything in a few characters.
    skipped = "body" if " " in call.name else None
    return {str(key): value for key, value in named if key != skipped and not isinstance(value, dict | list)}


def _clipped(value: object, others: Iterable[object]) -> str:
    """A long text is shown from just before the first character at which it differs."""
    if not isinstance(value, str) or len(value) <= _WIDEST:
        return repr(value)
    shared = len(os.path.commonprefix([value, *map(str, others)]))  # noqa: RUF071
    start = 0 if shared < _WIDEST - _LEAD else min(shared - _LEAD, len(value) - _WIDEST)
    end = start + _WIDEST
    return repr("…" * (start > 0) + value[start:end] + "…" * (end < len(value)))
