"""Keeps the index's rows in step with the folder of runs. Nothing here opens a log."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from redrive.store.disk import changes
from redrive.store.disk.folders import RUNS
from redrive.store.disk.locks import store_lock
from redrive.store.disk.state import made
from redrive.store.ids import objection
from redrive.store.index import sqlite_file
from redrive.store.index.sqlite_file import Database

# A folder's time is coarse, so one that changed as lately as this may change again unseen.
_GRAIN_NS = 2_100_000_000


def sync(database: Database) -> None:
    """Gives each run a row, and marks as unsettled any that may have changed."""
    store = database.store
    with database.transaction() as db:
        noted = [id for id in changes.noted(store) if not objection(id)]
        renew(db, store, noted)
        now, status = time.time_ns(), os.stat(store / RUNS)
        stamp = f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        if fact(db, "folder") != stamp:
            # One string is several times quicker to fetch than 100,000 rows.
            [(known,)] = db.execute("SELECT coalesce(group_concat(id, '/'), '') FROM runs")
            differing = set(known.split("/"))
            differing.symmetric_difference_update(os.listdir(store / RUNS))
            renew(db, store, (id for id in differing if not objection(id)))
            if now - status.st_ctime_ns > _GRAIN_NS:
                set_fact(db, "folder", stamp)
        db.commit()
        for id in noted if database.on_disk else ():
            changes.clear(store, id)


def renew(db: sqlite3.Connection, store: Path, ids: Iterable[str]) -> None:
    for id in ids:
        if os.path.isdir(folder := store / RUNS / id):
            db.execute(
                "INSERT INTO runs (id, made) VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET made = excluded.made, settled = 0",
                (id, made(folder)),
            )
        else:
            _drop(db, id)


def _drop(db: sqlite3.Connection, id: str) -> None:
    for (n,) in db.execute("SELECT n FROM runs WHERE id = ?", (id,)).fetchall():
        db.execute("DELETE FROM terms WHERE run = ?", (n,))
        db.execute("DELETE FROM runs WHERE n = ?", (n,))


def fact(db: sqlite3.Connection, name: str) -> str | None:
    found = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return found[0] if found else None


def set_fact(db: sqlite3.Connection, name: str, value: str) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))


def last(store: Path) -> str | None:
    """The id of the newest run."""

    def newest(database: Database) -> str | None:
        sync(database)
        renewed = set[object]()
        with database.transaction() as db:
            while row := db.execute("SELECT id, made FROM runs ORDER BY made DESC, id DESC").fetchone():
                folder = store / RUNS / row[0]
                if folder.is_dir() and made(folder) == row[1]:
                    return str(row[0])
                if row in renewed:
                    raise sqlite3.DatabaseError("it is damaged")
                renewed.add(row)
                renew(db, store, [row[0]])
        return None

    return sqlite_file.using(store, newest)


def forget(store: Path, ids: list[str], *, rewrite: bool = False) -> None:
    """Drops the rows of removed runs. With `rewrite`, not a byte stays of any row that was ever dropped."""

    def drop(database: Database) -> None:
        with database.transaction() as db:
            for id in ids:
                _drop(db, id)
            # A namesake may have been made since.
            set_fact(db, "folder", "")
            db.commit()
            if rewrite:
                db.execute("VACUUM")

    for id in ids:
        changes.clear(store, id)
    with contextlib.suppress(OSError, sqlite3.Error):
        if (store / changes.INDEX).exists():
            return sqlite_file.on_disk(store, drop)
    # This works on a full disk, and on an index too damaged to edit.
    with store_lock(store):
        changes.discard_index(store)
