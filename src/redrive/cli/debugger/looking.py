"""The commands that look at where the session stands."""

import inspect
import json
import re
from typing import TYPE_CHECKING

from redrive._describe import views
from redrive.cli.debugger.table import command, nothing, number, required
from redrive.engine.debug.evaluation import compiled
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.memory import MemoryLog

if TYPE_CHECKING:
    from redrive.cli.debugger.shell import Shell

_AROUND = 5


@command("tasks", "threads")
def tasks(shell: "Shell", text: str) -> None:
    """Show the tree of live tasks, what each waits for, and the calls in flight."""
    nothing(text, "tasks")
    session, screen = shell.session, shell.screen
    if alive := session.tasks():
        screen.tasks(alive, session.task)
    else:
        screen.line("No task is alive.")
    if calls := session.calls():
        screen.line("Calls in flight:")
    for call in calls:
        screen.event(session._index, call.seq)


@command("task [PATH]", "t", "thread")
def task(shell: "Shell", text: str) -> None:
    """Select a task, by its path or the end of it."""
    frame = shell.session.select(text) if text else shell.session.frame
    shell.screen.line("Task ", (shell.session.task, "cyan"))
    shell.screen.frame(frame, shell.session.task)
    shell.listed_to = None


@command("where [full | all]", "w", "bt", "backtrace")
def where(shell: "Shell", text: str) -> None:
    """Show the selected task's stack, innermost last. full unfolds libraries, and all shows each task's."""
    session, screen = shell.session, shell.screen
    if text not in ("", "full", "all"):
        raise RedriveError(f"where takes full or all, not {text!r}.")
    for path in [each.path for each in session.tasks()] if text == "all" else [session.task]:
        screen.line("Task ", (path, "cyan"))
        level = session.level if path == session.task else None
        screen.stack(session.where(path), level, path, unfold=text == "full")


@command("up [N]", "u")
def up(shell: "Shell", text: str) -> None:
    """Select the caller's frame, passing over libraries."""
    _climb(shell, text, -1, "outermost")


@command("down [N]", "d")
def down(shell: "Shell", text: str) -> None:
    """Select the callee's frame, passing over libraries."""
    _climb(shell, text, 1, "innermost")


def _climb(shell: "Shell", text: str, way: int, edge: str) -> None:
    session, times = shell.session, number(text or "1", "The count")
    own = [level for level, each in enumerate(session.where()) if each.is_own]
    if beyond := [level for level in own[::way] if (level - session.level) * way > 0]:
        _select(shell, beyond[: max(times, 1)][-1])
    else:
        shell.screen.line(f"This is the {edge} frame of your own code.")


@command("frame [N]", "f")
def frame(shell: "Shell", text: str) -> None:
    """Select a frame by its number in `where`, be it a library's."""
    depth = len(shell.session.where())
    wanted = number(text.removeprefix("#"), "The frame") if text else depth - 1 - shell.session.level
    if not 0 <= wanted < depth:
        raise RedriveError(f"There is no frame {wanted}: they go from 0 to {depth - 1}.")
    _select(shell, depth - 1 - wanted)


def _select(shell: "Shell", level: int) -> None:
    session = shell.session
    label = f"#{len(session.where()) - 1 - level} "
    shell.screen.frame(session.select(level=level), session.task, label)
    shell.listed_to = None


@command("list [LINE | FIRST,LAST]", "l")
def list_(shell: "Shell", text: str) -> None:
    """Show the source around the selected line. Again, show what follows."""
    given = [number(word, "A line") for word in re.split(r"[,\s]+", text) if word not in ("", ".")]
    if given[1:]:
        first = given[0]
    elif shell.listed_to is not None and not text:
        first = shell.listed_to + 1
    else:
        first = max((given or [shell.session.frame.line])[0] - _AROUND, 1)
    _list(shell, first, given[1] if given[1:] else first + 2 * _AROUND)


@command("longlist", "ll")
def longlist(shell: "Shell", text: str) -> None:
    """Show the whole of the selected function."""
    nothing(text, "longlist")
    frame, lines = shell.session.frame, shell.session.source()
    rest = lines[frame.first_line - 1 :]
    _list(
        shell,
        frame.first_line,
        frame.first_line - 1 + len(rest if frame.function == "<module>" else inspect.getblock(rest)),
    )


def _list(shell: "Shell", first: int, last: int) -> None:
    frame, lines = shell.session.frame, shell.session.source()
    if not lines:
        raise RedriveError(f"The source of {frame.file} is not at hand.")
    if first > len(lines):
        shell.screen.line(f"The file ends at line {len(lines)}.")
    shell.screen.listing(lines, first, last, frame.line)
    shell.listed_to = last


@command("locals", "args", "a")
def locals_(shell: "Shell", text: str) -> None:
    """Show the selected frame's variables, each folded to a line."""
    nothing(text, "locals")
    found = shell.session.locals()
    for name, value in found.items():
        shell.screen.line((name, "bold"), f" = {value}", fold=True)
    if not found:
        shell.screen.line("This frame has no variables.")


@command("print EXPR", "p")
def print_(shell: "Shell", text: str) -> None:
    """Show the whole value of a Python expression, in the selected frame.

    It can also use `event` and the arguments of the event's call. It reaches no world, and what it changes
    lasts until the next move. A line that is no command, or starts with !, is run as Python too.
    """
    shell.screen.text(shell.session.print(required(text, "print EXPR")))


@command("pp EXPR")
def pp(shell: "Shell", text: str) -> None:
    """Like `print`, laid out over several lines."""
    shell.screen.text(shell.session.print(required(text, "pp EXPR"), width=min(shell.screen.width, 100)))


@command("display [EXPR]", repeats=False)
def display(shell: "Shell", text: str) -> None:
    """Show an expression after each move. Alone, stop showing any."""
    if text:
        compiled(text)
    shell.displays = [*shell.displays, text] if text else []
    shell.show_displays()


@command("events [N]", "log")
def events(shell: "Shell", text: str) -> None:
    """Show the events around this one, N either way."""
    session, around = shell.session, number(text or str(_AROUND), "The count")
    for seq in range(max(session.seq - around, 0), min(session.seq + around, session.last) + 1):
        shell.screen.event(session._index, seq, "> " if seq == session.seq else "  ")


@command("show [SEQ]")
def show(shell: "Shell", text: str) -> None:
    """Show this event or another, whole."""
    session, index = shell.session, shell.session._index
    seq = number(text, "The event") if text else session.seq
    found = [index.event(seq), *index.whole(index.answers.get(seq, []))]
    fields = views.as_json(found[0], views.replies(MemoryLog(session.id, found)))
    shell.screen.text(json.dumps(fields, indent=2, ensure_ascii=False))


@command("output")
def output(shell: "Shell", text: str) -> None:
    """Show what the run had printed by now."""
    nothing(text, "output")
    index = shell.session._index
    marks = index.whole([seq for seq in index.matching("output") if seq <= shell.session.seq])
    printed = "".join(codec.decode(mark.data["value"]) for mark in marks)
    shell.screen.text(printed.removesuffix("\n") if printed else "Nothing has been printed yet.")
