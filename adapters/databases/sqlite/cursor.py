"""SQLite cursors on a database on disk, whose statements and fetches are calls."""

import collections
import contextlib
import functools
import itertools
import re
import sqlite3
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.databases.sqlite import reach
from redrive.adapters.proxies import repeatable
from redrive.engine.run import isolation
from redrive.engine.run.calls import Effect, begin, current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.task import acting_as, here

# Rows that a loop over a cursor takes at a time.
_BATCH = 100
# Extended in ways that its stub forbids.
_Cursor: Any = sqlite3.Cursor


def query(connection: Any, name: str, effect: Effect, args: Any, body: Callable[[], Any]) -> Any:
    def checked() -> Any:
        if reach.of(connection).is_hollow:
            isolation.unless_sealed(isolation.refuse)("an SQLite connection with a file attached")
        return body()

    if here.task is None:
        return checked()
    is_safe = effect == "read" and not reach.has_functions(connection)
    call = begin("query", f"sqlite {name}", effect, lambda: args, is_safe=is_safe)
    return call.ask(checked) if call else checked()


@isolation.unless_sealed
def _refuse_stand_in(file: str) -> None:
    """A pool or a cache may keep a replay's connection, and what was then written to it would be lost."""
    raise sqlite3.ProgrammingError(
        f"A replay made this connection, so it does not reach {file}: connect again"
    )


def note_transaction(connection: Any, statement: object) -> None:
    """Tracks whether a transaction is open. A replay opens none, so a resume inside one has to be refused."""
    if not hasattr(connection, "replayed_transaction"):
        return
    word, words = sql.first_word(str(statement)), re.findall(r"\w+", str(statement).lower())
    is_implicit = word in ("insert", "update", "delete", "replace") and connection.isolation_level is not None
    is_released = word == "release" and words[-1] == connection.replayed_transaction
    if word in ("commit", "end") or (word == "rollback" and "to" not in words) or is_released:
        connection.replayed_transaction = None
    elif connection.replayed_transaction is None and (is_implicit or word in ("begin", "savepoint")):
        connection.replayed_transaction = words[-1] if word == "savepoint" else ""


