"""`redrive scrub`, and what `export` and `pin` say when their copy hides more than the stored run does."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

import click

from redrive.cli.options import run_argument, store_option
from redrive.cli.terminal import echo, inert
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.store.log import Log
    from redrive.store.runs import Store
    from redrive.store.writing import amending


@click.command()
@run_argument
@store_option
@click.option("--secret", "patterns", metavar="REGEX", multiple=True, help="Also hide whatever matches.")
@click.option("--found", metavar="PLACE", multiple=True, help="Also hide the secret that a fork found there.")
def scrub(run: str, store: str | None, patterns: tuple[str, ...], found: tuple[str, ...]) -> None:
    from redrive._settings import settings
    from redrive.engine.secrets.logged.rescan import rescan
    from redrive.store.disk.folders import RUNS, is_held
    from redrive.store.index import sync
    from redrive.store.remote import marks
    from redrive.store.writing.writer import amend_at_rest

    opened = (chosen := settings(store, patterns)).store
    with opened.open(run) as log:
        id, was_signed, folder = log.id, bool(log.signature), opened.path / RUNS / log.id
        if not marks.is_in(opened.path, log):
            raise RedriveError(f"{run} is not in {opened.path}. To clear a bundle, export it to another.")
    if is_held(folder):
        raise RedriveError(f"Run {id} is still being written: stop its process first.")

    def plan() -> amending.Amendment | None:
        with opened.open(id) as log:
            return rescan(log, chosen.secrets, found)

    if not amend_at_rest(opened.path, id, plan, is_own=False):
        return echo(inert(f"Run {id} has no secret that redrive can find, and is left as it is."))
    sync.forget(opened.path, [id], rewrite=True)
    with opened.open(id) as log:
        echo(inert(f"Took secrets out of {_last_amended(log)} of run {id}. Its head is now {log.head}."))
        if was_signed:
            echo("It is signed again." if log.signature else "Its signature no longer fits, and is gone.")
    for copy in marks.copies(folder, marks.destinations(opened.path)):
        echo(inert(f"{copy} may still have them: ship or pin the run again to replace it."))


def notes_on_copy(store: Store, original: Log, copy: Log) -> list[str]:
    """The lines that tell the user of secrets taken out of `copy`, if any were."""
    from redrive.store.remote import marks

    if copy is original:
        return []
    notes = [f"Secrets were taken out of {_last_amended(copy)} of the copy of run {original.id}."]
    if original.signature:
        notes.append("The run's signature does not cover that copy, which has none.")
    if marks.is_in(store.path, original):
        notes.append(f"To take them out of the store too: redrive scrub {shlex.quote(original.id)}")
    return notes


def _last_amended(log: Log) -> str:
    from redrive.store.writing import amending

    return amending.events_named(amending.amendments(log)[-1]["events"])
