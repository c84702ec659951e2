"""Logs a thread that held the baton too long, as one choice when it loses it and one when it returns."""

from typing import Any

import attrs

from redrive.scheduler.preemption.overstays import Overstay, Position, SyncPoint
from redrive.scheduler.preemption.places import Place
from redrive.store.events import Event, OverstayChoice, ReturnChoice


def leaving(overstay: Overstay, line: str) -> dict[str, Any]:
    """The fields of an `OverstayChoice`."""
    data = {"index": 0, "overstay": list(overstay.after), "places": list(map(list, overstay.places))}
    return data | {"line": line} | ({"in_body": True} if overstay.in_body else {})


def returning(point: SyncPoint | None, deadline: float) -> dict[str, Any]:
    """The fields of a `ReturnChoice`."""
    data: dict[str, Any] = {"index": 0, "back": deadline}
    return data | (
        {"door": point.kind, "places": [list(point.place)] if point.place else []} if point else {}
    )


class Overstays:
    """Reads the overstays back from a log, when its choices are passed to `note` in order."""

    def __init__(self) -> None:
        self._pairs: dict[str, list[tuple[OverstayChoice, ReturnChoice | None]]] = {}

    def note(self, event: Event) -> None:
        if isinstance(event, OverstayChoice):
            self._pairs.setdefault(event.task, []).append((event, None))
        elif isinstance(event, ReturnChoice) and (pairs := self._pairs.get(event.task)):
            pairs[-1] = pairs[-1][0], event

    def by_thread(self, last: Event, epoch: float) -> dict[str, list[Overstay]]:
        """Each thread's overstays. One that was still out at the `last` event comes back no sooner."""
        return {
            path: [_overstay(left, back, last, epoch) for left, back in pairs]
            for path, pairs in self._pairs.items()
        }


def _overstay(left: OverstayChoice, back: ReturnChoice | None, last: Event, epoch: float) -> Overstay:
    overstay = Overstay(
        Position(*left.overstay),
        [Place(*each) for each in left.places],
        left.in_body,
        until=back.back if back else last.time - epoch,
        seconds=(back or last).time - left.time,
    )
    if back and back.door is not None:
        place = next((Place(*each) for each in back.places), None)
        return attrs.evolve(overstay, point=SyncPoint(back.door, place))
    return overstay
