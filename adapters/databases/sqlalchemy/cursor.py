"""The agent's cursor. A statement is one call, whose answer has its rows unless they are streamed."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.databases import sql, values
from redrive.adapters.databases.sqlalchemy import dialects
from redrive.adapters.databases.sqlalchemy.asking import ask, noting, request
from redrive.adapters.proxies import leak, repeatable
from redrive.adapters.seams import Request, agents_run
from redrive.engine.run import isolation
from redrive.scheduler.task import acting_as

# Rows that are taken ahead from a driver that works each one out when asked, as SQLite's does.
_BATCH = 100
Answer = dict[str, Any]


class Cursor:
    """A DB-API cursor over a `Checkout`. Only the bodies of its calls make and use the driver's own."""

    # What SQLAlchemy or the user sets goes into `__dict__`, and from there to the driver's cursor.
    __slots__ = (
        *("__dict__", "__weakref__", "_ahead", "_asked", "_error_ahead", "_has_more", "_is_streamed"),
        *("_make", "_real", "_taken", "connection", "description", "lastrowid", "rowcount"),
    )
    arraysize = 1

    def __init__(self, checkout: Any, make: Callable[[], Any], *, is_streamed: bool) -> None:
        self.connection, self._make, self._is_streamed = checkout, make, is_streamed
        self._real: Any = None
        self.description: Any = None
        self.lastrowid: Any = None
        self.rowcount = -1
        self._asked: Request | None = None
        # The rows in hand, how many the driver has given, and whether it may have more.
        self._ahead: collections.deque[Any] = collections.deque()
        self._taken, self._has_more = 0, False
        # What a row raised that the agent has not come to yet.
        self._error_ahead: Exception | None = None

    def real(self) -> Any:
        if self._real is None:
            self._real = self._make()
        for name, value in vars(self).items():
            setattr(self._real, name, value)
        return self._real

    # Statements

    def execute(self, statement: Any, *parameters: Any) -> "Cursor":
        self.send(statement, parameters, lambda real: real.execute(statement, *parameters))
        return self

    def executemany(self, statement: Any, rows: Any) -> "Cursor":
        rows = repeatable(rows)
        self.send(statement, (rows,), lambda real: real.executemany(statement, rows))
        return self

    def send(self, text: Any, parameters: tuple[Any, ...], execute: Callable[[Any], Any]) -> None:
        """Makes the call for a statement, which `execute` sends through the driver's cursor."""
        given = {"parameters": _plain(parameters[0])} if parameters and parameters[0] else {}
        statement, args = sql.describe_fully(text, given)
        if statement.effect == "write" and sql.is_reflecting(args["sql"]):
            statement = statement._replace(effect="read", is_plain=True)
        name, effect = statement.word, statement.effect

        def body() -> Answer:
            execute(real := self.real())
            return self._take(self._first_batch(real, effect), is_ahead=True)

        self._ahead.clear()
        self._taken, self._has_more, self._error_ahead = 0, False, None
        self._asked = request(name, effect, args, is_safe=self.connection.is_safe(statement))
        try:
            self._ask(noting(self._asked, lambda: self.connection.sending(statement)), body)
        finally:
            self.connection.sent(statement)

    def _first_batch(self, real: Any, effect: str) -> int | None:
        """How many rows to take at once, which must be no more than can be had without a side effect."""
        dialect = self.connection.engine.dialect
        if self._is_streamed:
            return 0
        if dialect.is_async or effect == "write" or real.rowcount >= 0:
            return None
        return 0 if dialects.has_functions(dialect, self.connection.real()) else _BATCH

    def _take(self, size: int | None, *, is_ahead: bool) -> Answer:
        """As the world. Rows that are taken ahead keep their error for when the agent comes to it."""
        real, rows = self._real, list[Any]()
        description = real.description
        if not is_ahead:
            rows += real.fetchall() if size is None else real.fetchmany(size)
        elif description:
            try:
                rows += itertools.islice(iter(real.fetchone, None), size)
            except Exception as error:
                self._error_ahead = error
        has_more = self._error_ahead is not None or (size is not None and len(rows) >= size)
        return {
            "columns": description or real.description,
            "cursor": real,
            "rows": rows,
            "rowcount": real.rowcount,
            "lastrowid": getattr(real, "lastrowid", None),
            "more": has_more and bool(description or self._is_streamed),
        }

    def _ask(self, request: Request, body: Callable[[], Answer]) -> None:
        if agents_run():
            answer = ask(self.connection.engine.dialect, request, body, _pack, _unpack)
        else:
            answer = body()
        self.description, self.rowcount = answer["columns"], answer["rowcount"]
        self.lastrowid, self._has_more = answer["lastrowid"], answer["more"]
        self._ahead += answer["rows"]
        self._taken += len(answer["rows"])

    # Rows

    def _fetch(self, size: int | None, *, is_ahead: bool = False) -> None:
        assert self._asked

        def body() -> Answer:
            error, self._error_ahead = self._error_ahead, None
            if error:
                raise error
            if self._real is None:
                raise isolation.Refused("the rest of the rows that a statement returned are gone")
            return self._take(size, is_ahead=is_ahead)

        # With its statement, so that it is matched in any order.
        args = self._asked.args | {"after": self._taken, "size": size}
        self._ask(request("fetch", args=args, is_safe=self._asked.is_safe), body)

    def _may_give(self) -> bool:
        """If the statement has no rows at all, it is for the driver to say what a fetch does."""
        return self._has_more or (self._asked is not None and self.description is None)

    def fetchall(self) -> list[Any]:
        if self._may_give():
            self._fetch(None)
        rows = list(self._ahead)
        self._ahead.clear()
        return rows

    def fetchmany(self, size: int | None = None) -> list[Any]:
        size = self.arraysize if size is None else size
        if self._may_give() and size > len(self._ahead):
            self._fetch(size - len(self._ahead))
        return [self._ahead.popleft() for _ in range(min(size, len(self._ahead)))]

    def fetchone(self) -> Any:
        if not self._ahead and self._may_give():
            is_ahead = (
                self._taken >= _BATCH and not self._is_streamed and bool(self._asked and self._asked.is_safe)
            )
            self._fetch(_BATCH if is_ahead else 1, is_ahead=is_ahead)
        if not self._ahead and self._has_more:
            # The very next row has an error.
            self._fetch(1)
        return self._ahead.popleft() if self._ahead else None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    # Its end

    def close(self) -> None:
        def body() -> None:
            if self._real is not None:
                self._real.close()

        dialect, was_sent, self._asked = self.connection.engine.dialect, self._asked, None
        self._ahead.clear()
        self._has_more = False
        if dialect.driver == "psycopg":
            # It alone forgets this, and SQLAlchemy reads it late after an INSERT.
            self.rowcount = -1
        if self._is_streamed and was_sent and agents_run():
            ask(dialect, request("close cursor"), body)
        elif self._is_streamed or not dialect.is_async:
            # An async one has given all its rows, and could not wait to be closed.
            with acting_as(None):
                body()

    async def _async_soft_close(self) -> None:
        """SQLAlchemy asks for this once an async cursor's rows are in hand, as they are."""

    def __enter__(self) -> "Cursor":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Cursor.__slots__:
            raise AttributeError(name)
        leak(f"using .{name} of a cursor from SQLAlchemy's pool")
        return getattr(self.real(), name)


def _plain(parameters: Any) -> Any:
    return values.pack(list(parameters) if type(parameters) is tuple else parameters)


def _pack(answer: Answer) -> Answer:
    """Leaves out what is usual."""
    packed = {"rowcount": answer["rowcount"]}
    if columns := answer["columns"]:
        names, types = values.pack_columns(columns, answer["cursor"])
        rows = values.pack_rows(answer["rows"])
        packed |= {"columns": list(names), "types": types, "rows": rows}
        sql.learn_secrets(names, rows)
    if answer["lastrowid"] is not None:
        packed["lastrowid"] = answer["lastrowid"]
    if answer["more"]:
        packed["more"] = True
    return packed


def _unpack(packed: Answer) -> Answer:
    columns = packed.get("columns")
    return {
        "columns": columns and values.unpack_columns(columns, packed["types"]),
        "rows": values.unpack_rows(packed.get("rows", [])),
        "rowcount": packed["rowcount"],
        "lastrowid": packed.get("lastrowid"),
        "more": packed.get("more", False),
    }