class Cursor(_Cursor):  # type: ignore[misc]
    """A cursor that logs its statements and rows, and applies the row factory as the agent."""

    # Set while the last statement is the agent's: what the cursor would say of it.
    _facts: dict[str, Any] | None = None
    # A statement that the real cursor has not run, since it was replayed: its effect and its arguments.
    _replayed: tuple[Effect, tuple[Any, ...]] | None = None
    _fetched = 0
    # What a row raised that a loop has not come to yet.
    _error_ahead: Exception | None = None

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self._ahead: collections.deque[Any] = collections.deque()

    def _execute(self, method: Callable[..., Any], statement: Any, *parameters: Any) -> "Cursor":
        self._ahead.clear()
        self._replayed = self._error_ahead = None
        if file := getattr(self.connection, "stands_in_for", None):
            _refuse_stand_in(file)
        if clock := reach.of(self.connection).clock:
            clock.begin(is_one_statement=method.__name__ == "execute")
        if here.task is None:
            self._facts = None
            method(self, reach.sparing_files(self.connection, statement), *parameters)
            return self
        parameters = tuple(map(repeatable, parameters))

        name, effect, args = sql.describe(statement, {"parameters": parameters[0]} if parameters else {})

        def body() -> dict[str, Any]:
            self._replayed = None
            method(self, statement, *parameters)
            return self._real_facts()

        self._replayed, self._fetched = (effect, (statement, *parameters)), 0
        try:
            self._facts = query(self.connection, name, effect, args, body)
        finally:
            if self._replayed and (run := current_run()):
                run.prepare_to_go_live(lambda: self._attach_again(method, name, statement, *parameters))
        note_transaction(self.connection, statement)
        return self

    def _attach_again(self, method: Callable[..., Any], verb: str, statement: Any, *parameters: Any) -> None:
        """Repeats a replayed ATTACH for a resume, whose real connection runs none of what is replayed."""
        known, is_alone = reach.of(self.connection), method.__name__ == "execute"
        if is_alone and verb in ("attach", "detach") and not known.is_attached:
            # If it fails, it did then too.
            with acting_as(None), contextlib.suppress(sqlite3.Error):
                method(self, statement, *parameters)
        elif not (is_alone and verb == "vacuum") and reach.names_a_file(statement):
            known.is_hollow = True

    execute = functools.partialmethod(_execute, _Cursor.execute)
    executemany = functools.partialmethod(_execute, _Cursor.executemany)
    executescript = functools.partialmethod(_execute, _Cursor.executescript)

    def _run_replayed(self) -> None:
        """Runs the last query for real, in a run that was resumed between the query and its last row."""
        if self._replayed and self._facts and self._facts["columns"]:
            (effect, arguments), self._replayed = self._replayed, None
            if effect == "write" or reach.has_functions(self.connection):
                raise isolation.Refused("the rows that an SQLite statement returned are gone")
            _Cursor.execute(self, *arguments)
            for _ in range(self._fetched):
                _Cursor.fetchone(self)

    def _real_facts(self) -> dict[str, Any]:
        columns = super().description and [column[0] for column in super().description]
        return {"columns": columns, "rowcount": super().rowcount, "lastrowid": super().lastrowid}

    def _fact(self, name: str) -> Any:
        return (self._facts or read("sqlite cursor", self._real_facts, kind=Kind.EXACT))[name]

    rowcount = property(lambda self: self._fact("rowcount"))
    lastrowid = property(lambda self: self._fact("lastrowid"))

    @property
    def description(self) -> Any:
        return (columns := self._fact("columns")) and tuple((name, *[None] * 6) for name in columns)

    def _fetch(self, size: int | None, *, is_looping: bool = False) -> None:
        """Tops up the rows in hand. They are logged plain, and the row factory is the agent's code."""
        if size is not None and (size := size - len(self._ahead)) <= 0:
            return

        def body() -> tuple[list[Any], int]:
            factory, self.row_factory = self.row_factory, None  # type: ignore[has-type]
            try:
                self._run_replayed()
                error, self._error_ahead = self._error_ahead, None
                if error:
                    raise error
                if size is None:
                    rows = _Cursor.fetchall(self)
                else:
                    rows = self._read_ahead(size) if is_looping else _Cursor.fetchmany(self, size)
            finally:
                self.row_factory = factory
            return rows, self._real_facts()["rowcount"]

        rows, count = query(self.connection, "fetch", "read", {"size": size}, body)
        self._ahead += rows
        self._fetched += len(rows)
        if self._facts:
            self._facts["rowcount"] = count

    def _read_ahead(self, size: int) -> list[Any]:
        """A loop gets the rows before a bad one, and calls no function for a row that it does not come to."""
        rows: list[Any] = []
        size = 1 if reach.has_functions(self.connection) else size
        try:
            rows += itertools.islice(iter(functools.partial(_Cursor.fetchone, self), None), size)
        except Exception as error:
            if not rows:
                raise
            self._error_ahead = error
        return rows

    def _take(self, size: int | None) -> list[Any]:
        self._fetch(size)
        count = len(self._ahead) if size is None else min(size, len(self._ahead))
        rows, factory = [self._ahead.popleft() for _ in range(count)], self.row_factory
        if factory is None or not rows:
            return rows
        is_native = isinstance(factory, type) and issubclass(factory, sqlite3.Row)
        cursor = _cursor_with(tuple(self._fact("columns"))) if is_native else self
        return [factory(cursor, row) for row in rows]

    def fetchall(self) -> list[Any]:
        return self._take(None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        size = self.arraysize if size is None else size
        return self._take(None if size <= 0 and _means_all(size) else size)

    def fetchone(self) -> Any:
        return next(iter(self._take(1)), None)

    def __next__(self) -> Any:
        if not self._ahead:
            self._fetch(_BATCH if here.task else 1, is_looping=True)
        if not self._ahead:
            raise StopIteration
        return self._take(1)[0]


def _means_all(size: int) -> bool:
    """Whether this size fetches all rows. Newer Pythons give none for 0, and refuse a negative size."""
    with contextlib.closing(sqlite3.Connection(":memory:")) as empty:
        return bool(empty.execute("select 1").fetchmany(size))


@functools.lru_cache(256)
def _cursor_with(columns: tuple[str, ...]) -> Any:
    """Returns a real cursor with these columns, since a `Row` takes its names from one."""
    names = (name.replace('"', '""') for name in columns)
    with contextlib.closing(sqlite3.Connection(":memory:")) as empty:
        return empty.execute("select " + ", ".join(f'null as "{name}"' for name in names))
