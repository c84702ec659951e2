"""The two ways to choose schedules: all of them, cheapest first (`Frontier`), or at random (`Sampling`)."""

import collections
import heapq
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from redrive.engine.sources.reorder.choices import FAULTS, Departure, Label, Moment, Option
from redrive.scheduler import policies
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
    """A schedule that the exhaustive search has yet to try. The cheapest sorts first."""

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


class Sampling:
    """Makes a random schedule: a policy picks, and interruptions and faults come at rates from the seed."""

    def __init__(self, policy: str, seed: str, counts: Mapping[Moment, int]) -> None:
        """`counts` says how often each moment comes in the recorded order."""
        rng = self._rng = random.Random(seed)
        picks = counts[Moment.IDLE] + counts[Moment.TURN] + counts[Moment.LOCK]
        self._policy = policies.build(policy, rng, picks)
        few = {moment: 2 / (count + 2) for moment, count in counts.items()}
        self._rates = {
            Moment.BYTECODE: rng.choice([few[Moment.BYTECODE], few[Moment.BYTECODE], 0.2]),
            Moment.LIBRARY_LOCK: rng.choice([0, 0, few[Moment.LIBRARY_LOCK], 0.2]),
        }
        self._busy_rate = rng.choice([0, 0, few[Moment.BUSY], 0.1, 0.5])
        self._fault_rate = rng.choice([0, few[Moment.IDLE], few[Moment.IDLE] / 2])

    def may_interrupt(self, busy: Label) -> bool:
        return self._rng.random() < self._busy_rate

    def choose(self, moment: Moment, options: Sequence[Option]) -> int:
        rng = self._rng
        # Faults come last, and the option to go on first.
        first, end = 0, len(options)
        while options[end - 1].way in FAULTS:
            end -= 1
        if end < len(options) and rng.random() < self._fault_rate:
            return rng.randrange(end, len(options))
        if moment in self._rates and rng.random() >= self._rates[moment]:
            return 0
        if moment >= Moment.LOCK:
            first = 1
        return first + (self._policy.pick(options[first:end]) if end - first > 1 else 0)
