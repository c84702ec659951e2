"""SQLite has a clock and dice of its own. In a database in memory, which is agent state, they are reads."""

import contextlib
import datetime
import functools
import os
import sqlite3
from typing import Any

import attrs

from redrive.engine.calls import current_run
from redrive.scheduler.task import acting_as

_CURRENT = {"current_timestamp": "%Y-%m-%d %H:%M:%S", "current_date": "%Y-%m-%d", "current_time": "%H:%M:%S"}
# Where each takes its time, which is now if it is left out.
_DATES = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}


@attrs.define
class Clock:
    """Stands still during a statement, as SQLite's does."""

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


def replace_in(connection: Any) -> Clock:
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
