"""Reads commands, from options, a pipe or a terminal, and carries them out."""

import collections
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from redrive._api.debug import debug
from redrive._describe import views
from redrive.cli.debugger import looking, moving, table
from redrive.cli.debugger.screen import Progress, Screen, file_name
from redrive.cli.debugger.table import COMMANDS, command
from redrive.engine.debug.index import hint
from redrive.engine.debug.positions import AtTheEdge, ExpressionError, Stop
from redrive.engine.debug.session import Session
from redrive.engine.events.wording import count
from redrive.engine.logs.history import outcome_of
from redrive.store.errors import RedriveError

_DIVERGED, _MISUSED = 1, 2
_WORD = re.compile(r"([a-z?][a-z-]*)(?:\s+(?!=[^=])|$)(.*)", re.DOTALL)


def run(ref: str, store: str | None, *, commands: Sequence[str], **options: Any) -> int:
    progress = Progress()
    try:
        session = debug(ref, store=store, progress=progress, **options)
    finally:
        progress.clear()
    with session:
        return Shell(session, commands, Screen(progress.clear), progress).run()


class Shell:
    def __init__(self, session: Session, commands: Sequence[str], screen: Screen, progress: Progress) -> None:
        self.session, self.screen = session, screen
        self.displays: list[str] = []
        # The last line that `list` showed here.
        self.listed_to: int | None = None
        self.is_over = False
        self._given, self._progress = collections.deque(commands), progress
        self._is_interactive = not commands and sys.stdin is not None and sys.stdin.isatty()
        self._is_batch, self._again, self._status = bool(commands), "", 0
        self._ask: Callable[[str], str] = _read_line
        if self._is_interactive and sys.stdout.isatty():
            from redrive.cli.debugger.prompt import Prompt

            self._ask = Prompt(session)

    def run(self) -> int:
        session = self.session
        if self._is_batch:
            self.screen.notes(session.stop)
        else:
            log = session._index.log
            facts = f"{count(session.last + 1, 'event')}, {outcome_of(log, session._index.events[-1])}"
            self.screen.line((f"Run {session.id} of {file_name(views.agent_of(log.start))}: {facts}", "bold"))
            self.screen.line(("Try continue, next, back, tasks, where, print EXPR or help.", "dim"))
            self.show(session.stop)
        while not self.is_over and (self._given or not self._is_batch):
            try:
                self.do(self._given.popleft() if self._given else self._ask(f"(redrive {session.seq}) "))
            except EOFError:
                break
            except KeyboardInterrupt:
                if not self._is_interactive:
                    raise
                self.screen.line(f"Interrupted. The session stands at event {session.seq}.")
        return 0 if self._is_interactive else self._status

    def do(self, line: str) -> None:
        line = line.strip() or self._again
        self._progress.clear()
        try:
            self._do(line)
        except (ExpressionError, AtTheEdge) as answer:
            self.screen.text(str(answer), "red")
        except RedriveError as error:
            self._status = _MISUSED
            self.screen.text(str(error), "red")

    def _do(self, line: str) -> None:
        self._again = ""
        if not line or line.startswith("#"):
            return
        words = _WORD.fullmatch(line)
        if words and (found := table.find(words[1])):
            self._again = "" if not found.repeats else "list" if found.name == "list" else line
            found.action(self, words[2])
            return
        try:
            if shown := self.session._ask("show", line.removeprefix("!"), None, True):
                self.screen.text(shown)
        except ExpressionError as error:
            if words and str(error).startswith(("SyntaxError", f"NameError: name {words[1]!r}")):
                raise RedriveError(
                    f"There is no command {words[1]!r}{hint(words[1], list(COMMANDS))}"
                ) from None
            raise

    def show(self, stop: Stop) -> None:
        self.listed_to = None
        if stop.failure:
            self._status = max(self._status, _DIVERGED)
        self.screen.stop(stop, self.session._index)
        self.show_displays()

    def show_displays(self) -> None:
        for expression in self.displays:
            try:
                value = self.session.print(expression)
            except ExpressionError as error:
                value = f"({error})"
            self.screen.line((expression, "bold"), f" = {value}", fold=True)

    def read_for_pdb(self, prompt: str) -> str:
        """Options first, and then standard input."""
        while True:
            try:
                return self._given.popleft() if self._given else self._ask(prompt)
            except KeyboardInterrupt:
                if not self._is_interactive:
                    raise

    def write_for_pdb(self, text: str) -> None:
        if text:
            self.screen.text(text.removesuffix("\n"))


def _read_line(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    return input(prompt if sys.stdin.isatty() or not prompt.startswith("(redrive") else "")


@command("info break | locals | tasks", "i")
def info(shell: Shell, text: str) -> None:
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
    COMMANDS[names[text[0]]].action(shell, "")


@command("help [COMMAND]", "h", "?", repeats=False)
def help_(shell: Shell, text: str) -> None:
    """List the commands, or explain one."""
    screen = shell.screen
    if text:
        if (found := table.find(text)) is None:
            raise RedriveError(f"There is no command {text!r}{hint(text, list(COMMANDS))}")
        screen.line(
            (f"{found.name} {found.arguments}".strip(), "bold"), (f"  {', '.join(found.short)}", "dim")
        )
        screen.text("\n".join(f"  {line}".rstrip() for line in found.help))
        return
    for each in sorted(COMMANDS.values(), key=lambda each: _ORDER.index(each.action.__module__)):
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
def quit_(shell: Shell, text: str) -> None:
    """End the session."""
    shell.is_over = True


_ORDER = (moving.__name__, looking.__name__, __name__)
