"""The default policy: whoever has waited longest runs next."""

from collections.abc import Sequence

from redrive.scheduler.policies.policy import Runnable


class FirstCome:
    """Runs tasks in the order in which they became ready."""

    def pick(self, runnable: Sequence[Runnable]) -> int:
        return 0
