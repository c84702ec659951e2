"""How the log tells of a thread that overstayed: a `choice` as it loses the baton, and one on its return."""

from typing import Any

import attrs

from redrive.scheduler.overstays import Door, Overstay, Position
from redrive.scheduler.places import Place
from redrive.store.events import Event


def leaving(overstay: Overstay, line: str) -> dict[str, Any]:
    data = {"index": 0, "overstay": list(overstay.after), "places": list(map(list, overstay.places))}
    return data | {"line": line} | ({"in_body": True} if overstay.in_body else {})


def returning(door: Door | None, deadline: float) -> dict[str, Any]:
    data: dict[str, Any] = {"index": 0, "back": deadline}
    return data | ({"door": door.kind, "places": [list(door.place)] if door.place else []} if door else {})


class Overstays:
    """Is shown a log's `choice` events, in order."""

    def __init__(self) -> None:
        self._pairs: dict[str, list[tuple[Event, Event | None]]] = {}

    def note(self, event: Event) -> None:
        if "overstay" in event.data:
            self._pairs.setdefault(event.task, []).append((event, None))
        elif "back" in event.data and (pairs := self._pairs.get(event.task)):
            pairs[-1] = pairs[-1][0], event

    def by_thread(self, last: Event, epoch: float) -> dict[str, list[Overstay]]:
        """One that was still out at the `last` event comes back no sooner."""
        return {
            path: [_overstay(left, back, last, epoch) for left, back in pairs]
            for path, pairs in self._pairs.items()
        }


def _overstay(left: Event, back: Event | None, last: Event, epoch: float) -> Overstay:
    overstay = Overstay(
        Position(*left.data["overstay"]),
        [Place(*each) for each in left.data.get("places", ())],
        "in_body" in left.data,
        until=back.data["back"] if back else last.time - epoch,
        seconds=(back or last).time - left.time,
    )
    if back and "door" in back.data:
        place = next((Place(*each) for each in back.data.get("places", ())), None)
        return attrs.evolve(overstay, door=Door(back.data["door"], place))
    return overstay
