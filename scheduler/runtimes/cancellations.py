"""What a call's body would be cancelled with, for a source that runs no body."""

from redrive.scheduler.baton import Waiter
from redrive.scheduler.runtimes.loop import AsyncWaiter


def cancellation_of(waiter: Waiter | AsyncWaiter | None) -> BaseException | None:
    """What a call's body would be cancelled with, for a source that runs no body."""
    return None if waiter is None or isinstance(waiter, Waiter) else waiter.cancellation()
