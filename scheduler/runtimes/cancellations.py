"""What a call's body would be cancelled with, for a source that runs no body."""

import asyncio

import outcome

from redrive.scheduler.runtimes.asyncio import tasks as asyncio_tasks
from redrive.scheduler.runtimes.trio import tasks as trio_tasks


def cancellation_of(waiter: object) -> BaseException | None:
    if isinstance(waiter, trio_tasks.CallWaiter):
        return outcome.capture(waiter.raise_cancel).error if waiter.raise_cancel else None
    if not isinstance(waiter, asyncio_tasks.CallWaiter):
        return None
    task, owed_above = waiter._task, waiter._member.owed_above
    for find in asyncio_tasks.scoped_cancellations:
        if error := find(task):
            return error
    is_cancelled = task.cancelling() > (waiter._cancelling if owed_above is None else owed_above)
    return asyncio.CancelledError() if is_cancelled else None
