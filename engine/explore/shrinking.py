"""Finds the fewest departures that still give a failure."""

import itertools
from collections.abc import Iterable, Iterator

from redrive.engine.explore.forks import Forks
from redrive.engine.explore.job import Outcome, Plan, Survey
from redrive.engine.explore.options import Departure
from redrive.engine.explore.search import plainness

Departures = tuple[Departure, ...]
# Schedules for each of the two passes, and for one round.
_BUDGET, _ROUND = 300, 8


class _Shrinker:
    def __init__(self, forks: Forks, survey: Survey, best: Outcome) -> None:
        self.best = best
        self._forks, self._survey = forks, survey
        self._tried: set[Departures] = {best.departures}

    def improve(self, candidates: Iterable[Departures], budget: int) -> int:
        """Stops at the first that is better, and gives the budget that is left. 0 if none was."""
        new = (each for each in candidates if each not in self._tried)
        while budget > 0 and (some := list(itertools.islice(new, _ROUND))):
            budget -= len(some)
            self._tried.update(some)
            outcomes = self._forks.run([Plan(each, survey=self._survey) for each in some])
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
            [outcome] = self._forks.run([Plan(start, survey=self._survey, branches=10 * _BUDGET)])
            near = sorted((each.departure for each in outcome.branches), key=distance)
            yield from ((*start, each) for each in near[: _BUDGET // 4])


def shrink(forks: Forks, survey: Survey, outcome: Outcome) -> Outcome:
    shrinker = _Shrinker(forks, survey, outcome)
    before = None
    while shrinker.best is not before:
        before = shrinker.best
        for candidates in (shrinker.with_fewer, shrinker.nearby):
            budget = _BUDGET
            while budget > 0 and len(shrinker.best.departures) > 1:
                budget = shrinker.improve(candidates(), budget)
    return shrinker.best
