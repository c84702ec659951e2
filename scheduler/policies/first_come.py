"""The default: whoever has waited longest runs next."""

from collections.abc import Sequence

from redrive.scheduler.policies.policy import Runnable


class FirstCome:
    def pick(self, runnable: Sequence[Runnable]) -> int:
        return 0
