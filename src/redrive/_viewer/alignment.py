"""Aligns the events of two runs in rows, for the viewer's side-by-side comparison."""

import bisect
import collections
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import attrs

from redrive._compare import exact
from redrive._compare.comparison import Level, compare_logs
from redrive._compare.difference import text
from redrive._viewer.reading import MINOR
from redrive._viewer.swaps import actor_names, swapped_events
from redrive.store.events import ResultEvent
from redrive.store.log import Log

# Each run's event, if it has one; "same", "changed", "moved" or "only"; and a moved event's twin.
Row = tuple[int | None, int | None, str, int | None]


class _Item(NamedTuple):
    """An event to align, with a hash of what is compared."""

    seq: int
    content: int
    is_minor: bool


def comparison(a: Log, b: Log, level: Level) -> dict[str, Any]:
    """The verdict of `redrive diff`, the rows, which has the first difference, and what a finding swapped."""
    found = compare_logs(a, b, level)
    marked = (found.difference.a.seq, found.difference.b.seq) if found.difference else (None, None)
    sides = _items(a), _items(b)
    swaps = swapped_events(a, b, *({key: each.seq for key, each in side.items()} for side in sides))
    # A minor event is left out, unless the runs part at it or it changed places.
    notable = [
        {marked[side], *(twins[side] for swap in swaps for move in swap for twins in move)} for side in (0, 1)
    ]
    wanted = {key for side, seqs in zip(sides, notable, strict=True) for key in side if side[key].seq in seqs}
    ours, theirs = (
        {key: each for key, each in side.items() if not each.is_minor or key in wanted} for side in sides
    )
    rows = list(_rows(ours, theirs))
    hits = (
        at for at, row in enumerate(rows) if any(row[side] == marked[side] is not None for side in (0, 1))
    )
    names = actor_names(a, b, [{row[0] for row in rows}, {row[1] for row in rows}]) if swaps else [{}, {}]
    return attrs.asdict(found) | {"rows": rows, "first": next(hits, -1), "swaps": swaps, "names": names}


def _items(log: Log) -> dict[Hashable, _Item]:
    """A log's events, keyed by what each is: its task, its kind, its call, and how many such came before."""
    items: dict[Hashable, _Item] = {}
    counts = collections.Counter[Hashable]()
    for event, gist, words in exact.seen_in(log, ()):
        what = event.kind, event.task, *gist["of"], gist.get("type"), gist.get("name"), gist.get("source")
        counts[what] += 1
        # A streamed answer is not in its result, but its words have it.
        content = hash(text([gist, words if isinstance(event, ResultEvent) else ""]))
        items[what, counts[what]] = _Item(event.seq, content, event.kind in MINOR)
    return items


def _rows(a: dict[Hashable, _Item], b: dict[Hashable, _Item]) -> Iterator[Row]:
    paired = _in_step([key for key in a if key in b], b)
    theirs = iter(b.items())

    def up_to(wanted: Hashable) -> Iterator[Row]:
        for key, item in theirs:
            if key == wanted:
                return
            yield None, item.seq, *_unpaired(key, a)

    for key, item in a.items():
        if key in paired:
            yield from up_to(key)
            yield item.seq, b[key].seq, "same" if item.content == b[key].content else "changed", None
        else:
            yield item.seq, None, *_unpaired(key, b)
    yield from up_to(None)


def _unpaired(key: Hashable, other: dict[Hashable, _Item]) -> tuple[str, int | None]:
    return ("moved", other[key].seq) if key in other else ("only", None)


def _in_step(keys: list[Hashable], other: dict[Hashable, _Item]) -> set[Hashable]:
    """The longest subsequence of `keys` that `other` has in order. Unlike difflib, it is not quadratic."""
    # For each length, the chain of that length that ends earliest: its last key, and the chain before it.
    chains: list[tuple[Hashable, Any]] = []
    for key in keys:
        length = bisect.bisect(chains, other[key].seq, key=lambda chain: other[chain[0]].seq)
        chains[length : length + 1] = [(key, chains[length - 1] if length else None)]
    found, chain = set(), chains[-1] if chains else None
    while chain:
        key, chain = chain
        found.add(key)
    return found
