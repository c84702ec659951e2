"""The index's SQLite file, which may be missing, damaged, read-only or in use by other processes.

SQLite and not LMDB, because damage is an error and no crash, and what is deleted can be overwritten.
It does not notice all damage, though, so a checksum of the whole file lies beside it.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import attrs

from redrive.store.disk.changes import INDEX, INDEX_SUM, discard_index
from redrive.store.disk.locks import store_lock
from redrive.store.files import open_private

_LAYOUT = 2
_SCHEMA = f"""
PRAGMA page_size = 1024;
BEGIN;
CREATE TABLE runs (
    n INTEGER PRIMARY KEY, id TEXT UNIQUE, made INTEGER, settled INTEGER DEFAULT 0,
    started REAL, stamp TEXT, body BLOB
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
    """An open index, which is the store's own file or else a copy in memory."""

    store: Path
    _connection: sqlite3.Connection
    on_disk: bool

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        # The store's lock makes processes queue, where SQLite's own would have them poll and give up.
        with store_lock(self.store) if self.on_disk else contextlib.nullcontext():
            changes = self._connection.total_changes
            try:
                with self._connection:
                    yield self._connection
            finally:
                if self.on_disk and self._connection.total_changes != changes:
                    _write_sum(self.store)


def using(store: Path, job: Callable[[Database], _T]) -> _T:
    """Does `job` on the index, or failing that on a copy in memory. So `job` may be begun several times."""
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
            _check_sum(store)
            original.backup(copy)
        return job(Database(store, _prepared(copy), on_disk=False))
    with _connect(":memory:") as empty:
        return job(Database(store, _prepared(empty), on_disk=False))


def on_disk(store: Path, job: Callable[[Database], _T]) -> _T:
    with contextlib.ExitStack() as stack:
        with store_lock(store):
            if not (store / INDEX).exists():
                (store / INDEX).touch(0o600)
            connection = stack.enter_context(_connect(f"{_uri(store)}?mode=rw"))
            if (store / f"{INDEX}-journal").exists():
                # The first read undoes what a killed process had begun.
                connection.execute("PRAGMA user_version")
            if not (store / INDEX).stat().st_size:
                _prepared(connection)
                _write_sum(store)
            else:
                _check_sum(store)
                _prepared(connection)
        return job(Database(store, connection, on_disk=True))


def _sum(store: Path) -> bytes:
    checksum = 0
    with open(store / INDEX, "rb", buffering=0) as file:
        while piece := file.read(1 << 18):
            checksum = zlib.crc32(piece, checksum)
    return b"%08x" % checksum


def _write_sum(store: Path) -> None:
    """Writes the checksum in place, which needs no room. If that never happens, the index is rebuilt."""
    with contextlib.suppress(OSError), open_private(store / INDEX_SUM, 0) as file:
        file.write(_sum(store))
        file.truncate()


def _check_sum(store: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        if (store / INDEX_SUM).read_bytes() == _sum(store):
            return
    raise sqlite3.DatabaseError("it is damaged")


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
