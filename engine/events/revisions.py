"""A `revision` mark gives a later version of an event, whose value could not all be logged at the time."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from redrive.store.events import Event

_E = TypeVar("_E", bound=Event)
PAYLOADS = ("value", "args")
# These tell of one version of the payload, and go with it.
_NOTES = ("cuts", "split", "emptied", "slices")


def is_revision(event: Event) -> bool:
    data = event.data
    return event.kind == "mark" and data["type"] == "revision" and ("value" in data or "args" in data)


def revised(event: _E, revision: Mapping[str, Any]) -> _E:
    if not any(name in event.data and name in revision for name in PAYLOADS):
        return event
    kept = {name: each for name, each in event.data.items() if name not in (*_NOTES, "short")}
    return attrs.evolve(
        event, data=kept | {name: revision[name] for name in (*PAYLOADS, *_NOTES) if name in revision}
    )


def revise(events: list[_E], mark: Event) -> bool:
    """Whether the event that `mark` revises is among `events`, which are in order."""
    for index in reversed(range(len(events))):
        if events[index].seq <= mark.data["of"]:
            if is_there := bool(events[index].seq == mark.data["of"]):
                events[index] = revised(events[index], mark.data)
            return is_there
    return False


def completed(events: Iterable[Event]) -> Iterator[Event]:
    """The same events in one pass, but each `short` one with the end that its revision brings."""
    waiting: collections.OrderedDict[int, Event] = collections.OrderedDict()
    for event in events:
        if not (waiting or "short" in event.data):
            yield event
            continue
        waiting[event.seq] = event
        if is_revision(event) and (seq := event.data["of"]) in waiting:
            waiting[seq] = revised(waiting[seq], event.data)
            while waiting and "short" not in next(iter(waiting.values())).data:
                yield waiting.popitem(last=False)[1]
    yield from waiting.values()
