"""Logs that are kept in memory: a run that will most likely be thrown away, or one on its way to a file."""

import io
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

from redrive.store.errors import RedriveError
from redrive.store.events import Event, StartEvent
from redrive.store.format.blocks import Entry, Packer, prepare
from redrive.store.format.chain import MAX_BLOCK_EVENTS, MIB, Link, Tip
from redrive.store.keys import sign
from redrive.store.log import Log

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


class MemoryLog(Log):
    """A log that is a list of events, and is its own writer."""

    def __init__(self, id: str, events: list[Event] | None = None, startups: Iterable[Log] = ()) -> None:
        self.startups = list(startups)
        self.id, self.head = id, ""
        self.gap, self.imported, self.active = None, False, False
        self.size = 0  # There is nothing to unpack.
        self.kept = events or []

    @property
    def start(self) -> StartEvent:  # type: ignore[override]
        return cast(StartEvent, self.kept[0])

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


def packed(id: str, events: Iterable[Event], gap: str | None, key: "Ed25519PrivateKey | None") -> Log:
    """A new stream of these events, with a head of its own, and signed if there is a key."""
    return from_links(id, links(id, events, Tip(), Packer()), gap, key)


def from_links(id: str, chain: Iterable[Link], gap: str | None, key: "Ed25519PrivateKey | None") -> Log:
    """A log in memory that has these blocks."""
    stream, tip = io.BytesIO(), Tip()
    for link in chain:
        stream.write(link.stored())
        tip = link.tip
    data = stream.getvalue()
    return Log(
        stream,
        lambda offset: data[offset : offset + MIB],
        name=f"Run {id}",
        id=id,
        head=tip.head,
        length=tip.length,
        gap=gap,
        imported=True,
        active=False,
        signature=sign(key, id, tip.head.hex(), tip.events, gap) if key else None,
    )


def links(id: str, events: Iterable[Event], tip: Tip, packer: Packer) -> Iterator[Link]:
    """These events, packed into blocks that follow `tip`."""
    for entries in _batches(id, events):
        link = tip.extend(packer.pack(entries))
        yield link
        tip = link.tip


def _batches(id: str, events: Iterable[Event]) -> Iterator[list[Entry]]:
    entries: list[Entry] = []
    size = 0
    for event in events:
        if len(entries) == MAX_BLOCK_EVENTS or size >= MIB:
            yield entries
            entries, size = [], 0
        try:
            entries.append(prepare(event.kind, event.task, event.time, dict(event.data)))
        except ValueError as error:
            raise RedriveError(f"Event {event.seq} of run {id} cannot be written: {error}.") from error
        size += entries[-1].size
    yield entries
