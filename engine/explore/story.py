"""A failing schedule in words: its departures, and its order beside the passing one."""

import collections
import itertools
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from redrive.engine.run.sites import NOWHERE
from redrive.engine.sources.reorder.choices import FAULTS, Option, Way
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.core import Scheduler
from redrive.scheduler.deadlock import blocked_tasks
from redrive.scheduler.origins import own_line
from redrive.scheduler.runtimes.loop import awaited_frames
from redrive.store.events import (
    CallEvent,
    EnterMark,
    Event,
    ExitEvent,
    ResultEvent,
    SwitchChoice,
    TimedEvent,
    TimerEvent,
)

# The rows that show two orders side by side, and how many of them come before the orders part.
_ROWS, _BEFORE = 8, 2


@attrs.frozen
class Swap:
    """One departure in words: what changed places, at which lines, and in which two tasks."""

    text: str
    tasks: tuple[str, str]


def swap(scheduler: Scheduler, taken: Option, passed: Option) -> Swap:
    text = _describe(scheduler, taken)
    if passed.way is Way.GO_ON and passed.subject is None:
        text += "\nwhile the agent was still busy with what came before"
    elif taken.way not in FAULTS:
        text += f"\nbefore {_describe(scheduler, passed)}"
    return Swap(text, (taken.task.path, passed.task.path))


def _describe(scheduler: Scheduler, option: Option) -> str:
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


class _Row(NamedTuple):
    """One event, as the side-by-side table shows it."""

    task: str
    what: str


def side_by_side(
    passing: Sequence[Event], failing: Sequence[Event], swaps: Sequence[Swap]
) -> list[tuple[str, str]]:
    """The two orders in a few rows, from just before they part. If long, only the swapped tasks' rows."""
    swapped = {task for each in swaps for task in each.tasks}
    both = [list(_rows(passing, swapped)), list(_rows(failing, swapped))]
    if any(len(rows) - _parting(*both) > _ROWS for rows in both):
        involved = tuple(f"{task}/" for task in swapped - {"main"})
        fewer = [[row for row in rows if f"{row.task}/".startswith(involved)] for rows in both]
        both = fewer if fewer[0] != fewer[1] else both
    if both[0] == both[1]:
        return []
    first = max(_parting(*both) - _BEFORE, 0)
    both = [rows[first : first + _ROWS + 1] for rows in both]
    names = _short_names({row.task for rows in both for row in rows}, [*passing, *failing])
    columns = [[f"{names[task]} {what}" for task, what in rows] for rows in both]
    shown = [[*rows[: _ROWS - 1], "…"] if len(rows) > _ROWS else rows for rows in columns]
    return list(itertools.zip_longest(shown[0], shown[1], fillvalue=""))


def _parting(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _rows(events: Iterable[Event], swapped: set[str]) -> Iterator[_Row]:
    """The events worth a row. Frameworks start many tasks of their own, whose ends say nothing."""
    names: dict[int, str] = {}
    active = set(swapped)
    for event in events:
        what = None
        match event:
            case Event(inner=True) | TimedEvent(at_once=True):
                pass
            case CallEvent():
                names[event.seq] = event.name
                what = f"→ {event.name}"
            case ResultEvent():
                what = f"← {names[event.call]}" + ("" if event.status == "ok" else f" ({event.status})")
            case TimerEvent():
                what = "timer"
            case ExitEvent() if event.task in active:
                what = "ends" + ("" if event.error is None else f" with {event.error}")
            case SwitchChoice():
                what = f"waits at {event.line.partition(',')[0]}"
        if what:
            active.add(event.task)
            yield _Row(event.task, what)


def _short_names(tasks: set[str], events: Iterable[Event]) -> dict[str, str]:
    """The step that a task works for, if no other does; or else the parts of its path that tell it apart."""
    steps: dict[str, list[str]] = collections.defaultdict(list)
    entered = {(each.task, each.name): None for each in events if isinstance(each, EnterMark)}
    for (owner, step), task in itertools.product(entered, tasks):
        if f"{task}/".startswith(f"{owner}/"):
            steps[step].append(task)
    own = {working[0]: step for step, working in reversed(steps.items()) if len(working) == 1}
    return {task: own.get(task) or _telling_parts(task, tasks) for task in tasks}


def _telling_parts(task: str, tasks: set[str]) -> str:
    parts = task.split("/")
    others = (other.split("/") for other in tasks)
    forks = {_parting(parts, other) for other in others} - {len(parts)}
    return "/".join(parts[at] for at in sorted(forks)) or parts[-1]
