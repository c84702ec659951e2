"""Logs a digest of each file that a process may read, as a call's body starts it."""

import contextlib
import os
import shlex
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from redrive.engine.calls import Call
from redrive.engine.history import over_http
from redrive.engine.inputs.contents import LARGEST, LARGEST_UNNAMED, status_of
from redrive.engine.inputs.reach import How, Reach
from redrive.engine.inputs.table import MARK, Row, Table
from redrive.engine.run import ActiveRun
from redrive.scheduler import real

_MOST_FILES = 2000
_MOST_COMMANDS = 100


class Start(NamedTuple):
    command: str | tuple[str, ...]
    cwd: str
    search: tuple[str, ...] = ()
    # A file that is its standard input.
    stdin: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], cwd: str) -> "Start":
        """`options` are `Popen`'s."""
        given, executable = options["args"], options.get("executable")
        words = tuple(map(os.fsdecode, given if isinstance(given, list | tuple) else [given]))
        command: str | tuple[str, ...] = (os.fsdecode(executable or words[0]), *words[1:])
        if options.get("shell"):
            command = f"{words[0]}\ncat {shlex.join(words[1:])}"
        variables = options.get("env") or os.environ
        search = (each for name in ("PATH", "PYTHONPATH") for each in str(variables.get(name, "")).split(":"))
        stdin = getattr(options.get("stdin"), "name", None)
        return cls(
            command,
            os.path.normpath(os.path.join(cwd, os.fsdecode(options.get("cwd") or ""))),
            tuple(filter(None, search)),
            os.path.join(cwd, stdin) if isinstance(stdin, str) else None,
        )

    def add_to(self, reach: Reach) -> None:
        inside = (each for each in self.search if not os.path.isabs(each) or each.startswith(reach.root))
        reach.add_command(self.command, self.cwd, inside)
        if self.stdin:
            reach.add_file(os.path.normpath(self.stdin), self.cwd)


class _Noted:
    def __init__(self) -> None:
        self.starts: dict[Start, None] = {}
        self.digests: dict[str, str] = {}


_noted: weakref.WeakKeyDictionary[ActiveRun, _Noted] = weakref.WeakKeyDictionary()


def note_start(body: Call, options: Mapping[str, Any]) -> None:
    """`options` are `Popen`'s. If they are wrong, that is for it to say."""
    run, call = body.run, body.outermost
    if run.scheduler.over or over_http(call.type, call.name):
        return
    with contextlib.suppress(OSError, TypeError, ValueError, LookupError, AttributeError, RecursionError):
        start, reach = Start.of(options, os.getcwd()), Reach(run.folders[0], _MOST_FILES)
        start.add_to(reach)
        table = Table(dict(_rows(run, reach)), cwd=name_of(reach.root, start.cwd), is_cut=reach.is_cut)
        table.folders = {name_of(reach.root, path): how for path, how in reach.folders.items()}
        noted = _noted.setdefault(run, _Noted())
        if _note_end not in run.before_end:
            run.before_end.append(_note_end)
        if len(noted.starts) < _MOST_COMMANDS:
            noted.starts[start] = None
        noted.digests |= {name: row.digest for name, row in table.files.items()}
        if table != Table():
            run.mark(call.task, MARK, call=call.seq, files=run.loggable(str(table)))


def _note_end(run: ActiveRun) -> None:
    """What the run itself leaves in a file is no edit."""
    noted, reach = _noted[run], Reach(run.folders[0], _MOST_FILES)
    with contextlib.suppress(OSError, ValueError, RecursionError):
        for start in list(noted.starts):
            start.add_to(reach)
    for name in list(noted.digests):
        reach.found.setdefault(os.path.normpath(os.path.join(reach.root, name)), How.NAMED)
    if files := {name: row for name, row in _rows(run, reach) if noted.digests.get(name) != row.digest}:
        run.mark(run.scheduler.main.task, MARK, files=run.loggable(str(Table(files))))


def _rows(run: ActiveRun, reach: Reach) -> Iterator[tuple[str, Row]]:
    now = real.time()
    for path, how in reach.found.items():
        status = status_of(path)
        digest = reach.contents.digest(path, status, LARGEST if how is How.NAMED else LARGEST_UNNAMED)
        yield name_of(reach.root, path), Row(how, digest, bool(status and run.began < status.st_mtime <= now))


def name_of(root: str, path: str) -> str:
    return "." if path == root else path.removeprefix(f"{root}/")
