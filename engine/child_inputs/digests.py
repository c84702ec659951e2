"""Logs a digest of each file that a child process may read, in an `inputs` mark, as the process starts."""

import contextlib
import os
import shlex
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from redrive.engine.child_inputs.contents import LARGEST, LARGEST_UNNAMED, status_of
from redrive.engine.child_inputs.possible_inputs import Certainty, PossibleInputs
from redrive.engine.logs.history import over_http
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call
from redrive.scheduler import real
from redrive.store import codec
from redrive.store.events import InputsMark, MarkType

MARK = MarkType.INPUTS
_MOST_FILES = 2000
_MOST_COMMANDS = 100


class Row(NamedTuple):
    """What is logged of one file."""

    how: Certainty
    digest: str
    # Whether the run had changed it by then.
    is_made: bool = False


@attrs.define
class Table:
    """The text of an `inputs` mark: a line for each file, and for each folder that was listed.

    A path is from the run's folder, unless it is absolute.
    """

    files: dict[str, Row] = attrs.Factory(dict)
    folders: dict[str, Certainty] = attrs.Factory(dict)
    cwd: str = "."
    # Whether a folder had more files than these.
    is_cut: bool = False

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{'cut' if self.is_cut else 'whole'} in {self.cwd}"
        yield from (f"{how.name.lower()} folder {path}" for path, how in self.folders.items())
        for path, (how, digest, is_made) in self.files.items():
            yield f"{how.name.lower()} {digest}{'+' * is_made} {path}"

    def add(self, mark: InputsMark) -> None:
        """Adds the lines of `mark`. A tool may start many processes, and a file's first digest counts."""
        for line in str(codec.to_json(mark.files)).split("\n"):
            with contextlib.suppress(KeyError, ValueError):
                how, what, path = line.split(" ", 2)
                if what == "in":
                    self.cwd, self.is_cut = path, self.is_cut or how == "cut"
                elif what == "folder":
                    self.folders[path] = max(Certainty[how.upper()], self.folders.get(path, Certainty.NEAR))
                else:
                    row = self.files.get(path) or Row(Certainty.NEAR, what.rstrip("+"), what.endswith("+"))
                    self.files[path] = row._replace(how=max(row.how, Certainty[how.upper()]))


class ProcessStart(NamedTuple):
    """How a process is started, as far as that decides which files it may read."""

    command: str | tuple[str, ...]
    cwd: str
    search: tuple[str, ...] = ()
    # A file that is its standard input.
    stdin: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], cwd: str) -> "ProcessStart":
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

    def add_to(self, reach: PossibleInputs) -> None:
        inside = (each for each in self.search if not os.path.isabs(each) or each.startswith(reach.root))
        reach.add_command(self.command, self.cwd, inside)
        if self.stdin:
            reach.add_file(os.path.normpath(self.stdin), self.cwd)


class _Noted:
    """The commands and digests that one run has logged, to be scanned again at its end."""

    def __init__(self) -> None:
        self.starts: dict[ProcessStart, None] = {}
        self.digests: dict[str, str] = {}


_noted: weakref.WeakKeyDictionary[ActiveRun, _Noted] = weakref.WeakKeyDictionary()


def note_start(body: Call, options: Mapping[str, Any]) -> None:
    """Logs the files of a process that `body` starts. If `options` are wrong, `Popen` will say so."""
    run, call = body.run, body.outermost
    if run.scheduler.over or over_http(call.type, call.name):
        return
    with contextlib.suppress(OSError, TypeError, ValueError, LookupError, AttributeError, RecursionError):
        start, reach = (
            ProcessStart.of(options, os.getcwd()),
            PossibleInputs(run.files.folders[0], _MOST_FILES),
        )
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
            run.mark(call.task, MarkType.INPUTS, call=call.seq, files=run.loggable(str(table)))


def _note_end(run: ActiveRun) -> None:
    """Logs the digests that have changed, since what the run itself leaves in a file is no edit."""
    noted, reach = _noted[run], PossibleInputs(run.files.folders[0], _MOST_FILES)
    with contextlib.suppress(OSError, ValueError, RecursionError):
        for start in list(noted.starts):
            start.add_to(reach)
    for name in list(noted.digests):
        reach.found.setdefault(os.path.normpath(os.path.join(reach.root, name)), Certainty.NAMED)
    if files := {name: row for name, row in _rows(run, reach) if noted.digests.get(name) != row.digest}:
        run.mark(run.scheduler.main.task, MarkType.INPUTS, files=run.loggable(str(Table(files))))


def _rows(run: ActiveRun, reach: PossibleInputs) -> Iterator[tuple[str, Row]]:
    now = real.time()
    for path, how in reach.found.items():
        status = status_of(path)
        digest = reach.contents.digest(path, status, LARGEST if how is Certainty.NAMED else LARGEST_UNNAMED)
        yield name_of(reach.root, path), Row(how, digest, bool(status and run.began < status.st_mtime <= now))


def name_of(root: str, path: str) -> str:
    return "." if path == root else path.removeprefix(f"{root}/")
