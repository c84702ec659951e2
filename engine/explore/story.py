"""A failing schedule in words: its departures, and its order beside the passing one."""

import itertools
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from redrive.engine.events.call_keys import is_bookkeeping
from redrive.engine.events.wording import call_named
from redrive.engine.explore.names import Actor, Actors, name_actors, name_call
from redrive.engine.run.active_run import run_of
from redrive.engine.run.sites import NOWHERE
from redrive.engine.sources.reorder.choices import FAULTS, Option, Way
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.core import Scheduler
from redrive.scheduler.deadlock import blocked_tasks
from redrive.scheduler.origins import own_line
from redrive.scheduler.runtimes.loop import awaited_frames
from redrive.store.events import (
    CallEvent,
    Event,
    ExitEvent,
    ResultEvent,
    SwitchChoice,
    TimedEvent,
    TimerEvent,
)

# The rows that show two orders side by side, and how many of them come before the orders part.
_ROWS, _BEFORE = 8, 2
_ENCLOSING = re.compile(r"[\w.]+\.<locals>\.")


@attrs.frozen
class _Move:
    """What one task did in a departure, or was about to do."""

    task: str
    # "{}" stands for the call.
    what: str
    line: str | None
    # The number of the call's event.
    call: int | None = None
    is_beginning: bool = False


@attrs.frozen
class Swap:
    """One departure: what went first, and what it overtook. `tell` words it, once the log can name them."""

    # The number of the next event in the log.
    at: int
    taken: _Move
    passed: _Move
    # "{}" stands for the move that was passed over.
    contrast: str


def swap(scheduler: Scheduler, taken: Option, passed: Option) -> Swap:
    if passed.way is Way.GO_ON and passed.subject is None:
        contrast = "\nwhile the agent was still busy with what came before"
    else:
        contrast = "" if taken.way in FAULTS else "\nbefore {}"
    run = run_of(taken.task)
    assert run
    return Swap(run.journal.last_seq + 1, _move(scheduler, taken), _move(scheduler, passed), contrast)


def _move(scheduler: Scheduler, option: Option) -> _Move:
    path, subject, seq = option.task.path, option.subject, None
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
            seq, line = subject.call.seq, subject.call.site
            what = {
                Way.ANSWER: f"got {'more of ' * bool(subject.had)}the answer to {{}}",
                Way.CANCELLATION: "saw {} cancelled",
                Way.FAILURE: "saw {} fail before it was sent",
                Way.LOST_REPLY: "lost the reply to {}, which had taken effect",
            }[option.way]
    place = _ENCLOSING.sub("", str(line)) if line and line is not NOWHERE else None
    return _Move(path, what, place, seq, is_beginning=what == "began")


def _line_of_runnable(runnable: object) -> str | None:
    if not isinstance(runnable, AgentThread):
        return own_line(reversed(awaited_frames(runnable.trio_task.coro)))  # type: ignore[attr-defined]
    frame = sys._current_frames().get(runnable.ident)
    return own_line(traceback.walk_stack(frame)) if frame else None


class _Row(NamedTuple):
    """One event or move, before it is worded."""

    task: str
    actor: Actor
    # With a call, "{}" stands for it.
    what: str
    call: CallEvent | None = None


class Story(NamedTuple):
    """A finding's departures, and the two orders in a few rows."""

    departures: list[str]
    orders: list[tuple[str, str]]


