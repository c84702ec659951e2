"""What each task waits for, and where."""

import sys
import traceback
from collections.abc import Iterator

import attrs

from redrive.scheduler.core import Scheduler
from redrive.scheduler.stacks import users_lines


@attrs.frozen
class Blocked:
    path: str
    waits_for: str
    # Innermost first.
    stack: list[str]


def blocked_tasks(scheduler: Scheduler) -> Iterator[Blocked]:
    frames = sys._current_frames()
    for thread in list(scheduler.threads):
        if (waiter := thread.waiter) and thread.ident in frames:
            stack = users_lines(traceback.walk_stack(frames[thread.ident]))
            yield Blocked(waiter.task.path, str(waiter.reason), stack)
        if thread.loop:
            for task, reason, awaits in thread.loop.waits():
                yield Blocked(task.path, reason, users_lines(reversed(awaits)))


def describe_waits(scheduler: Scheduler) -> list[str]:
    lines = []
    for blocked in sorted(blocked_tasks(scheduler), key=lambda each: each.path):
        lines.append(f"{blocked.path} waits for {blocked.waits_for}")
        lines.extend(f"  {line}" for line in blocked.stack)
    return lines
