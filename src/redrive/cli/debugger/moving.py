"""The commands that move, and those that say where to stop."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from redrive.cli.debugger.table import command, counted, nothing, number, required
from redrive.engine.debug.index import KINDS
from redrive.engine.debug.positions import Stop
from redrive.engine.debug.search import Breakpoint
from redrive.engine.events.wording import count
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.cli.debugger.shell import Shell

_ENDS = {"start": 0, "first": 0, "end": -1, "last": -1}
_PYTHON = re.compile(r"[=<>(]|\w\[|\b(not|in|is|and|or)\b")


@command("next [N] [WHAT]", "n")
def next_(shell: "Shell", text: str) -> None:
    """Go forward by events, or by those of one sort.

    WHAT is whatever `break` takes, such as call, model, tool or a tool's name, or task for the selected
    task's events: next 5, next model, next 2 refund.
    """
    times, what = counted(text)
    shell.show(shell.session.next(times, what or None))


@command("back [N] [WHAT]", "rn", "prev", "reverse-next")
def back(shell: "Shell", text: str) -> None:
    """Go back, as `next` goes forward."""
    times, what = counted(text)
    shell.show(shell.session.back(times, what or None))


@command("step [N]", "s")
def step(shell: "Shell", text: str) -> None:
    """Go forward within the selected task. The same as `next task`."""
    next_(shell, f"{number(text or '1', 'The count')} task")


@command("reverse-step [N]", "rs")
def reverse_step(shell: "Shell", text: str) -> None:
    """Go back within the selected task. The same as `back task`."""
    back(shell, f"{number(text or '1', 'The count')} task")


@command("goto SEQ", "g", "jump", repeats=False)
def goto(shell: "Shell", text: str) -> None:
    """Go to an event, by its number in `redrive show`, or to start or end."""
    seq = _ENDS[text] if text in _ENDS else number(text, "The event")
    if seq < 0 and text not in _ENDS:
        raise RedriveError(f"Run {shell.session.id} has no event {seq}: its first is 0.")
    shell.show(shell.session.goto(seq))


@command("continue [N]", "c")
def continue_(shell: "Shell", text: str) -> None:
    """Go on to the next breakpoint or change of a watch, or else to the end."""
    _seek(shell, text, shell.session.continue_, "end")


@command("reverse [N]", "r", "rc", "rev", "reverse-continue")
def reverse(shell: "Shell", text: str) -> None:
    """Go back to the last breakpoint or change of a watch, or else to the start."""
    _seek(shell, text, shell.session.reverse, "start")


def _seek(shell: "Shell", text: str, move: Callable[[], Stop], edge: str) -> None:
    times, rest = counted(text)
    if rest:
        raise RedriveError(f"The count must be a number, not {rest!r}.")
    for left in reversed(range(times)):
        stop = move()
        if not (left and (stop.breakpoints or stop.changes)):
            break
        shell.screen.notes(stop)
    if not (stop.breakpoints or stop.changes or stop.failure):
        shell.screen.line((f"This is the {edge} of the run.", "bold"))
    shell.show(stop)


@command("break [WHAT] [if CONDITION]", "b", repeats=False)
def break_(shell: "Shell", text: str) -> None:
    """Stop `continue` and `reverse` at some events or a line. Alone, list breakpoints and watches.

    break refund           a call or a step of that name, or a glob
    break tool             or model, http, write, step, output, or a kind: call, result, timer, spawn, read...
    break result refund    one of those, and a name
    break task billing     each event of that task
    break error            a failed call, task or run, or an HTTP status from 400
    break agent.py:58      a line
    break if CONDITION     Python, in the event's frames, with `event` and the call's arguments too
    break refund if cents > 500
    """
    if not text:
        _list_points(shell)
        return
    what, *condition = re.split(r"(?:^|\s)if\b", text.removeprefix("kind "), maxsplit=1)
    if not condition and _PYTHON.search(what) and re.split("[ :=]", what)[0] not in KINDS:
        what, condition = "", [text]
    made = shell.session.break_(what, condition[0].strip() if condition else None)
    shell.screen.line(_describe(shell, made))


@command("watch EXPR", repeats=False)
def watch(shell: "Shell", text: str) -> None:
    """Stop `continue` and `reverse` at the line that changes a value, and name its task.

    The names are those of the selected frame. Changes inside lists, dicts and your own objects count.
    """
    made, value = shell.session._watch(required(text, "watch EXPR"))
    now = "has no value here" if value is None else f"= {value}"
    shell.screen.line(f"{_describe(shell, made)} {now}", fold=True)


@command("delete [N...]", "clear", "cl", "unwatch", repeats=False)
def delete(shell: "Shell", text: str) -> None:
    """Remove these breakpoints and watches, or all."""
    for each in [number(word, "A breakpoint") for word in text.split()] or list(shell.session._points.all):
        words = each in shell.session._points.all and _describe(shell, each)
        shell.session.delete(each)
        shell.screen.line(f"Deleted: {words}")


@command("pdb", repeats=False)
def pdb(shell: "Shell", text: str) -> None:
    """Step line by line from here, with pdb's commands.

    It stays in your own code and in the selected task, while the others run on. Its quit, or continue with
    no breakpoint set, comes back to this prompt at the line reached.
    """
    nothing(text, "pdb")
    shell.show(shell.session.pdb(shell.read_for_pdb, shell.write_for_pdb))


def _list_points(shell: "Shell") -> None:
    for line in [_describe(shell, each) for each in shell.session._points.all] or [
        "No breakpoint or watch is set."
    ]:
        shell.screen.line(line)


def _describe(shell: "Shell", made: int) -> str:
    point = shell.session._points.all[made]
    if not isinstance(point, Breakpoint):
        return f"Watch {made}: {point.expression}"
    words = " ".join(filter(None, [point.what, point.condition and f"if {point.condition}"]))
    return f"Breakpoint {made}: {words}" + (
        f" ({count(len(point.seqs), 'event')})" if point.what and not point.line else ""
    )
