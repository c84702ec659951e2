"""Decides which schedules to try.

A seed gives the same schedules on any number of processes.
"""

import collections
import contextlib
import math
from collections.abc import Callable, Generator, Sequence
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
_SEEKING_SURER = 10


class Runner(Protocol):
    """Whatever runs schedules: a fork server here, or a cluster."""

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]: ...

    def one_by_one(self, plans: Sequence[SchedulePlan]) -> Generator[Outcome, None, None]:
        """Like `run`, for a caller that may not want them all."""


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
        """Passing on an injected error is no news until it is known that the agent survives no fault.

        After a failure that rests on an assumption, a few more schedules may show one that does not.
        """
        return any(
            not found.outcome.assumed or self.explored >= found.after + _SEEKING_SURER
            for failure, found in self.found.items()
            if failure.kind != UNHANDLED_FAULT
        )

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
    While it does not fit, its likeliest schedules go ahead of its cheapest.
    """

    def __init__(self, runner: Runner, budget: Budget, survey: Survey) -> None:
        self.tally = Tally()
        self._runner, self._budget, self._survey = runner, budget, survey
        self._frontier = Frontier()
        self._is_systematic = budget.policy in ("mixed", "exhaustive")

    def begin(self, recorded: Outcome, saved: tuple[Departure, ...]) -> None:
        """Takes the recorded order's outcome, after trying a finding's `saved` order if there is one."""
        if saved:
            root = Node(departures=saved)
            self._take(root, *self._runner.run([self._plan(root)]))
        if not self._is_done():
            self._take(Node(), recorded)

    def go_on(self, progress: Callable[[Tally], bool]) -> None:
        """Runs rounds until the budget or the schedules run out, or `progress` returns False."""
        while progress(self.tally) and not self._is_done() and not self._is_exhausted():
            size = min(self.tally.explored + 1, _LARGEST_ROUND, self._left())
            nodes, plans = zip(*self._round(size), strict=True)
            with contextlib.closing(self._runner.one_by_one(plans)) as outcomes:
                for node, outcome in zip(nodes, outcomes, strict=True):
                    self._take(node, outcome)
                    if self._is_done():
                        break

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
        is_early = self.tally.explored <= budget.runs // 5
        room = 2 * _LARGEST_ROUND if is_early else self._left()
        is_small = 0 < frontier.within(budget.bound) < min(self._left(), room)
        chosen: list[tuple[Node | None, SchedulePlan]] = []
        for number in range(self.tally.explored, self.tally.explored + size):
            policy = budget.policy
            if policy == "mixed":
                policy = "exhaustive" if is_small else _MIXED[(number - 1) % len(_MIXED)]
            is_wanted = budget.policy == "mixed" or frontier.covered() < budget.bound
            if policy == "exhaustive" and frontier and is_wanted:
                # Later on the cheapest get every other turn, so that the report's bound still grows.
                likeliest = budget.policy == "mixed" and not is_small and (is_early or number % 2 == 0)
                node = frontier.pop(likeliest=likeliest)
                chosen.append((node, self._plan(node, looks_on=likeliest)))
            elif policy != "exhaustive" or not (chosen or frontier):
                policy = "random" if policy == "exhaustive" else policy
                chosen.append(
                    (None, SchedulePlan(policy=policy, seed=f"{budget.seed} {number}", survey=self._survey))
                )
        return chosen

    def _plan(self, node: Node, *, looks_on: bool = False) -> SchedulePlan:
        """With `looks_on` it reports its likeliest branches, even if they all cost too much to exhaust."""
        dearest = self._frontier.dropped - 1 - node.cost
        branches = self._left() * (dearest > 0 or looks_on)
        return SchedulePlan(node.departures, survey=self._survey, branches=branches, dearest=dearest)

    def _take(self, node: Node | None, outcome: Outcome) -> None:
        self.tally.add(outcome)
        if node and self._is_systematic:
            self._frontier.add(node, outcome.branches, self._left())
