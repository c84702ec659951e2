"""Tracks what an SQLite connection can reach: its own file, other files, Python functions and the clock.

SQLite has its own clock and random numbers. In a database in memory, which is agent state, they must be
reads.
"""

import contextlib
import datetime
import functools
import os
import re
import sqlite3
from typing import Any

import attrs

from redrive.adapters.databases import sql
from redrive.adapters.isolation import write_overlay
from redrive.engine.guard import client, notices
from redrive.engine.guard.client import Kind
from redrive.engine.run import isolation
from redrive.engine.run.calls import current_run
from redrive.scheduler.task import acting_as

_Cursor: Any = sqlite3.Cursor
_execute, _fetchall = _Cursor.execute, _Cursor.fetchall

_COMMENT = r"--[^\n]*|/\*.*?\*/"
_OPAQUE = rf"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|{_COMMENT}"""
_GAP = rf"(?:\s|{_COMMENT})*+"
# Quotes and comments match too, with no group, so that what is inside them is passed over.
_NAMING_A_FILE = re.compile(
    rf"(?P<verb>(?:^|;){_GAP}(?:attach\b{_GAP}(?:database\b)?+|vacuum\b(?:{_OPAQUE}|[^;])*?\binto\b))"
    rf"(?!{_GAP}(?:'(?::memory:)?'|\"(?::memory:)?\"){_GAP}as\b)(?P<file>(?:{_OPAQUE}|[^;])+?)(?=\bas\b|;|\Z)"
    rf"|{_OPAQUE}",
    re.IGNORECASE | re.DOTALL,
)
_DETERMINISTIC = 0x800


_CURRENT = {"current_timestamp": "%Y-%m-%d %H:%M:%S", "current_date": "%Y-%m-%d", "current_time": "%H:%M:%S"}
# Where each takes its time, which is now if it is left out.
_DATES = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}


@attrs.define
class Reach:
    """What is known of one connection. None stands for not known yet."""

    # "" is memory.
    file: str | None = None
    has_functions: bool | None = None
    # Whether a file was attached to it, so that its statements are calls even if it is in memory.
    is_attached: bool = False
    # Whether that was only replayed, so that the real connection lacks the file and all that followed.
    is_hollow: bool = False
    # In place of SQLite's own, if the agent opened it in memory.
    clock: "Clock | None" = None
    # The run and the tool whose body last changed it.
    changed_by: tuple[str, str] | None = None


# By address, since a connection takes no weak reference.
_known: dict[int, Reach] = {}


def of(connection: Any) -> Reach:
    return _known.get(id(connection)) or _known.setdefault(id(connection), Reach())


def notice_new(connection: Any) -> None:
    _known[id(connection)] = Reach(has_functions=False)


def _pragma(connection: Any, name: str) -> list[Any]:
    with acting_as(None):
        rows = _fetchall(_execute(_Cursor(connection), f"pragma {name}"))
    return [[each.decode() if isinstance(each, bytes) else each for each in row] for row in rows]


def file_of(connection: Any) -> str:
    """Returns the connection's own file, or else one that is attached."""
    known = of(connection)
    if known.file is None:
        # If it is closed or another thread's, the method itself will say so.
        with contextlib.suppress(sqlite3.Error):
            known.file = next((file for _, _, file in _pragma(connection, "database_list") if file), "")
    return known.file or ""


def has_functions(connection: Any) -> bool:
    """Whether it has a function not declared deterministic. Only through one can a SELECT change anything."""
    known = of(connection)
    if known.has_functions is None:
        with contextlib.suppress(sqlite3.Error):
            found = _functions(connection)
            # An SQLite from before 3.31 lists none.
            known.has_functions = not found or not found <= _sqlites_own()
    return known.has_functions is not False


def _functions(connection: Any) -> set[tuple[Any, ...]]:
    rows = _pragma(connection, "function_list")
    return {tuple(row) for row in rows if len(row) > 5 and not row[5] & _DETERMINISTIC}


@functools.cache
def _sqlites_own() -> set[tuple[Any, ...]]:
    with acting_as(None), contextlib.closing(sqlite3.Connection(":memory:")) as empty:
        return _functions(empty)


def names_a_file(statement: object) -> bool:
    """Whether the statement has an ATTACH or a VACUUM INTO."""
    if not isinstance(statement, str) or not ("attach" in (lower := statement.lower()) or "vacuum" in lower):
        return False
    return any(each["verb"] for each in _NAMING_A_FILE.finditer(statement))


def _without_files(connection: Any, statement: Any) -> Any:
    """Where no supervisor makes copies, the other files that a statement names become empty databases."""
    if client.lets_files_change or not isinstance(statement, str):
        return statement
    if (
        sql.describe(statement, {})[1] == "write"
        and (file := file_of(connection))
        and write_overlay.is_spared(file)
    ):
        isolation.refuse(f"changing {file}")
    if not names_a_file(statement):
        return statement
    of(connection).is_attached |= sql.first_word(statement) != "vacuum"
    notices.add(Kind.DROPPED, f"the file in the statement {' '.join(statement.split())[:200]!r}")
    # The name is still worked out, since it may take a parameter.
    return _NAMING_A_FILE.sub(
        lambda each: f"{each['verb']} substr({each['file']}\n, 1, 0) " if each["verb"] else each[0], statement
    )


# Gives a statement in the form in which code outside the agent's tasks may run it.
sparing_files = isolation.unless_sealed(lambda connection, statement: statement, _without_files)


@attrs.define
class Clock:
    """The time that SQL functions see. It stands still during a statement, as SQLite's does."""

    _is_held: bool = False
    _last: datetime.datetime | None = None

    def begin(self, *, is_one_statement: bool) -> None:
        self._is_held, self._last = is_one_statement, None

    def now(self, form: str = "%Y-%m-%d %H:%M:%S.%f") -> str:
        # An old log has a read for each time that the clock was asked.
        if not (self._last and self._is_held and ((run := current_run()) is None or run.effect_rules)):
            self._last = datetime.datetime.now(datetime.UTC)
        return self._last.strftime(form)


@functools.cache
def _calculator() -> sqlite3.Connection:
    return sqlite3.Connection(":memory:", check_same_thread=False)


def _date(clock: Clock, name: str, *given: Any) -> Any:
    args, at = list(given), _DATES[name]
    if len(args) == at or (len(args) > at and str(args[at]).lower() == "now"):
        # The Z keeps a later 'utc' from shifting it, as with 'now'.
        args[at : at + 1] = [f"{clock.now()[:-3]}Z"]
    with acting_as(None):
        return _calculator().execute(f"select {name}({','.join('?' * len(args))})", args).fetchone()[0]


def _random() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def replace_clock_and_random(connection: Any) -> Clock:
    clock = Clock()
    define = functools.partial(sqlite3.Connection.create_function, connection)
    # A subclass may not have connected yet.
    with contextlib.suppress(sqlite3.Error):
        for name, form in _CURRENT.items():
            define(name, 0, functools.partial(clock.now, form))
        for name in _DATES:
            # As SQLite's own are, so that an index may use them.
            define(name, -1, functools.partial(_date, clock, name), deterministic=True)
        define("random", 0, _random)
        define("randomblob", 1, lambda size: os.urandom(max(int(size or 0), 1)))
    return clock
