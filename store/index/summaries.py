"""A cache of each run's summary, and of the terms that find it. Losing it loses nothing.

A row is *settled* if its run was readable and at rest. Every other row is made afresh for each question. A
settled row is checked against its run's files before it is given out.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from redrive.store.disk.folders import RUNS, is_held
from redrive.store.disk.pages import DATA
from redrive.store.disk.state import STATE, made
from redrive.store.errors import RedriveError
from redrive.store.format.chain import FORMAT
from redrive.store.ids import Listing
from redrive.store.index import sqlite_file, sync
from redrive.store.index.sqlite_file import Database
from redrive.store.log import Log, open_run

# Runs summarized between commits, so that an interrupted listing keeps most of its work.
_BATCH = 500
# Runs that pass one filter.
_COMMON = 10_000

Summary = dict[str, Any]


@attrs.frozen
class Question:
    """A query for runs: how to summarize one, and which to list."""

    summarize: Callable[[Log], Summary]
    # Raise it when `summarize` or `terms` changes.
    version: int = 0
    terms: Callable[[Summary], Iterable[str]] = lambda summary: ()
    # Only runs that have all of these terms, that started at or after this time, and the newest so many.
    having: Sequence[str] = ()
    since: float | None = None
    limit: int | None = None
    # Hears how many runs must be read before there is an answer.
    on_backlog: Callable[[int], object] = lambda runs: None
    # Hears of the runs that a filter cannot be tried on.
    on_unreadable: Callable[[list[str]], object] = lambda ids: None


class _Look(NamedTuple):
    """What one reading of a run found, ready to be stored as its row."""

    id: str
    stamp: str
    at_rest: bool
    started: float | None
    body: bytes
    terms: Iterable[str]


def listings(store: Path, question: Question) -> list[Listing]:
    return sqlite_file.using(store, lambda database: _Answering(database, question).answer())


class _Answering:
    """Answers one question, after summarizing the runs whose rows are out of date."""

    def __init__(self, database: Database, question: Question) -> None:
        self._database, self._question = database, question
        self._runs = os.path.join(database.store, RUNS)
        self._version = f"{FORMAT}.{question.version}"

    def answer(self) -> list[Listing]:
        sync.sync(self._database)
        with self._database.transaction() as db:
            if sync.fact(db, "version") != self._version:
                db.execute("UPDATE runs SET settled = 0")
                sync.set_fact(db, "version", self._version)
            stale = [id for (id,) in db.execute("SELECT id FROM runs WHERE NOT settled")]
        self._question.on_backlog(len(stale))
        fresh: set[str] = set()
        while True:
            for at in range(0, len(stale), _BATCH):
                looks = list(map(self._look, stale[at : at + _BATCH]))
                with self._database.transaction() as db:
                    for look in looks:
                        self._keep(db, look)
            fresh.update(stale)
            with self._database.transaction() as db:
                rows = self._select(db)
                unreadable = db.execute(
                    "SELECT id FROM runs WHERE NOT settled AND +started IS NULL"
                ).fetchall()
            stale = [row[0] for row in rows if row[0] not in fresh and row[1] != self._stamp(row[0])]
            if not stale:
                self._question.on_unreadable([id for (id,) in unreadable])
                return [Listing(id, *json.loads(body)) for id, *_, body in reversed(rows)]

    def _select(self, db: sqlite3.Connection) -> list[Any]:
        question = self._question
        values: list[float] = list(map(_number, question.having))
        # A rare filter leads to its runs. A common one is only tried, on the runs that the rest leave.
        tests = [
            "EXISTS (SELECT 1 FROM terms WHERE term = ? AND run = n)"
            if _is_common(db, "terms WHERE term = ?", term)
            else "n IN (SELECT run FROM terms WHERE term = ?)"
            for term in values
        ]
        if question.since is not None:
            is_common = _is_common(db, "runs WHERE started >= ?", question.since)
            tests.append("+started >= ?" if is_common else "likelihood(started >= ?, 0.001)")
            values.append(question.since)
        return db.execute(
            "SELECT id, stamp, body FROM runs "
            f"WHERE {' AND '.join([*tests, 'body NOT NULL'])} ORDER BY made DESC, id DESC LIMIT ?",
            (*values, -1 if question.limit is None else min(max(question.limit, 0), 1 << 62)),
        ).fetchall()

    def _stamp(self, id: str) -> str:
        """Changes whenever the run's files do."""
        try:
            data, state = os.stat(f"{self._runs}/{id}/{DATA}"), os.stat(f"{self._runs}/{id}/{STATE}")
        except (OSError, ValueError):
            return ""
        return f"{self._version} {data.st_size} {data.st_ctime_ns} {state.st_ctime_ns}"

    def _look(self, id: str) -> _Look:
        stamp = self._stamp(id)
        try:
            with open_run(Path(self._runs, id)) as log:
                summary = self._question.summarize(log)
        except RedriveError as error:
            return _Look(id, stamp, False, None, _json(None, str(error)), ())
        return _Look(id, stamp, not log.active, log.start.time, _json(summary), self._question.terms(summary))

    def _keep(self, db: sqlite3.Connection, look: _Look) -> None:
        id, folder = look.id, Path(self._runs, look.id)
        try:
            # Another process may have taken the note of a writer that came after the look.
            settled = not is_held(folder) and look.at_rest and look.stamp == self._stamp(id)
        except OSError:
            settled = False
        if not os.path.isdir(folder):
            return sync.renew(db, self._database.store, [id])
        when = made(folder)
        for (n,) in db.execute("SELECT n FROM runs WHERE id = ?", (id,)).fetchall():
            db.execute(
                "UPDATE runs SET made = ?, settled = ?, started = ?, stamp = ?, body = ? WHERE n = ?",
                (when, settled, look.started, look.stamp, look.body, n),
            )
            db.execute("DELETE FROM terms WHERE run = ?", (n,))
            db.executemany("REPLACE INTO terms VALUES (?, ?)", [(_number(term), n) for term in look.terms])


def _is_common(db: sqlite3.Connection, rows: str, value: float) -> bool:
    return bool(db.execute(f"SELECT 1 FROM {rows} LIMIT 1 OFFSET {_COMMON}", (value,)).fetchone())


def _json(*fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def _number(term: str) -> int:
    digest = hashlib.blake2b(term.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
