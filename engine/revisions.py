"""A `revision` mark gives a later version of an event, whose value could not all be logged at the time."""

from collections.abc import Mapping
from typing import Any

import attrs

from redrive.store.events import Event

_FIELDS = ("value", "cuts")


def is_revision(event: Event) -> bool:
    return event.kind == "mark" and event.data["type"] == "revision" and "value" in event.data


def revised(event: Event, revision: Mapping[str, Any]) -> Event:
    if "value" not in event.data or "value" not in revision:
        return event
    kept = {name: each for name, each in event.data.items() if name not in (*_FIELDS, "short")}
    return attrs.evolve(event, data=kept | {name: revision[name] for name in _FIELDS if name in revision})


def revise(events: list[Event], mark: Event) -> bool:
    """Whether the event that `mark` revises is among `events`, which are in order."""
    for index in reversed(range(len(events))):
        if events[index].seq <= mark.data["of"]:
            if is_there := bool(events[index].seq == mark.data["of"]):
                events[index] = revised(events[index], mark.data)
            return is_there
    return False