def tell(passing: Sequence[Event], failing: Sequence[Event], swaps: Sequence[Swap]) -> Story:
    """Words the departures and the table together, so that one name means one thing in both."""
    before, after = Actors(passing), Actors(failing)
    calls = {each.seq: each for each in failing if isinstance(each, CallEvent)}

    def as_row(move: _Move, at: int) -> _Row:
        actor = after.at(move.task, at - 1)
        if move.is_beginning and actor.task != move.task:
            actor = after.of(move.task)
        return _Row(move.task, actor, move.what, calls.get(move.call or 0))

    moves = [(as_row(each.taken, each.at), as_row(each.passed, each.at)) for each in swaps]
    # With the task that an actor began in come all the framework's tasks that work for it.
    swapped = {task for pair in moves for row in pair for task in (row.task, row.actor.task)}
    moved = {row.call.name for pair in moves for row in pair if row.call}
    orders = list(_rows(passing, before, swapped, moved)), list(_rows(failing, after, swapped, moved))
    columns = _excerpts(*orders, swapped)
    shown = [row for rows in (*moves, *columns) for row in rows]
    names = name_actors({row.actor for row in shown}, [*before, *after])
    shown_calls = [row.call for row in shown if row.call]

    def cell(row: _Row) -> str:
        what = row.what.format(name_call(row.call, shown_calls)) if row.call else row.what
        return f"{names[row.actor]} {what}"

    def sentence(row: _Row, other: _Row, line: str | None) -> str:
        who, call = names[row.actor], name_call(row.call, shown_calls) if row.call else ""
        if row.actor == other.actor and row.task != other.task and not row.call:
            # Nothing else tells two of a framework's tasks apart.
            who += f"'s task {row.task.rpartition('/')[2]}"
        what = row.what.format(call_named(call) if row.call and call == row.call.name else call)
        return f"{who} {what}" + (f" ({line})" if line else "")

    departures = [
        sentence(taken, passed, each.taken.line)
        + each.contrast.format(sentence(passed, taken, each.passed.line))
        for each, (taken, passed) in zip(swaps, moves, strict=True)
    ]
    cells = [[cell(row) for row in rows] for rows in columns]
    left, right = ([*each[: _ROWS - 1], "…"] if len(each) > _ROWS else each for each in cells)
    return Story(departures, list(itertools.zip_longest(left, right, fillvalue="")))


def _excerpts(passing: list[_Row], failing: list[_Row], swapped: set[str]) -> list[list[_Row]]:
    """A few rows of each order, from just before they part. If long, only the swapped tasks' rows."""
    both = [passing, failing]
    if any(len(rows) - _parting(*both) > _ROWS for rows in both):
        involved = tuple(f"{task}/" for task in swapped - {"main"})
        fewer = [[row for row in rows if f"{row.task}/".startswith(involved)] for rows in both]
        both = both if _are_alike(*fewer) else fewer
    if _are_alike(*both):
        return [[], []]
    first = max(_parting(*both) - _BEFORE, 0)
    return [rows[first : first + _ROWS + 1] for rows in both]


def _are_alike(one: Sequence[_Row], other: Sequence[_Row]) -> bool:
    return len(one) == len(other) == _parting(one, other)


def _parting(one: Sequence[_Row], other: Sequence[_Row]) -> int:
    gists = ([(row.task, row.what, row.call and row.call.name) for row in rows] for rows in (one, other))
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*gists, strict=False)))


def _rows(events: Iterable[Event], actors: Actors, swapped: set[str], moved: set[str]) -> Iterator[_Row]:
    """The events worth a row. Frameworks start many tasks of their own, whose ends say nothing.

    Nor do their own calls, unless they are among those that were `moved`.
    """
    calls: dict[int, CallEvent] = {}
    active = set(swapped)
    for event in events:
        task, actor = event.task, actors.behind(event)
        match event:
            case Event(inner=True) | TimedEvent(at_once=True):
                continue
            case CallEvent() if not is_bookkeeping(event.name) or event.name in moved:
                calls[event.seq] = event
                yield _Row(task, actor, "→ {}", event)
            case ResultEvent() if event.call in calls:
                status = "" if event.status == "ok" else f" ({event.status})"
                yield _Row(task, actor, "← {}" + status, calls[event.call])
            case TimerEvent():
                yield _Row(task, actor, "timer")
            case ExitEvent() if task in active and actor.task == task:
                yield _Row(task, actor, "ends" + (f" with {event.error}" if event.error else ""))
            case SwitchChoice():
                yield _Row(task, actor, f"waits at {event.line.partition(',')[0]}")
            case _:
                continue
        active |= {task, actor.task}
