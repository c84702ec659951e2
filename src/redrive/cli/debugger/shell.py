"""The debugger's command loop. It reads lines from `--ex` options, a pipe or a terminal, and runs them."""

import collections
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from redrive._api.debug import debug
from redrive._describe import views
from redrive.cli.debugger.commands import COMMANDS, Context, find
from redrive.cli.debugger.screen import Progress, Screen, file_name
from redrive.engine.debug.index import hint
from redrive.engine.debug.positions import AtTheEdge, ExpressionError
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
    """Reads each line and runs it, as a command or else as Python."""

    def __init__(self, session: Session, commands: Sequence[str], screen: Screen, progress: Progress) -> None:
        self.session, self.screen = session, screen
        self._context = Context(session, screen, self._read_for_pdb)
        self._given, self._progress = collections.deque(commands), progress
        self._is_interactive = not commands and sys.stdin is not None and sys.stdin.isatty()
        self._is_batch, self._again, self._was_misused = bool(commands), "", False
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
            self._context.show(session.stop)
        while not self._context.is_over and (self._given or not self._is_batch):
            try:
                self.do(self._given.popleft() if self._given else self._ask(f"(redrive {session.seq}) "))
            except EOFError:
                break
            except KeyboardInterrupt:
                if not self._is_interactive:
                    raise
                self.screen.line(f"Interrupted. The session stands at event {session.seq}.")
        status = _MISUSED if self._was_misused else _DIVERGED if self._context.has_diverged else 0
        return 0 if self._is_interactive else status

    def do(self, line: str) -> None:
        line = line.strip() or self._again
        self._progress.clear()
        try:
            self._do(line)
        except (ExpressionError, AtTheEdge) as answer:
            self.screen.text(str(answer), "red")
        except RedriveError as error:
            self._was_misused = True
            self.screen.text(str(error), "red")

    def _do(self, line: str) -> None:
        self._again = ""
        if not line or line.startswith("#"):
            return
        words = _WORD.fullmatch(line)
        if words and (found := find(words[1])):
            self._again = "" if not found.repeats else "list" if found.name == "list" else line
            found.action(self._context, words[2])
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

    def _read_for_pdb(self, prompt: str) -> str:
        """Reads a line from the `--ex` options that are left, and then from standard input."""
        while True:
            try:
                return self._given.popleft() if self._given else self._ask(prompt)
            except KeyboardInterrupt:
                if not self._is_interactive:
                    raise


def _read_line(prompt: str) -> str:
    if sys.stdin is None:
        raise EOFError
    return input(prompt if sys.stdin.isatty() or not prompt.startswith("(redrive") else "")
