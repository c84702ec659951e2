"""SQLite has a clock and dice of its own. In a database in memory, which is agent state, they are reads."""

import contextlib
import datetime
import functools
import os
import sqlite3
from typing import Any

from redrive.scheduler.task import acting_as

_CURRENT = {"current_timestamp": "%Y-%m-%d %H:%M:%S", "current_date": "%Y-%m-%d", "current_time": "%H:%M:%S"}
# Where each takes its time, which is now if it is left out.
_DATES = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}


def _now(form: str = "%Y-%m-%d %H:%M:%S.%f") -> str:
    return datetime.datetime.now(datetime.UTC).strftime(form)


@functools.cache
def _calculator() -> sqlite3.Connection:
    return sqlite3.Connection(":memory:", check_same_thread=False)


def _date(name: str, *given: Any) -> Any:
    args, at = list(given), _DATES[name]
    if len(args) == at or (len(args) > at and str(args[at]).lower() == "now"):
        # The Z keeps a later 'utc' from shifting it, as with 'now'.
        args[at : at + 1] = [f"{_now()[:-3]}Z"]
    with acting_as(None):
        return _calculator().execute(f"select {name}({','.join('?' * len(args))})", args).fetchone()[0]


def _random() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def replace_in(connection: Any) -> None:
    define = functools.partial(sqlite3.Connection.create_function, connection)
    # A subclass may not have connected yet.
    with contextlib.suppress(sqlite3.Error):
        for name, form in _CURRENT.items():
            define(name, 0, functools.partial(_now, form))
        for name in _DATES:
            # As SQLite's own are, so that an index may use them.
            define(name, -1, functools.partial(_date, name), deterministic=True)
        define("random", 0, _random)
        define("randomblob", 1, lambda size: os.urandom(max(int(size or 0), 1)))
