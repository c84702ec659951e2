"""Decides which schedules to try, and shrinks a failing one to its fewest departures.

A seed gives the same schedules on any number of processes.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import attrs

from redrive.engine.explore.failures import UNHANDLED_FAULT, Failure
from redrive.engine.explore.job import Outcome, SchedulePlan, Survey
from redrive.engine.explore.strategies import Frontier, Node
from redrive.engine.sources.reorder.choices import Departure

# The turns that "mixed" takes. A new policy is not added here, or every seed would give other schedules.
_MIXED = ("exhaustive", "random", "exhaustive", "pct", "random")
# Schedules are planned in rounds, each from what the earlier ones showed.
_LARGEST_ROUND = 40
# When shrinking: the schedules for each of the two passes, and for one round.
_BUDGET, _ROUND = 300, 8
Departures = tuple[Departure, ...]


class Runner(Protocol):
    """Whatever runs schedules: a fork server here, or a cluster."""

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]: ...


@attrs.frozen
class Budget:
    """How far to search, and by which policy."""

    runs: int = 1000
    seed: int = 0
    policy: str = "mixed"
    bound: int = 3
    # Whether to stop at the first failure.
    first: bool = False


@attrs.define
class FoundFailure:
    """One distinct failure: how many schedules had been tried when it showed, and how many have failed so."""

    # Of the schedules that failed so, the one with the fewest departures.
    outcome: Outcome
    after: int
    times: int = 1


@attrs.define
class Tally:
    """The running totals of a search."""

    explored: int = 0
    distinct: set[bytes] = attrs.Factory(set)
    unanswered: collections.Counter[str] = attrs.Factory(collections.Counter)
    assumed: int = 0
    # What was assumed, and what the world might have done otherwise, with how many schedules met it.
    assumptions: collections.Counter[str] = attrs.Factory(collections.Counter)
    doubts: collections.Counter[str] = attrs.Factory(collections.Counter)
    found: dict[Failure, FoundFailure] = attrs.Factory(dict)
    notes: dict[str, None] = attrs.Factory(dict)
    # Whether the agent has gone on after some fault.
    survives: bool = False

    @property
    def has_news(self) -> bool:
        """Passing on an injected error is no news until it is known that the agent survives no fault."""
        return any(failure.kind != UNHANDLED_FAULT for failure in self.found)

    def add(self, outcome: Outcome) -> None:
        self.explored += 1
        self.survives |= outcome.has_fault and outcome.failure is None
        self.distinct.add(outcome.digest)
        self.notes |= dict.fromkeys(outcome.notes)
        self.assumed += bool(outcome.assumed)
        self.assumptions.update(outcome.assumed)
        self.doubts.update(outcome.doubts)
        if outcome.unanswered:
            self.unanswered[outcome.unanswered] += 1
        elif found := self.found.get(outcome.failure) if outcome.failure else None:
            found.times += 1
            found.outcome = min(found.outcome, outcome, key=plainness)
        elif outcome.failure:
            self.found[outcome.failure] = FoundFailure(outcome, self.explored)


def plainness(outcome: Outcome) -> tuple[bool, int]:
    """A sort key for failing schedules: first one that rests on no guess, and then a short one."""
    return bool(outcome.assumed), len(outcome.departures)


class Search:
    """Plans schedules in rounds, has them run, and keeps the tally.

    "mixed" takes turns among random, PCT and exhaustive, and finishes the exhaustive search if it fits.
    """

    def __init__(self, runner: Runner, budget: Budget, survey: Survey) -> None:
        self.tally = Tally()
        self._runner, self._budget, self._survey = runner, budget, survey
        self._frontier = Frontier()
        self._is_systematic = budget.policy in ("mixed", "exhaustive")

    def begin(self, recorded: Outcome, saved: tuple[Departure, ...]) -> None:
        """Takes the recorded order's outcome, after trying a finding's `saved` order if there is one."""
        if saved:
            root = Node(0, 0, 0, saved)
            self._take(root, *self._runner.run([self._plan(root)]))
        if not self._is_done():
            self._take(Node(0, 0, 0, ()), recorded)

    def go_on(self, progress: Callable[[Tally], bool]) -> None:
        """Runs rounds until the budget or the schedules run out, or `progress` returns False."""
        while progress(self.tally) and not self._is_done() and not self._is_exhausted():
            size = min(self.tally.explored + 1, _LARGEST_ROUND, self._left())
            nodes, plans = zip(*self._round(size), strict=True)
            for node, outcome in zip(nodes, self._runner.run(plans), strict=True):
                if not self._is_done():
                    self._take(node, outcome)

    def covered(self) -> float:
        """The departures within which every schedule was tried."""
        return self._frontier.covered() if self._is_systematic and not self.tally.unanswered else -1

    def _left(self) -> int:
        return self._budget.runs - self.tally.explored

    def _is_done(self) -> bool:
        return self._left() <= 0 or (self._budget.first and self.tally.has_news)

    def _is_exhausted(self) -> bool:
        covered = self._frontier.covered()
        if self._budget.policy == "exhaustive":
            return covered >= self._budget.bound or not self._frontier
        return self._is_systematic and covered == math.inf

    def _round(self, size: int) -> list[tuple[Node | None, SchedulePlan]]:
        budget, frontier = self._budget, self._frontier
        # A small agent is searched through first; a larger one too, once chance has had its turn.
        room = self._left() if self.tally.explored > budget.runs // 5 else 2 * _LARGEST_ROUND
        is_small = 0 < frontier.within(budget.bound) < min(self._left(), room)
        chosen: list[tuple[Node | None, SchedulePlan]] = []
        for number in range(self.tally.explored, self.tally.explored + size):
            policy = budget.policy
            if policy == "mixed":
                policy = "exhaustive" if is_small else _MIXED[(number - 1) % len(_MIXED)]
            is_wanted = budget.policy == "mixed" or frontier.covered() < budget.bound
            if policy == "exhaustive" and frontier and is_wanted:
                node = frontier.pop()
                chosen.append((node, self._plan(node)))
            elif policy != "exhaustive" or not (chosen or frontier):
                policy = "random" if policy == "exhaustive" else policy
                chosen.append(
                    (None, SchedulePlan(policy=policy, seed=f"{budget.seed} {number}", survey=self._survey))
                )
        return chosen

    def _plan(self, node: Node) -> SchedulePlan:
        dearest = self._frontier.dropped - 1 - node.cost
        return SchedulePlan(
            node.departures, survey=self._survey, branches=self._left() * (dearest > 0), dearest=dearest
        )

    def _take(self, node: Node | None, outcome: Outcome) -> None:
        self.tally.add(outcome)
        if node and self._is_systematic:
            self._frontier.add(node, outcome.branches, self._left())


class _Shrinker:
    """Keeps the simplest schedule that is known to give one failure, and proposes simpler ones."""

    def __init__(self, runner: Runner, survey: Survey, best: Outcome) -> None:
        self.best = best
        self._runner, self._survey = runner, survey
        self._tried: set[Departures] = {best.departures}

    def improve(self, candidates: Iterable[Departures], budget: int) -> int:
        """Tries candidates until one is better, and returns the budget that is left. 0 if none was."""
        new = (each for each in candidates if each not in self._tried)
        while budget > 0 and (some := list(itertools.islice(new, _ROUND))):
            budget -= len(some)
            self._tried.update(some)
            outcomes = self._runner.run([SchedulePlan(each, survey=self._survey) for each in some])
            same = [each for each in outcomes if each.failure == self.best.failure]
            best = min([self.best, *same], key=plainness)
            if best is not self.best:
                self.best = best
                return budget
        return 0

    def with_fewer(self) -> Iterator[Departures]:
        """Without each half, then without each quarter, and so on; later ones go first."""
        departures = self.best.departures
        size = len(departures)
        while size > 1:
            size = (size + 1) // 2
            for at in reversed(range(0, len(departures), size)):
                yield (*departures[:at], *departures[at + size :])

    def nearby(self) -> Iterator[Departures]:
        """Other departures, first those among the same tasks, after each shorter start of the best ones."""
        departures = self.best.departures
        tasks = {label.task for each in departures for label in each}

        def distance(departure: Departure) -> int:
            return sum(label.task not in tasks for label in departure)

        for start in (departures[:length] for length in range(min(len(departures) - 1, 3))):
            [outcome] = self._runner.run([SchedulePlan(start, survey=self._survey, branches=10 * _BUDGET)])
            near = sorted((each.departure for each in outcome.branches), key=distance)
            yield from ((*start, each) for each in near[: _BUDGET // 4])


def shrink(runner: Runner, survey: Survey, outcome: Outcome) -> Outcome:
    """Returns the schedule with the fewest departures that could be found to fail as `outcome` does."""
    shrinker = _Shrinker(runner, survey, outcome)
    before = None
    while shrinker.best is not before:
        before = shrinker.best
        for candidates in (shrinker.with_fewer, shrinker.nearby):
            budget = _BUDGET
            while budget > 0 and len(shrinker.best.departures) > 1:
                budget = shrinker.improve(candidates(), budget)
    return shrinker.best
