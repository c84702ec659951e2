"""Applies `revision` marks, which give a later version of an event that could not be logged whole."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from redrive.store.events import Event, RevisionMark

_E = TypeVar("_E", bound=Event)
PAYLOADS = ("value", "args")
# These tell of one version of the payload, and go with it.
_NOTES = ("cuts", "split", "emptied", "slices")


def is_revision(event: Event) -> bool:
    """False too for a revision that has lost its payload, as in a redacted log."""
    return type(event) is RevisionMark and (event.value is not None or event.args is not None)


def revised(event: _E, revision: Mapping[str, Any]) -> _E:
    """`event` with the payload in `revision`, which is a revision mark's fields."""
    if not any(name in event.data and name in revision for name in PAYLOADS):
        return event
    kept = {name: each for name, each in event.data.items() if name not in (*_NOTES, "short")}
    return attrs.evolve(
        event, data=kept | {name: revision[name] for name in (*PAYLOADS, *_NOTES) if name in revision}
    )


def revise(events: list[_E], mark: Event) -> bool:
    """Applies `mark` in place to one of `events`, which are in order. Returns whether its event is there."""
    assert isinstance(mark, RevisionMark)
    for index in reversed(range(len(events))):
        if events[index].seq <= mark.of:
            if is_there := events[index].seq == mark.of:
                events[index] = revised(events[index], mark.data)
            return is_there
    return False


def completed(events: Iterable[Event]) -> Iterator[Event]:
    """The same events in one pass, but each `short` one with the end that its revision brings."""
    waiting: collections.OrderedDict[int, Event] = collections.OrderedDict()
    for event in events:
        if not (waiting or event.short):
            yield event
            continue
        waiting[event.seq] = event
        if type(event) is RevisionMark and is_revision(event) and event.of in waiting:
            waiting[event.of] = revised(waiting[event.of], event.data)
            while waiting and not next(iter(waiting.values())).short:
                yield waiting.popitem(last=False)[1]
    yield from waiting.values()
