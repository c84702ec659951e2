"""The prompt at a terminal, with history and completion."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.shortcuts import CompleteStyle

from redrive.cli.debugger import commands
from redrive.engine.debug.index import KINDS
from redrive.engine.debug.session import Session
from redrive.store.errors import RedriveError

_DOTTED = re.compile(r"(?:([A-Za-z_][\w.]*)\.)?(\w*)$")


class Prompt:
    """Reads one line from the terminal each time it is called."""

    def __init__(self, session: Session) -> None:
        self._completer = _Completer(session)
        self._prompt: PromptSession[str] = PromptSession(
            history=_history(), completer=self._completer, complete_style=CompleteStyle.READLINE_LIKE
        )

    def __call__(self, text: str) -> str:
        # pdb has the re-drive meanwhile, so there is nobody to ask for names.
        self._completer.is_on = text.startswith("(redrive")
        while True:
            try:
                return self._prompt.prompt([("bold", text)])
            except KeyboardInterrupt:
                continue


def _history() -> History:
    file = Path(
        os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "redrive", "history"
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(str(file))


class _Completer(Completer):
    """Completes commands, tasks, names of calls, and the variables of the selected frame."""

    def __init__(self, session: Session) -> None:
        self.is_on = True
        self._session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        try:
            begun, known = self._choices(document.text_before_cursor.lstrip()) if self.is_on else ("", ())
        except RedriveError:
            return
        for word in sorted(set(known)):
            if word.startswith(begun) and word.isprintable() and (begun or not word.startswith("_")):
                yield Completion(word, -len(begun))

    def _choices(self, line: str) -> tuple[str, Iterable[str]]:
        session, index = self._session, self._session._index
        word, space, rest = line.partition(" ")
        found = commands.find(word) if space else None
        name, begun = found.name if found else "", rest.rpartition(" ")[2]
        if (not space and "." not in word) or name == "help":
            return begun if space else word, commands.COMMANDS
        if name == "task" or (name in ("break", "next", "back") and rest.startswith("task ")):
            paths = [each.path for each in session.tasks()] if name == "task" else index.tasks
            return begun, [*paths, *(path.rpartition("/")[2] for path in paths if begun)]
        if name in ("break", "next", "back") and "if" not in rest.split():
            return begun, [*(KINDS if begun == rest else ()), *index.names()]
        if name in ("", "break", "print", "pp", "watch", "display") and (dotted := _DOTTED.search(line)):
            return dotted[2], session._ask("names", dotted[1] or "")
        return begun, {"goto": ("start", "end"), "where": ("full", "all")}.get(name, ())
