"""Every schedule, those with the fewest departures first."""

import collections
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from redrive.engine.explore.options import Departure, Moment, Option
from redrive.scheduler.task import kind_of


class Branch(NamedTuple):
    """One more departure that a schedule could make."""

    cost: int
    # How many like it come earlier. Of a hundred writers, the first says most.
    repeats: int
    moment: Moment
    departure: Departure


def branches(choices: Iterable[tuple[Moment, list[Option]]], dearest: float, most: int) -> list[Branch]:
    """The best `most` of those that cost no more than `dearest`, and one more if there is one."""
    return heapq.nsmallest(most + 1, _branches(choices, dearest), key=lambda branch: branch[:3])


def _branches(choices: Iterable[tuple[Moment, list[Option]]], dearest: float) -> Iterator[Branch]:
    seen: collections.Counter[tuple[str, ...]] = collections.Counter()
    for moment, (default, *others) in choices:
        for option in others if moment.cost <= dearest else ():
            taken, passed = option.label, default.label
            kind = kind_of(taken.task), taken.what, kind_of(passed.task), passed.what
            yield Branch(moment.cost, seen[kind], moment, Departure(taken, passed))
            seen[kind] += 1


class Node(NamedTuple):
    cost: int
    repeats: int
    number: int
    departures: tuple[Departure, ...]


class Frontier:
    """The schedules still to try. It keeps no more than there are runs left for."""

    def __init__(self) -> None:
        self._heap: list[Node] = []
        self._numbers = itertools.count(1)
        # The cost of the cheapest schedule that was left out.
        self.dropped = math.inf

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, parent: Node, found: list[Branch], room: int) -> None:
        for cost, repeats, _, departure in found:
            departures = *parent.departures, departure
            node = Node(parent.cost + cost, parent.repeats + repeats, next(self._numbers), departures)
            heapq.heappush(self._heap, node)
        if len(self._heap) > room:
            self._heap.sort()
            self.dropped = min(self.dropped, self._heap[room].cost)
            del self._heap[room:]

    def pop(self) -> Node:
        return heapq.heappop(self._heap)

    def within(self, bound: int) -> float:
        """How many are known that cost no more than `bound`."""
        return math.inf if self.dropped <= bound else sum(node.cost <= bound for node in self._heap)

    def covered(self) -> float:
        """The cost up to which every schedule has been handed out."""
        return min(self._heap[0].cost if self._heap else math.inf, self.dropped) - 1
