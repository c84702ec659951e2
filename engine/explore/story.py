"""A finding in words: what changed places, and the failing order beside the passing one."""

import itertools
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence

import attrs

from redrive.engine.explore.options import FAULTS, Option, Way
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.core import Scheduler
from redrive.scheduler.deadlock import blocked_tasks
from redrive.scheduler.runtimes.loop import awaited_frames
from redrive.scheduler.stacks import own_line
from redrive.store.events import Event

_ROWS, _BEFORE = 8, 2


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
            what, line = "ran", _line_of_runnable(subject)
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
    return f"{path} {what}" + (f" ({line})" if line else "")


def _line_of_runnable(runnable: object) -> str | None:
    if not isinstance(runnable, AgentThread):
        return own_line(reversed(awaited_frames(runnable.trio_task.coro)))  # type: ignore[attr-defined]
    frame = sys._current_frames().get(runnable.ident)
    return own_line(traceback.walk_stack(frame)) if frame else None


def side_by_side(
    passing: Iterable[Event], failing: Iterable[Event], swaps: Sequence[Swap]
) -> list[tuple[str, str]]:
    """A few rows from just before the two orders part, for the tasks that changed places."""
    both = [list(_rows(passing)), list(_rows(failing))]
    parts = _parting(*both)
    involved = tuple({f"{task}/" for each in swaps for task in each.tasks})
    if any(len(rows) - parts > _ROWS for rows in both):
        fewer = [[row for row in rows if f"{row[0]}/".startswith(involved)] for rows in both]
        both = fewer if fewer[0] != fewer[1] else both
    if both[0] == both[1]:
        return []
    first = max(_parting(*both) - _BEFORE, 0)
    columns = [[f"{task.removeprefix('main/')} {what}" for task, what in rows[first:]] for rows in both]
    shown = [[*rows[: _ROWS - 1], "…"] if len(rows) > _ROWS else rows for rows in columns]
    return list(itertools.zip_longest(shown[0], shown[1], fillvalue=""))


def _parting(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _rows(events: Iterable[Event]) -> Iterator[tuple[str, str]]:
    names: dict[int, str] = {}
    for event in events:
        data = event.data
        if "inner" in data or "at_once" in data:
            continue
        if event.kind == "call":
            names[event.seq] = data["name"]
            yield event.task, f"→ {data['name']}"
        elif event.kind == "result":
            status = "" if data["status"] == "ok" else f" ({data['status']})"
            yield event.task, f"← {names[data['call']]}{status}"
        elif event.kind == "timer":
            yield event.task, "timer"
        elif event.kind == "exit":
            yield event.task, "ends" + (f" with {data['error']}" if "error" in data else "")
        elif "switch" in data:
            yield event.task, f"waits at {data['line'].partition(',')[0]}"
