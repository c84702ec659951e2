"""A random schedule: a policy picks, and interruptions and faults come at rates that the seed draws."""

import random
from collections.abc import Mapping, Sequence

from redrive.engine.explore.options import FAULTS, Label, Moment, Option
from redrive.scheduler.policies.at_random import AtRandom
from redrive.scheduler.policies.pct import PCT


class Sampling:
    def __init__(self, policy: str, seed: str, counts: Mapping[Moment, int]) -> None:
        """`counts` says how often each moment comes in the recorded order."""
        rng = self._rng = random.Random(seed)
        picks = counts[Moment.IDLE] + counts[Moment.TURN] + counts[Moment.LOCK]
        self._policy = PCT(rng, picks) if policy == "pct" else AtRandom(rng)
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
