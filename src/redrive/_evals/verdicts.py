"""From a golden run's trials to its verdict."""

import math
from collections.abc import Sequence

import attrs

from redrive._evals.trial import Trial

_Z, _SIGNIFICANT = 1.96, 0.05


@attrs.frozen
class Rate:
    """Errors say nothing about the agent, and are left out."""

    passes: int
    trials: int
    # Wilson's 95% interval.
    interval: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.passes} of {self.trials} ({self.interval[0]:.0%} to {self.interval[1]:.0%})"


def rate_of(trials: Sequence[Trial]) -> Rate:
    count = sum(each.verdict != "error" for each in trials)
    passes = sum(each.verdict == "same" for each in trials)
    if not count:
        return Rate(0, 0, (0, 1))
    middle = (passes + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(passes * (count - passes) / count + _Z**2 / 4) / (count + _Z**2)
    return Rate(passes, count, (round(max(middle - half, 0), 3), round(min(middle + half, 1), 3)))


def is_worse(now: Rate, baseline: Rate) -> bool:
    """Fisher's exact test, one-sided: would so few of all the passes fall to `now` by chance?"""
    passes, trials = now.passes + baseline.passes, now.trials + baseline.trials
    ways = sum(
        math.comb(passes, few) * math.comb(trials - passes, now.trials - few) for few in range(now.passes + 1)
    )
    return ways / math.comb(trials, now.trials) < _SIGNIFICANT


def verdict_of(trials: Sequence[Trial], baseline: Sequence[Trial]) -> str:
    now, before = rate_of(trials), rate_of(baseline)
    if not now.trials:
        return "error"
    if now.passes == now.trials:
        return "same"
    is_noisy = now.passes > 0 or before.passes < before.trials
    if is_noisy and not (before.trials and is_worse(now, before)):
        return "flaky"
    return "differs" if any(each.verdict == "differs" for each in trials) else "unanswered"
