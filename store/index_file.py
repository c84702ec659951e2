"""The index's SQLite file, which may be missing, damaged, read-only or in use by other processes.

SQLite and not LMDB, because damage is an error and no crash, and what is deleted can be overwritten.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import attrs

from redrive.store.changes import INDEX, discard_index
from redrive.store.locks import store_lock

_LAYOUT = 1
_SCHEMA = f"""
PRAGMA page_size = 1024;
BEGIN;
CREATE TABLE runs (
    n INTEGER PRIMARY KEY, id TEXT UNIQUE, made INTEGER, settled INTEGER DEFAULT 0,
    started REAL, stamp TEXT, checksum INTEGER, body BLOB
);
CREATE INDEX by_made ON runs (made, id);
CREATE INDEX by_start ON runs (started);
CREATE INDEX unsettled ON runs (id) WHERE NOT settled;
CREATE TABLE terms (term INTEGER, run INTEGER, PRIMARY KEY (term, run)) WITHOUT ROWID;
CREATE INDEX by_run ON terms (run);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
PRAGMA user_version = {_LAYOUT};
COMMIT;
"""
# With these the file is sound, but cannot be written.
_NO_DAMAGE = ("READONLY", "FULL", "IOERR", "CANTOPEN", "PERM", "BUSY", "LOCKED")

_T = TypeVar("_T")


@attrs.frozen
class Database:
    store: Path
    _connection: sqlite3.Connection
    on_disk: bool

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        # The store's lock makes processes queue, where SQLite's own would have them poll and give up.
        with store_lock(self.store) if self.on_disk else contextlib.nullcontext(), self._connection:
            yield self._connection


def using(store: Path, job: Callable[[Database], _T]) -> _T:
    """Does `job` on the index; failing that, on a copy in memory. So it may be begun several times."""
    with contextlib.suppress(OSError, sqlite3.Error):
        try:
            return on_disk(store, job)
        except sqlite3.Error as error:
            if any(word in getattr(error, "sqlite_errorname", "") for word in _NO_DAMAGE):
                raise
            with store_lock(store):
                discard_index(store)
        return on_disk(store, job)
    with contextlib.suppress(OSError, sqlite3.Error), _connect(":memory:") as copy:
        with store_lock(store), _connect(f"{_uri(store)}?mode=ro") as original:
            original.backup(copy)
        return job(Database(store, _prepared(copy), on_disk=False))
    with _connect(":memory:") as empty:
        return job(Database(store, _prepared(empty), on_disk=False))


def discard_if_damaged(store: Path) -> None:
    """Reads all of it. Damage that raises no error could otherwise hide a run."""

    def check(database: Database) -> None:
        with database.transaction() as db:
            if db.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it is damaged")

    if (store / INDEX).exists():
        using(store, check)


def on_disk(store: Path, job: Callable[[Database], _T]) -> _T:
    with contextlib.ExitStack() as stack:
        with store_lock(store):
            if not (store / INDEX).exists():
                (store / INDEX).touch(0o600)
            connection = _prepared(stack.enter_context(_connect(f"{_uri(store)}?mode=rw")))
        return job(Database(store, connection, on_disk=True))


def _uri(store: Path) -> str:
    return (store / INDEX).absolute().as_uri()


@contextlib.contextmanager
def _connect(uri: str) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            yield connection
    except UnicodeDecodeError as error:
        # SQLite's own message quoted the damage.
        raise sqlite3.DatabaseError("it is damaged") from error


def _prepared(connection: sqlite3.Connection) -> sqlite3.Connection:
    [(layout,)] = connection.execute("PRAGMA user_version")
    if not layout:
        connection.executescript(_SCHEMA)
    elif layout != _LAYOUT:
        raise sqlite3.DatabaseError("another version of redrive laid it out")
    connection.execute("PRAGMA secure_delete = ON")
    return connection
