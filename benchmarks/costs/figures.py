"""Samples, and the Markdown that shows them."""

import collections
import contextlib
import math
import statistics
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence

from bench import Failed


class Samples:
    """Each key has one sample a round. Rounds go through all the keys in turn, so noise meets them alike."""

    def __init__(self) -> None:
        self.taken: dict[Hashable, list[float]] = collections.defaultdict(list)
        self._failed: set[Hashable] = set()

    @contextlib.contextmanager
    def taking(self, key: Hashable) -> Iterator[list[float]]:
        try:
            yield self.taken[key]
        except Failed as error:
            self._failed.add(key)
            print(error, file=sys.stderr)

    def median(self, key: Hashable) -> float | None:
        return statistics.median(self.taken[key]) if self.taken[key] and key not in self._failed else None

    def cell(self, key: Hashable) -> str:
        """The median, then the least and the most."""
        if (median := self.median(key)) is None:
            return "fails" if key in self._failed else ""
        if len(self.taken[key]) == 1:
            return number(median)
        return f"{number(median)} ({number(min(self.taken[key]))} to {number(max(self.taken[key]))})"

    def ratio(self, key: Hashable, *others: Hashable) -> float | None:
        """To the least of the others."""
        own, known = self.median(key), [each for each in map(self.median, others) if each is not None]
        if own is None or not known:
            return None
        return own / min(known) if min(known) > 0 else math.nan


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.{1 if abs(value) >= 3 else 2}f}"


def times(ratio: float | None) -> str:
    if ratio is None or math.isnan(ratio):
        return "" if ratio is None else "the peer's is lost in noise"
    return f"{ratio:.2f}x"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
