"""The "random" policy: a random walk. Each seed has its own biases, since no one bias finds every bug."""

import random
from collections.abc import Sequence

from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.task import Task, kind_of


class AtRandom:
    """Picks at random, with biases that are themselves drawn from `rng`. It has no use for `picks`."""

    def __init__(self, rng: random.Random, picks: int = 0) -> None:
        self._rng = rng
        # A fair coin hardly ever lets one task get several steps ahead.
        self._stickiness = rng.choice([0, 0.5, 0.8])
        # Gives one reader the same chance as a hundred writers together.
        self._by_kind = rng.random() < 0.5
        self._last: Task | None = None

    def pick(self, runnable: Sequence[Runnable]) -> int:
        rng, tasks = self._rng, [each.task for each in runnable]
        if self._last in tasks and rng.random() < self._stickiness:
            return tasks.index(self._last)
        indexes = list(range(len(tasks)))
        if self._by_kind:
            kinds = [kind_of(task.path) for task in tasks]
            kind = rng.choice(list(dict.fromkeys(kinds)))
            indexes = [index for index in indexes if kinds[index] == kind]
        index = rng.choice(indexes)
        self._last = tasks[index]
        return index
