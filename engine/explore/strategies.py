"""The two ways to choose schedules: cheapest or likeliest first (`Frontier`), or at random (`Sampling`)."""

import collections
import contextlib
import functools
import heapq
import itertools
import math
import operator
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from redrive.engine.explore import conflicts
from redrive.engine.sources.reorder.choices import FAULTS, Chooser, Departure, Label, Moment, Option
from redrive.scheduler import policies
from redrive.scheduler.task import kind_of

# How many of a schedule's likeliest branches are reported, whatever they cost.
_LIKELIEST = 40
# The odds against a departure between tasks that are not known to conflict. The clearest conflict has 1.
_NO_CONFLICT = 4
# Most races need one departure, so each further one lengthens the odds by this much more than its own.
_DEEPER = 2


class Branch(NamedTuple):
    """One more departure that a schedule could make."""

    cost: int
    # A guess at the odds against its showing something new. They are short if its tasks conflict, and grow
    # with each one like it that comes earlier: of a hundred writers, the first says most.
    odds: int
    moment: Moment
    departure: Departure


def branches(chooser: Chooser, dearest: float, most: int) -> list[Branch]:
    """The cheapest `most` that cost no more than `dearest`, one more if there is one, and the likeliest."""
    found = list(_branches(chooser, dearest, most))
    affordable = (branch for branch in found if branch.cost <= dearest)
    cheapest = heapq.nsmallest(most + 1, affordable, key=operator.itemgetter(0, 1, 2))
    likeliest = heapq.nsmallest(_LIKELIEST, found, key=operator.attrgetter("odds"))
    return list(dict.fromkeys([*cheapest, *likeliest]))


def _branches(chooser: Chooser, dearest: float, most: int) -> Iterator[Branch]:
    rivals = conflicts.rivals(chooser.taken) if chooser.open else {}
    # A race is between few tasks, so a further departure between the same two counts as a conflict.
    swapped = {label.task for each in chooser.departures[-1:] for label in each}
    task_kind = functools.cache(kind_of)
    kind = functools.cache(lambda option: f"{task_kind(option.label.task)} {option.label.what}")
    seen: collections.Counter[tuple[str, str, int]] = collections.Counter()
    # By cost: how many have been listed that cost no more.
    listed = dict.fromkeys((moment.cost for moment in Moment), 0)
    for moment, (default, *others) in chooser.open:
        cost, conflicting = moment.cost, _conflicting(others, rivals.get(default))
        if default.label.task in swapped:
            conflicting |= {each: 1 for each in others if each.label.task in swapped}
        if cost > dearest or listed[cost] > most:
            # These cannot all be tried, and listing them would take the square of the number of tasks.
            others.reverse()
            first_of_kind = dict(zip(map(kind, others), others, strict=True))
            others = list(dict.fromkeys([*conflicting, *first_of_kind.values()]))
        for option in others:
            odds = conflicting.get(option, _NO_CONFLICT)
            seen[like := (kind(option), kind(default), odds)] += 1
            yield Branch(cost, odds * seen[like] ** 2, moment, Departure(option.label, default.label))
        for each in listed:
            listed[each] += len(others) * (cost <= each)


def _conflicting(options: list[Option], rivals: conflicts.Rivals | None) -> dict[Option, int]:
    """The odds for those options that let a rival go ahead. They are 1 if no third task uses the name."""
    found: dict[Option, int] = {}
    for start, users in (rivals or {}).items():
        if (odds := (users - 1).bit_length()) < _NO_CONFLICT:
            for option in options:
                if f"{option.label.task}/".startswith(start):
                    found[option] = min(odds, found.get(option, odds))
    return found


class Node(NamedTuple):
    """A schedule that the exhaustive search has yet to try. The cheapest sorts first."""

    cost: int = 0
    odds: int = 1
    number: int = 0
    departures: tuple[Departure, ...] = ()

    def then(self, branch: Branch, number: int) -> "Node":
        odds = self.odds * branch.odds * (_DEEPER if self.departures else 1)
        return Node(self.cost + branch.cost, odds, number, (*self.departures, branch.departure))


class Frontier:
    """The schedules still to try, by cost and by odds. It keeps no more than there are runs left for."""

    def __init__(self) -> None:
        # Both are sorted, and a node may be in either or both.
        self._cheapest: list[Node] = []
        self._likeliest: list[Node] = []
        self._numbers = itertools.count(1)
        # The cost of the cheapest schedule that was left out.
        self.dropped = math.inf

    def __len__(self) -> int:
        return len(self._cheapest)

    def add(self, parent: Node, found: list[Branch], room: int) -> None:
        nodes = [parent.then(branch, next(self._numbers)) for branch in found]
        self._likeliest = sorted([*self._likeliest, *nodes], key=operator.itemgetter(1, 2))[:room]
        self._cheapest = sorted([*self._cheapest, *nodes])
        if len(self._cheapest) > room:
            self.dropped = min(self.dropped, self._cheapest[room].cost)
            del self._cheapest[room:]

    def pop(self, *, likeliest: bool = False) -> Node:
        node = ((likeliest and self._likeliest) or self._cheapest)[0]
        for nodes in (self._cheapest, self._likeliest):
            with contextlib.suppress(ValueError):
                nodes.remove(node)
        return node

    def within(self, bound: int) -> float:
        """How many are known that cost no more than `bound`."""
        return math.inf if self.dropped <= bound else sum(node.cost <= bound for node in self._cheapest)

    def covered(self) -> float:
        """The cost up to which every schedule has been handed out."""
        return min(self._cheapest[0].cost if self._cheapest else math.inf, self.dropped) - 1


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
