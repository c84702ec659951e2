"""An exploration's report: its findings, their departures in words, and two orders side by side."""

import collections
import itertools
import shlex
import sys
import textwrap
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from redrive.engine.events.wording import count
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

_MOST_LACKING = 3
# The rows that show two orders side by side, and how many of them come before the orders part.
_ROWS, _BEFORE = 8, 2


@attrs.frozen
class Finding:
    """One distinct failure, shrunk to its fewest departures and saved as a run."""

    # The id of the saved run, which `replay` reproduces.
    run: str
    error: str
    # How many schedules had been tried when it first showed.
    found_after: int
    kind: str
    details: list[str]
    # How many schedules failed so.
    schedules: int
    departures: list[str]
    # The passing order and the failing one, row by row, around where they part.
    orders: list[tuple[str, str]]
    # Answers that the recording does not vouch for.
    assumed: list[str]
    # Why its replay in a new process did not hold, if it did not.
    unconfirmed: str | None

    def _lines(self, store: str = "", *, can_run: bool = True) -> Iterator[str]:
        yield from self.error.splitlines()
        yield from (f"    {line}" for line in self.details)
        if not self.departures:
            yield "  It fails in the recorded order too, so this may be no race."
        else:
            yield f"  Found after {count(self.found_after, 'schedule')}. Unlike in the recording:"
        for departure in self.departures:
            yield from f"    - {textwrap.indent(departure, ' ' * 6).lstrip()}".splitlines()
        if self.orders:
            rows = [("recorded order", "failing order"), *self.orders]
            width = max(len(left) for left, _ in rows)
            yield from (f"    {left:<{width}}  │ {right}".rstrip() for left, right in rows)
        yield from (f"  Assumed: {text}" for text in self.assumed)
        if self.unconfirmed:
            yield "  NOT CONFIRMED in a new process:"
            yield from (f"    {line}" for line in self.unconfirmed.splitlines())
        option = f" --store {shlex.quote(store)}" if store else ""
        if can_run:
            yield f"  To see it again:   redrive replay {self.run}{option}"
            yield f"  To make it a test: redrive pin {self.run} tests{option}"
        else:
            yield f"  For its timeline: redrive show {self.run}{option}"


@attrs.frozen
class Exploration:
    """What `explore` returns. `verdict` is "failed", "exhausted" or "not_found", and `str()` the report."""

    run: str
    verdict: str
    explored: int
    distinct: int
    unanswered: int
    # What the unanswered schedules asked for, and how many did.
    lacking: dict[str, int]
    # How many schedules used an answer that the recording does not vouch for.
    assumed: int
    seed: int
    # Every schedule within this many departures was tried. None means every schedule there is.
    bound: int | None
    failures: list[Finding]
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self, store: str = "", *, can_run: bool = True) -> Iterator[str]:
        """`store` is for commands that would not find it. `can_run` is whether they can start the agent."""
        for finding in self.failures:
            yield from finding._lines(store, can_run=can_run)
            yield ""
        yield (
            f"{self._verdict()} Explored {count(self.explored, 'schedule')} of run {self.run}, "
            f"{self.distinct:,} distinct, with seed {self.seed}."
        )
        if self.unanswered:
            yield f"  {self.unanswered:,} unanswered, so neither passed nor failed. The recording lacks:"
            for what, times in list(self.lacking.items())[:_MOST_LACKING]:
                yield f"    {what}, in {times:,}"
            yield "    To answer calls yourself, give --fakes MODULE."
        if self.assumed:
            yield f"  {self.assumed:,} used an answer that the recording does not vouch for."
        yield from (f"  {note}" for note in self.notes)

    def _verdict(self) -> str:
        if self.failures:
            return f"{count(len(self.failures), 'failure')}."
        if self.verdict == "not_found":
            return (
                "No schedule could be completed." if self.unanswered == self.explored else "No failure found."
            )
        within = "" if self.bound is None else f" within {count(self.bound, 'departure')}"
        return f"Exhausted: no schedule{within} fails."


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
