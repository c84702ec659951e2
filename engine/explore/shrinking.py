"""Shrinks a failing schedule to its fewest departures, within a fixed number of schedules.

Leaving departures out works for a short list. In a long one each departure names a choice that only the
earlier ones bring about, so it is quicker to search anew, for a short list that fails in the same way.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence

from redrive.engine.explore.job import Outcome, SchedulePlan, Survey
from redrive.engine.explore.search import Runner, plainness
from redrive.engine.explore.strategies import Node
from redrive.engine.sources.reorder.choices import Departure

# The schedules for one failure, and for one round. A round is not sized by the jobs, or the result would be.
BUDGET, _ROUND = 300, 4
# The schedules that one pass may take before the other has its turn.
_TURN = BUDGET // 4
# A new search starts from the recorded order, and from up to this many of the known first departures.
_LONGEST_START = 2
Departures = tuple[Departure, ...]


def shrink(runner: Runner, survey: Survey, outcome: Outcome) -> Outcome:
    """Returns the schedule with the fewest departures that could be found to fail as `outcome` does."""
    shrinker = _Shrinker(runner, survey, outcome)
    left = None
    while shrinker.left != left:
        left = shrinker.left
        shrinker.leave_out()
        shrinker.search_anew()
    return shrinker.best


class _Shrinker:
    """Keeps the simplest schedule that is known to give one failure, and tries simpler ones."""

    def __init__(self, runner: Runner, survey: Survey, best: Outcome) -> None:
        self.best, self.left = best, BUDGET
        self._runner, self._survey = runner, survey
        self._tried: set[Departures] = {best.departures}
        # The new search: what it has yet to try, by odds, and all that it has ever queued.
        self._queue: list[tuple[int, int, Node]] = []
        self._queued: set[Departures] = set()
        # It gives up after a turn with no gain, unless the schedule is still too long to read.
        self._searched_for: Outcome | None = None

    def leave_out(self) -> None:
        until, best = self.left - _TURN, None
        while self.best is not best:
            best = self.best
            new = (each for each in _with_fewer(best.departures) if each not in self._tried)
            while self.best is best and (some := list(itertools.islice(new, self._room(until)))):
                self._run([SchedulePlan(each, survey=self._survey) for each in some])

    def search_anew(self) -> None:
        best, until = self.best, self.left - _TURN
        if best is self._searched_for and len(best.departures) <= _LONGEST_START + 1:
            return
        self._searched_for = best
        for length in range(min(len(best.departures) - 1, _LONGEST_START + 1)):
            self._enqueue(Node(departures=best.departures[:length]), 1)
        tasks = {label.task for each in best.departures for label in each}
        while self.best is best and (nodes := list(itertools.islice(self._shorter(), self._room(until)))):
            # Only a schedule that can take one more departure, and still be shorter, needs its branches.
            most = [BUDGET * (len(node.departures) + 1 < len(best.departures)) for node in nodes]
            plans = [
                SchedulePlan(node.departures, survey=self._survey, branches=count)
                for node, count in zip(nodes, most, strict=True)
            ]
            for node, outcome in zip(nodes, self._run(plans), strict=True):
                for branch in outcome.branches:
                    strangers = sum(label.task not in tasks for label in branch.departure)
                    self._enqueue(child := node.then(branch, 0), child.odds * 4**strangers)

    def _enqueue(self, node: Node, odds: int) -> None:
        if node.departures not in self._queued:
            self._queued.add(node.departures)
            heapq.heappush(self._queue, (odds, len(self._queued), node))

    def _shorter(self) -> Iterator[Node]:
        while self._queue:
            node = heapq.heappop(self._queue)[2]
            if len(node.departures) < len(self.best.departures):
                yield node

    def _room(self, until: int) -> int:
        """The size of the next round, in a pass that ends with `until` schedules left."""
        return min(_ROUND, self.left - max(until, 0)) if len(self.best.departures) > 1 else 0

    def _run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]:
        self.left -= len(plans)
        self._tried.update(plan.departures for plan in plans)
        outcomes = self._runner.run(plans)
        same = [each for each in outcomes if each.failure == self.best.failure]
        self.best = min([self.best, *same], key=plainness)
        return outcomes


def _with_fewer(departures: Departures) -> Iterator[Departures]:
    """Without each half, then without each quarter, and so on; later ones go first."""
    size = len(departures)
    while size > 1:
        size = (size + 1) // 2
        for at in reversed(range(0, len(departures), size)):
            yield (*departures[:at], *departures[at + size :])
