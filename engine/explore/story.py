"""A departure in words: what changed places, in which tasks, at which lines."""

import sys
import traceback

import attrs

from redrive.engine.explore.options import FAULTS, Option, Way
from redrive.engine.sites import NOWHERE
from redrive.scheduler.awaited import awaited_frames
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.core import Scheduler
from redrive.scheduler.deadlock import blocked_tasks
from redrive.scheduler.stacks import own_line


@attrs.frozen
class Swap:
    """One departure."""

    text: str
    tasks: tuple[str, str]


def swap(scheduler: Scheduler, taken: Option, passed: Option) -> Swap:
    text = _told(scheduler, taken)
    if passed.way is Way.GO_ON and passed.subject is None:
        text += "\nwhile the agent was still busy with what came before"
    elif taken.way not in FAULTS:
        text += f"\nbefore {_told(scheduler, passed)}"
    return Swap(text, (taken.task.path, passed.task.path))


def _told(scheduler: Scheduler, option: Option) -> str:
    path, subject = option.task.path, option.subject
    match option.way:
        case Way.GO_ON:
            what, line = "went on", subject
        case Way.TURN:
            line = _line_of_runnable(subject)
            what, line = ("ran", line) if line else ("began", option.task.started_at)
        case Way.TIMER | Way.TIMEOUT:
            what = "timed out" if option.way is Way.TIMEOUT else "came to the end of a sleep or timeout"
            line = next((each.stack[0] for each in blocked_tasks(scheduler) if each.path == path), None)
        case _:
            call, line = subject.call, subject.call.site
            what = {
                Way.ANSWER: f"got {'more of ' * bool(subject.had)}the answer to {call}",
                Way.CANCELLATION: f"saw {call} cancelled",
                Way.FAILURE: f"saw {call} fail before it was sent",
                Way.LOST_REPLY: f"lost the reply to {call}, which had taken effect",
            }[option.way]
    return f"{path} {what}" + (f" ({line})" if line and line is not NOWHERE else "")


def _line_of_runnable(runnable: object) -> str | None:
    if not isinstance(runnable, AgentThread):
        return own_line(reversed(awaited_frames(runnable.trio_task.coro)))  # type: ignore[attr-defined]
    frame = sys._current_frames().get(runnable.ident)
    return own_line(traceback.walk_stack(frame)) if frame else None
