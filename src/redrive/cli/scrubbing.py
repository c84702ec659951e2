"""`redrive scrub`, and what other commands say when they hide more than a stored run does."""

import shlex
from collections.abc import Sequence

from redrive._settings import Settings
from redrive.cli.terminal import echo, inert
from redrive.engine.secrets.logged.rescan import rescan
from redrive.store.disk import marks
from redrive.store.disk.folders import RUNS, is_held
from redrive.store.errors import RedriveError
from redrive.store.index import sync
from redrive.store.runs import Log, Store
from redrive.store.writing import amending
from redrive.store.writing.writer import amend_at_rest


def scrub(chosen: Settings, run: str, found: Sequence[str]) -> None:
    store = chosen.store
    with store.open(run) as log:
        id, was_signed, folder = log.id, bool(log.signature), store.path / RUNS / log.id
        if not marks.is_in(store.path, log):
            raise RedriveError(f"{run} is not in {store.path}. To clear a bundle, export it to another.")
    if is_held(folder):
        raise RedriveError(f"Run {id} is still being written: stop its process first.")

    def plan() -> amending.Amendment | None:
        with store.open(id) as log:
            return rescan(log, chosen.secrets, found)

    if not amend_at_rest(store.path, id, plan, is_own=False):
        return echo(inert(f"Run {id} has no secret that redrive can find, and is left as it is."))
    sync.forget(store.path, [id], rewrite=True)
    with store.open(id) as log:
        echo(inert(f"Took secrets out of {_last_amended(log)} of run {id}. Its head is now {log.head}."))
        if was_signed:
            echo("It is signed again." if log.signature else "Its signature no longer fits, and is gone.")
    for copy in marks.copies(folder, marks.destinations(store.path)):
        echo(inert(f"{copy} may still have them: ship or pin the run again to replace it."))


def notes_on(store: Store, original: Log, copy: Log) -> list[str]:
    """Nothing, unless `copy` was amended on its way out."""
    if copy is original:
        return []
    notes = [f"Secrets were taken out of {_last_amended(copy)} of the copy of run {original.id}."]
    if original.signature:
        notes.append("The run's signature does not cover that copy, which has none.")
    if marks.is_in(store.path, original):
        notes.append(f"To take them out of the store too: redrive scrub {shlex.quote(original.id)}")
    return notes


def _last_amended(log: Log) -> str:
    return amending.events_named(amending.amendments(log)[-1]["events"])
