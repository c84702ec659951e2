"""The commands of `redrive debug`, in the order of its help. A command's docstring is its help text."""

import inspect
import json
import re
from collections.abc import Callable

import attrs

from redrive._describe import views
from redrive.cli.debugger.screen import Screen
from redrive.engine.debug.evaluation import compiled
from redrive.engine.debug.index import KINDS, hint, listed
from redrive.engine.debug.positions import ExpressionError, Stop
from redrive.engine.debug.search import Breakpoint
from redrive.engine.debug.session import Session
from redrive.engine.events.wording import count
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import OutputMark
from redrive.store.memory import MemoryLog

_ENDS = {"start": 0, "first": 0, "end": -1, "last": -1}
_PYTHON = re.compile(r"[=<>(]|\w\[|\b(not|in|is|and|or)\b")
_AROUND = 5


@attrs.define
class Context:
    """What the commands act on: the session, the screen, and what one command leaves for the next."""

    session: Session
    screen: Screen
    # Reads one more line of input, after showing a prompt.
    read: Callable[[str], str]
    displays: list[str] = attrs.Factory(list)
    # The last line that `list` showed here.
    listed_to: int | None = None
    has_diverged: bool = False
    is_over: bool = False

    def show(self, stop: Stop) -> None:
        self.listed_to = None
        self.has_diverged |= bool(stop.failure)
        self.screen.stop(stop, self.session._index)
        self.show_displays()

    def show_displays(self) -> None:
        for expression in self.displays:
            try:
                value = self.session.print(expression)
            except ExpressionError as error:
                value = f"({error})"
            self.screen.line((expression, "bold"), f" = {value}", fold=True)


Action = Callable[[Context, str], None]


@attrs.frozen
class Command:
    """One row of `COMMANDS`, which the `command` decorator fills."""

    name: str
    arguments: str
    short: tuple[str, ...]
    action: Action
    # Whether an empty line does it again.
    repeats: bool

    @property
    def help(self) -> list[str]:
        return [line.strip() for line in (self.action.__doc__ or "").strip().split("\n")]


COMMANDS: dict[str, Command] = {}


def command(usage: str, *short: str, repeats: bool = True) -> Callable[[Action], Action]:
    def add(action: Action) -> Action:
        name, _, arguments = usage.partition(" ")
        COMMANDS[name] = Command(name, arguments, short, action, repeats)
        return action

    return add


def find(word: str) -> Command | None:
    """Finds a command by its name, a short form, or a start of its name that no other has."""
    for each in COMMANDS.values():
        if word == each.name or word in each.short:
            return each
    started = [name for name in COMMANDS if len(word) > 1 and name.startswith(word)]
    if len(started) > 1:
        raise RedriveError(f"{word!r} could be {listed(started, 'or')}.")
    return COMMANDS[started[0]] if started else None


@command("next [N] [WHAT]", "n")
def next_(context: Context, text: str) -> None:
    """Go forward by events, or by those of one sort.

    WHAT is whatever `break` takes, such as call, model, tool or a tool's name, or task for the selected
    task's events: next 5, next model, next 2 refund.
    """
    times, what = _counted(text)
    context.show(context.session.next(times, what or None))


@command("back [N] [WHAT]", "rn", "prev", "reverse-next")
def back(context: Context, text: str) -> None:
    """Go back, as `next` goes forward."""
    times, what = _counted(text)
    context.show(context.session.back(times, what or None))


@command("step [N]", "s")
def step(context: Context, text: str) -> None:
    """Go forward within the selected task. The same as `next task`."""
    next_(context, f"{_number(text or '1', 'The count')} task")


@command("reverse-step [N]", "rs")
def reverse_step(context: Context, text: str) -> None:
    """Go back within the selected task. The same as `back task`."""
    back(context, f"{_number(text or '1', 'The count')} task")


@command("goto SEQ", "g", "jump", repeats=False)
def goto(context: Context, text: str) -> None:
    """Go to an event, by its number in `redrive show`, or to start or end."""
    seq = _ENDS[text] if text in _ENDS else _number(text, "The event")
    if seq < 0 and text not in _ENDS:
        raise RedriveError(f"Run {context.session.id} has no event {seq}: its first is 0.")
    context.show(context.session.goto(seq))


