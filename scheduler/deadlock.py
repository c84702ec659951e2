"""Describes what each blocked task waits for, and where, for deadlock reports and the debugger."""

import itertools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

import attrs

from redrive.scheduler.core import Scheduler
from redrive.scheduler.origins import Origin, origin_of, users_lines
from redrive.scheduler.runtimes.loop import Frames, Loop
from redrive.scheduler.runtimes.threads.locks import NOTIFICATION
from redrive.scheduler.unwinding import EDGE

# What each of these functions waits for. To the scheduler, they all just wait on a condition variable.
_WAITS = {
    "join": "a thread to end",
    "Event.wait": "an event to be set",
    "Queue.get": "an item from a queue",
    "SimpleQueue.get": "an item from a queue",
    "Queue.put": "room in a queue",
    "Queue.join": "a queue's items to be done",
    "Semaphore.acquire": "a semaphore",
    "Barrier.wait": "a barrier",
    "Future.result": "a future",
    "as_completed": "a future",
}


@attrs.frozen
class Blocked:
    """A task that is waiting, described for the user."""

    path: str
    waits_for: str
    # Innermost first.
    stack: list[str]


def blocked_tasks(scheduler: Scheduler) -> Iterator[Blocked]:
    frames = sys._current_frames()
    for thread in list(scheduler.threads):
        if (waiter := thread.waiter) and thread.ident in frames:
            stack = list(itertools.takewhile(_is_the_agents, traceback.walk_stack(frames[thread.ident])))
            yield Blocked(waiter.task.path, _in_users_terms(waiter.reason, stack), users_lines(stack))
        if isinstance(thread.loop, Loop):
            for task, reason, awaits in thread.loop.waits():
                yield Blocked(task.path, reason, users_lines(reversed(awaits)))


def _is_the_agents(entry: tuple[FrameType, int]) -> bool:
    return entry[0].f_code.co_qualname != EDGE


def _in_users_terms(reason: object, stack: Frames) -> str:
    plumbing = itertools.takewhile(
        lambda code: origin_of(code.co_filename) is Origin.PLUMBING, (frame.f_code for frame, _ in stack)
    )
    known = [_WAITS[code.co_qualname] for code in plumbing if code.co_qualname in _WAITS]
    return known[-1] if known and reason == NOTIFICATION else str(reason)


def describe_waits(scheduler: Scheduler) -> list[str]:
    lines = []
    for blocked in sorted(blocked_tasks(scheduler), key=lambda each: each.path):
        lines.append(f"{blocked.path} waits for {blocked.waits_for}")
        lines.extend(f"  {line}" for line in blocked.stack)
    return lines
