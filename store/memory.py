"""A log that is kept in memory, for a run that will most likely be thrown away."""

from collections.abc import Iterator
from typing import Any

from redrive.store.events import Event
from redrive.store.log import Log


class MemoryLog(Log):
    """Is its own writer."""

    def __init__(self, id: str, events: list[Event] | None = None) -> None:
        self.id, self.head = id, ""
        self.gap, self.imported, self.active = None, False, False
        self.kept = events or []

    @property
    def start(self) -> Event:  # type: ignore[override]
        return self.kept[0]

    def events(self) -> Iterator[Event]:
        return iter(self.kept)

    def __len__(self) -> int:
        return len(self.kept)

    def __bool__(self) -> bool:
        return True

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int:
        self.kept.append(Event(len(self.kept), kind, task, time, data))
        return len(self.kept) - 1

    def mark_gap(self, reason: str) -> None:
        self.gap = reason

    def commit(self) -> None:
        pass

    def close(self) -> None:
        pass