@command("continue [N]", "c")
def continue_(context: Context, text: str) -> None:
    """Go on to the next breakpoint or change of a watch, or else to the end."""
    _seek(context, text, context.session.continue_, "end")


@command("reverse [N]", "r", "rc", "rev", "reverse-continue")
def reverse(context: Context, text: str) -> None:
    """Go back to the last breakpoint or change of a watch, or else to the start."""
    _seek(context, text, context.session.reverse, "start")


def _seek(context: Context, text: str, move: Callable[[], Stop], edge: str) -> None:
    times, rest = _counted(text)
    if rest:
        raise RedriveError(f"The count must be a number, not {rest!r}.")
    for left in reversed(range(times)):
        stop = move()
        if not (left and (stop.breakpoints or stop.changes)):
            break
        context.screen.notes(stop)
    if not (stop.breakpoints or stop.changes or stop.failure):
        context.screen.line((f"This is the {edge} of the run.", "bold"))
    context.show(stop)


@command("break [WHAT] [if CONDITION]", "b", repeats=False)
def break_(context: Context, text: str) -> None:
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
        _list_points(context)
        return
    what, *condition = re.split(r"(?:^|\s)if\b", text.removeprefix("kind "), maxsplit=1)
    if not condition and _PYTHON.search(what) and re.split("[ :=]", what)[0] not in KINDS:
        what, condition = "", [text]
    made = context.session.break_(what, condition[0].strip() if condition else None)
    context.screen.line(_describe(context, made))


@command("watch EXPR", repeats=False)
def watch(context: Context, text: str) -> None:
    """Stop `continue` and `reverse` at the line that changes a value, and name its task.

    The names are those of the selected frame. Changes inside lists, dicts and your own objects count.
    """
    made, value = context.session._watch(_required(text, "watch EXPR"))
    now = "has no value here" if value is None else f"= {value}"
    context.screen.line(f"{_describe(context, made)} {now}", fold=True)


@command("delete [N...]", "clear", "cl", "unwatch", repeats=False)
def delete(context: Context, text: str) -> None:
    """Remove these breakpoints and watches, or all."""
    for each in [_number(word, "A breakpoint") for word in text.split()] or list(context.session._points.all):
        words = each in context.session._points.all and _describe(context, each)
        context.session.delete(each)
        context.screen.line(f"Deleted: {words}")


@command("pdb", repeats=False)
def pdb(context: Context, text: str) -> None:
    """Step line by line from here, with pdb's commands.

    It stays in your own code and in the selected task, while the others run on. Its quit, or continue with
    no breakpoint set, comes back to this prompt at the line reached.
    """
    _nothing(text, "pdb")

    def write(said: str) -> None:
        if said:
            context.screen.text(said.removesuffix("\n"))

    context.show(context.session.pdb(context.read, write))


def _list_points(context: Context) -> None:
    lines = [_describe(context, each) for each in context.session._points.all]
    for line in lines or ["No breakpoint or watch is set."]:
        context.screen.line(line)


def _describe(context: Context, made: int) -> str:
    point = context.session._points.all[made]
    if not isinstance(point, Breakpoint):
        return f"Watch {made}: {point.expression}"
    words = " ".join(filter(None, [point.what, point.condition and f"if {point.condition}"]))
    return f"Breakpoint {made}: {words}" + (
        f" ({count(len(point.seqs), 'event')})" if point.what and not point.line else ""
    )


@command("tasks", "threads")
def tasks(context: Context, text: str) -> None:
    """Show the tree of live tasks, what each waits for, and the calls in flight."""
    _nothing(text, "tasks")
    session, screen = context.session, context.screen
    if alive := session.tasks():
        screen.tasks(alive, session.task)
    else:
        screen.line("No task is alive.")
    if calls := session.calls():
        screen.line("Calls in flight:")
    for call in calls:
        screen.event(session._index, call.seq)


