"""Amending, the one change that is ever made to committed events: taking a credential out of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs

from redrive.store.events import AmendedMark, Event, MarkType
from redrive.store.format.blocks import Packer, unpack
from redrive.store.format.chain import MIB, START, Damaged, Link, Tip
from redrive.store.log import Log, reading
from redrive.store.memory import from_links, links

# Bytes of blocks that are held in the hope that a later one is fresh, and they need not be unpacked.
_MOST_HELD = 16 * MIB

Chain = Callable[[], Iterator[Link]]
# Is given the events from the start of a block on.
Rewrite = Callable[[Iterator[Event]], Iterable[Event]]


@attrs.frozen
class Amendment:
    """A change to some of a log's events: `change` is applied to those numbered in `seqs`."""

    seqs: Sequence[int]
    change: Callable[[Event], Event]
    # What is to be said of the gap, if that changes too.
    gap: str | None = None
    # An index that has one of these must go.
    traces: Sequence[bytes] = ()
    # Where the log has each secret, for whoever must finish the work. They mean nothing to the store.
    places: Sequence[str] = ()
    # Those that it brings into the log without a fingerprint.
    placeholders: Sequence[str] = ()

    def changed(self, events: Iterable[Event]) -> Iterator[Event]:
        seqs = set(self.seqs)
        return (self.change(event) if event.seq in seqs else event for event in events)

    def mark(self, original: str | None = None) -> dict[str, Any]:
        """The fields of the `amended` mark that records it."""
        fields = {"type": MarkType.AMENDED, "events": list(self.seqs)}
        fields |= {"placeholders": list(self.placeholders)} if self.placeholders else {}
        return fields | ({"gap": True} if self.gap else {}) | ({"original": original} if original else {})

    def at_rest(self, tip: Tip, *, names_head: bool) -> tuple[int, Rewrite]:
        """For a log that nothing is being added to: its first event to be packed anew, and how.

        The mark goes last, or just before the `end`, which is then the only event to get another number.
        """
        data = self.mark(tip.head.hex() if names_head else None)

        def rewrite(events: Iterator[Event]) -> Iterator[Event]:
            for event in self.changed(events):
                if event.seq < tip.events - 1:
                    yield event
                else:
                    mark = Event(event.seq, "mark", "main", event.time, data)
                    yield from (mark, event) if event.kind == "end" else (event, mark)

        return min([*self.seqs, tip.events - 1]), rewrite


def events_from(chain: Iterator[Link], first: int) -> Iterator[Event]:
    """The events from number `first` on. It unpacks only from the last fresh block before that."""
    held, size = list[Link](), 0
    for link in chain:
        if link.block.fresh:
            held, size = [], 0
        held.append(link)
        size += len(link.block.payload)
        if link.tip.events > first or size > _MOST_HELD:
            blocks = (each.block for each in itertools.chain(held, chain))
            events = unpack(blocks, held[0].tip.events - held[0].block.events)
            yield from (event for event in events if event.seq >= first)
            return


def amended_links(
    id: str, chain: Chain, tip: Tip, first: int, rewrite: Rewrite, packer: Packer
) -> Iterator[Link]:
    """The blocks after `tip`, rewritten. Those before event `first` stay as they are, with their hashes."""
    for link in itertools.takewhile(lambda link: link.tip.events <= first, chain()):
        yield link
        tip = link.tip
    yield from links(id, rewrite(events_from(chain(), tip.events)), tip, packer)


def amended_copy(log: Log, amendment: Amendment) -> Log:
    """An amended copy in memory. It names the original's head, and lacks its signature."""
    tip = Tip(bytes.fromhex(log.head), log.length, len(log))
    with reading(f"Run {log.id}"):
        new = amended_links(log.id, log.chain, START, *amendment.at_rest(tip, names_head=True), Packer())
        copy = from_links(log.id, new, amendment.gap or log.gap, None)
    copy.imported, copy.active = log.imported, log.active
    return copy


def amendments(log: Log) -> list[dict[str, Any]]:
    """For each `amended` mark: its `seq`, the `events` that changed, and the `original` head or None."""
    found = []
    with reading(f"Run {log.id}"):
        for event in (each for each in log.events() if isinstance(each, AmendedMark)):
            # The log has not been validated.
            seqs, original = getattr(event, "events", None), event.original
            are_numbers = isinstance(seqs, list) and all(type(seq) is int for seq in seqs)
            if not (are_numbers and isinstance(original, str | None)):
                raise Damaged("its note of an amendment is malformed", event.seq)
            found.append({"seq": event.seq, "events": seqs, "original": original})
    return found


def earlier_heads(log: Log) -> list[str]:
    """The heads of the logs that this one is an amended copy of."""
    return [each["original"] for each in amendments(log) if each["original"]]


def events_named(seqs: Sequence[int]) -> str:
    """The events of an amendment, in words."""
    if not seqs:
        return "the note of the gap"
    shown = ", ".join(map(str, seqs[:8])) + (f" and {len(seqs) - 8:,} more" if len(seqs) > 8 else "")
    return f"event{'s' * (len(seqs) > 1)} {shown}"
