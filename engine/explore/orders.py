"""The failing order beside the passing one, in a few short rows."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from redrive.engine.explore.story import Swap
from redrive.store.events import Event

_ROWS, _BEFORE = 8, 2


class _Row(NamedTuple):
    task: str
    what: str


def side_by_side(
    passing: Sequence[Event], failing: Sequence[Event], swaps: Sequence[Swap]
) -> list[tuple[str, str]]:
    """From just before the two part. If they are long, only the tasks that changed places."""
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
    """Frameworks start many tasks of their own, whose ends say nothing."""
    names: dict[int, str] = {}
    active = set(swapped)
    for event in events:
        data, what = event.data, None
        if "inner" in data or "at_once" in data:
            continue
        if event.kind == "call":
            names[event.seq] = data["name"]
            what = f"→ {data['name']}"
        elif event.kind == "result":
            what = f"← {names[data['call']]}" + ("" if data["status"] == "ok" else f" ({data['status']})")
        elif event.kind == "timer":
            what = "timer"
        elif event.kind == "exit" and event.task in active:
            what = "ends" + (f" with {data['error']}" if "error" in data else "")
        elif "switch" in data:
            what = f"waits at {data['line'].partition(',')[0]}"
        if what:
            active.add(event.task)
            yield _Row(event.task, what)


def _short_names(tasks: set[str], events: Iterable[Event]) -> dict[str, str]:
    """The step that a task works for, if no other does; or else the parts of its path that tell it apart."""
    steps: dict[str, list[str]] = collections.defaultdict(list)
    entered = {(each.task, each.data["name"]): None for each in events if each.data.get("type") == "enter"}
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