@command("task [PATH]", "t", "thread")
def task(context: Context, text: str) -> None:
    """Select a task, by its path or the end of it."""
    frame = context.session.select(text) if text else context.session.frame
    context.screen.line("Task ", (context.session.task, "cyan"))
    context.screen.frame(frame, context.session.task)
    context.listed_to = None


@command("where [full | all]", "w", "bt", "backtrace")
def where(context: Context, text: str) -> None:
    """Show the selected task's stack, innermost last. full unfolds libraries, and all shows each task's."""
    session, screen = context.session, context.screen
    if text not in ("", "full", "all"):
        raise RedriveError(f"where takes full or all, not {text!r}.")
    for path in [each.path for each in session.tasks()] if text == "all" else [session.task]:
        screen.line("Task ", (path, "cyan"))
        level = session.level if path == session.task else None
        screen.stack(session.where(path), level, path, unfold=text == "full")


@command("up [N]", "u")
def up(context: Context, text: str) -> None:
    """Select the caller's frame, passing over libraries."""
    _climb(context, text, -1, "outermost")


@command("down [N]", "d")
def down(context: Context, text: str) -> None:
    """Select the callee's frame, passing over libraries."""
    _climb(context, text, 1, "innermost")


def _climb(context: Context, text: str, way: int, edge: str) -> None:
    session, times = context.session, _number(text or "1", "The count")
    own = [level for level, each in enumerate(session.where()) if each.is_own]
    if beyond := [level for level in own[::way] if (level - session.level) * way > 0]:
        _select(context, beyond[: max(times, 1)][-1])
    else:
        context.screen.line(f"This is the {edge} frame of your own code.")


@command("frame [N]", "f")
def frame(context: Context, text: str) -> None:
    """Select a frame by its number in `where`, be it a library's."""
    depth = len(context.session.where())
    wanted = _number(text.removeprefix("#"), "The frame") if text else depth - 1 - context.session.level
    if not 0 <= wanted < depth:
        raise RedriveError(f"There is no frame {wanted}: they go from 0 to {depth - 1}.")
    _select(context, depth - 1 - wanted)


def _select(context: Context, level: int) -> None:
    session = context.session
    label = f"#{len(session.where()) - 1 - level} "
    context.screen.frame(session.select(level=level), session.task, label)
    context.listed_to = None


@command("list [LINE | FIRST,LAST]", "l")
def list_(context: Context, text: str) -> None:
    """Show the source around the selected line. Again, show what follows."""
    given = [_number(word, "A line") for word in re.split(r"[,\s]+", text) if word not in ("", ".")]
    if given[1:]:
        first = given[0]
    elif context.listed_to is not None and not text:
        first = context.listed_to + 1
    else:
        first = max((given or [context.session.frame.line])[0] - _AROUND, 1)
    _list(context, first, given[1] if given[1:] else first + 2 * _AROUND)


@command("longlist", "ll")
def longlist(context: Context, text: str) -> None:
    """Show the whole of the selected function."""
    _nothing(text, "longlist")
    frame, lines = context.session.frame, context.session.source()
    rest = lines[frame.first_line - 1 :]
    length = len(rest if frame.function == "<module>" else inspect.getblock(rest))
    _list(context, frame.first_line, frame.first_line - 1 + length)


def _list(context: Context, first: int, last: int) -> None:
    frame, lines = context.session.frame, context.session.source()
    if not lines:
        raise RedriveError(f"The source of {frame.file} is not at hand.")
    if first > len(lines):
        context.screen.line(f"The file ends at line {len(lines)}.")
    context.screen.listing(lines, first, last, frame.line)
    context.listed_to = last


@command("locals", "args", "a")
def locals_(context: Context, text: str) -> None:
    """Show the selected frame's variables, each folded to a line."""
    _nothing(text, "locals")
    found = context.session.locals()
    for name, value in found.items():
        context.screen.line((name, "bold"), f" = {value}", fold=True)
    if not found:
        context.screen.line("This frame has no variables.")


@command("print EXPR", "p")
def print_(context: Context, text: str) -> None:
    """Show the whole value of a Python expression, in the selected frame.

    It can also use `event` and the arguments of the event's call. It reaches no world, and what it changes
    lasts until the next move. A line that is no command, or starts with !, is run as Python too.
    """
    context.screen.text(context.session.print(_required(text, "print EXPR")))


