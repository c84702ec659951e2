"""The "pct" policy: probabilistic concurrency testing (Burckhardt and others, ASPLOS 2010).

Tasks get random priorities, and the highest always goes. At a few random picks it drops to the lowest.
"""

import random
from collections.abc import Sequence

from redrive.scheduler.policies.policy import Runnable

_MOST_DROPS = 3


class PCT:
    """Runs the task of highest priority, and lowers that priority at up to three points in the run."""

    def __init__(self, rng: random.Random, picks: int) -> None:
        """`picks` is about how many a whole run has."""
        self._rng = rng
        self._priorities: dict[str, float] = {}
        self._drops = {rng.randint(1, max(picks, 1)) for _ in range(rng.randint(0, _MOST_DROPS))}
        self._picks = 0

    def pick(self, runnable: Sequence[Runnable]) -> int:
        paths, priorities = [each.task.path for each in runnable], self._priorities
        for path in paths:
            if path not in priorities:
                priorities[path] = self._rng.random()
        self._picks += 1
        if self._picks in self._drops:
            priorities[max(paths, key=priorities.__getitem__)] = -self._picks
        return paths.index(max(paths, key=priorities.__getitem__))
