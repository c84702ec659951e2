"""Reads in another order: each is matched by its task, its site and its ordinal."""

import collections
from collections.abc import Iterable

from redrive.engine.reads import Kind, Read
from redrive.engine.sites import checksums_in
from redrive.store.events import Event


class ReadIndex:
    def __init__(self, events: Iterable[Event]) -> None:
        # By source, then by function and task, then by line.
        self.events: dict[str, dict[tuple[str, str], dict[int, list[Event]]]] = {}
        for event in events:
            function, checksum = event.data["site"]
            lines = self.events.setdefault(event.data["source"], {}).setdefault((function, event.task), {})
            lines.setdefault(checksum, []).append(event)


class Reads:
    def __init__(self, index: ReadIndex) -> None:
        self._index = index.events
        self._had: collections.Counter[tuple[str, int]] = collections.Counter()

    def take(self, request: Read) -> Event | None:
        site, places = request.site, self._index.get(request.source, {})
        lines = places.get((site.function, request.task.path))
        # Entropy must not be drawn twice, but a file holds the same whoever reads it.
        may_repeat = request.kind is Kind.EXACT
        if lines is None and may_repeat and places:
            lines = places[min(places, key=lambda place: place[0] != site.function)]
        if lines is None:
            return None
        events = lines.get(site.checksum)
        if events is None:
            today = () if may_repeat else checksums_in(site.file)
            events = next((each for checksum, each in lines.items() if checksum not in today), [])
        if not events:
            return None
        cursor = request.task.path, events[0].seq
        had, self._had[cursor] = self._had[cursor], self._had[cursor] + 1
        return events[had % len(events)] if may_repeat or had < len(events) else None