@command("pp EXPR")
def pp(context: Context, text: str) -> None:
    """Like `print`, laid out over several lines."""
    context.screen.text(
        context.session.print(_required(text, "pp EXPR"), width=min(context.screen.width, 100))
    )


@command("display [EXPR]", repeats=False)
def display(context: Context, text: str) -> None:
    """Show an expression after each move. Alone, stop showing any."""
    if text:
        compiled(text)
    context.displays = [*context.displays, text] if text else []
    context.show_displays()


@command("events [N]", "log")
def events(context: Context, text: str) -> None:
    """Show the events around this one, N either way."""
    session, around = context.session, _number(text or str(_AROUND), "The count")
    for seq in range(max(session.seq - around, 0), min(session.seq + around, session.last) + 1):
        context.screen.event(session._index, seq, "> " if seq == session.seq else "  ")


@command("show [SEQ]")
def show(context: Context, text: str) -> None:
    """Show this event or another, whole."""
    session, index = context.session, context.session._index
    seq = _number(text, "The event") if text else session.seq
    found = [index.event(seq), *index.whole(index.answers.get(seq, []))]
    fields = views.as_json(found[0], views.replies(MemoryLog(session.id, found)))
    context.screen.text(json.dumps(fields, indent=2, ensure_ascii=False))


@command("output")
def output(context: Context, text: str) -> None:
    """Show what the run had printed by now."""
    _nothing(text, "output")
    index = context.session._index
    marks = index.whole([seq for seq in index.matching("output") if seq <= context.session.seq])
    printed = "".join(codec.decode(mark.value) for mark in marks if isinstance(mark, OutputMark))
    context.screen.text(printed.removesuffix("\n") if printed else "Nothing has been printed yet.")


@command("info break | locals | tasks", "i")
def info(context: Context, text: str) -> None:
    """As in gdb."""
    names = {
        "b": "break",
        "w": "break",
        "l": "locals",
        "a": "locals",
        "t": "tasks",
        "f": "frame",
        "s": "where",
    }
    if text[:1] not in names:
        raise RedriveError("Usage: info break | locals | tasks")
    COMMANDS[names[text[0]]].action(context, "")


@command("help [COMMAND]", "h", "?", repeats=False)
def help_(context: Context, text: str) -> None:
    """List the commands, or explain one."""
    screen = context.screen
    if text:
        if (found := find(text)) is None:
            raise RedriveError(f"There is no command {text!r}{hint(text, list(COMMANDS))}")
        screen.line(
            (f"{found.name} {found.arguments}".strip(), "bold"), (f"  {', '.join(found.short)}", "dim")
        )
        screen.text("\n".join(f"  {line}".rstrip() for line in found.help))
        return
    for each in COMMANDS.values():
        short = next(iter(each.short), "")
        screen.line(
            (f"{each.name:<13}", "bold"),
            (f"{short if len(short) < 3 else '':<3}", "dim"),
            each.help[0],
            fold=True,
        )
    screen.line(
        ("An empty line repeats. Tab completes. Ctrl-C abandons a move. help COMMAND says more.", "dim")
    )


@command("quit", "q", "exit")
def quit_(context: Context, text: str) -> None:
    """End the session."""
    context.is_over = True


def _number(text: str, what: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise RedriveError(
            f"{what} must be a number, not {text!r}." if text else f"{what} is missing."
        ) from None


def _counted(text: str) -> tuple[int, str]:
    """Splits off a count, which may come before the other words or after them."""
    words = text.split()
    at = next((at for at in (0, -1) if words and words[at].lstrip("+-").isdecimal()), None)
    count = 1 if at is None else int(words.pop(at))
    if count < 1:
        raise RedriveError(f"A count must be at least 1, not {count}.")
    return count, " ".join(words)


def _required(text: str, usage: str) -> str:
    if not text:
        raise RedriveError(f"Usage: {usage}")
    return text


def _nothing(text: str, name: str) -> None:
    if text:
        raise RedriveError(f"{name} takes no argument, and got {text!r}.")
