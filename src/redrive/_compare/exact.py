"""The exact level of comparison: every event that the agent saw or made, in order."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from redrive._compare.difference import Difference, Side, changed, fingerprints_of, prompt_diff, unlike
from redrive._describe import views
from redrive._describe.timeline import Timeline
from redrive.engine.sources.reorder.arguments import without
from redrive.store import codec
from redrive.store.events import (
    AmendedMark,
    CallEvent,
    Encoded,
    Event,
    InputsMark,
    ResumeMark,
    SourceMark,
    StartEvent,
)
from redrive.store.log import Log

# When and where it happened, and how redrive came by it.
_INCIDENTAL = frozenset(
    {"site", "line", "traceback", "details", "label", "late", "spins", "spun", "step", "at_once", "after"}
    | {"deadline", "setting", "parent", "call", "effect", "safe", "patched", "of", "encodes", "fingerprints"}
)


class ComparedEvent(NamedTuple):
    """An event, the fields of it that are compared, and its line of text."""

    event: Event
    gist: dict[str, Any]
    words: str


def first_difference(a: Log, b: Log, ignore: Sequence[str]) -> Difference | None:
    what, (ours, theirs) = "The first event that differs:", fingerprints_of(a, b)
    for one, other in itertools.zip_longest(seen_in(a, ignore), seen_in(b, ignore)):
        if one is None or other is None or one.gist != other.gist:
            return Difference(what, _side(one), _side(other), _details(one, other))
        given = str(one.gist.get("args")) if ours != theirs else ""
        if secrets := unlike(given, given, ours, theirs):
            return Difference(what, _side(one), _side(other), secrets)
    return None


def seen_in(log: Log, ignore: Sequence[str]) -> Iterator[ComparedEvent]:
    timeline = Timeline(log, everything=True)
    names: dict[int, list[Any]] = {}
    for event in log.events():
        words = timeline.describe(event)
        if event.inner or isinstance(event, (SourceMark, ResumeMark, InputsMark, AmendedMark)):
            continue
        if isinstance(event, CallEvent):
            names[event.seq] = [event.name, event.ordinal]
        kept = {"args": event.args} if isinstance(event, StartEvent) else event.data
        name, ordinal = names.get(event.seq if event.call is None else event.call, ["", 0])
        fields = {
            key: without(codec.to_json(value), ignore, (name,)) if isinstance(value, Encoded) else value
            for key, value in kept.items()
            if key not in _INCIDENTAL
        }
        gist = {"kind": event.kind, "task": event.task, "of": [name, ordinal], **fields}
        yield ComparedEvent(event, gist, words or event.kind)


def _side(seen: ComparedEvent | None) -> Side:
    return Side(seen.event.seq, seen.event.task, [seen.words]) if seen else Side(None, "", [])


def _details(one: ComparedEvent | None, other: ComparedEvent | None) -> list[str]:
    if not (one and other) or any(one.gist[key] != other.gist[key] for key in ("kind", "task", "of")):
        return []
    if isinstance(one.event, CallEvent) and isinstance(other.event, CallEvent):
        a, b = map(views.describe_model, (one.event, other.event))
        if a and b and (lines := prompt_diff(a, b)):
            return lines
    return changed(one.gist, other.gist)
