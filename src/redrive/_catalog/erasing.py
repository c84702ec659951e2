"""Removes every run with some tags, every run made from one, and all that the store knows of them."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from redrive._catalog.listing import find
from redrive.store import files
from redrive.store.disk import folders
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.index import sync
from redrive.store.remote import marks
from redrive.store.retention import tombstones
from redrive.store.retention.tombstones import Tombstone
from redrive.store.runs import Store


@attrs.frozen
class Removed:
    """A run that `erase` removed, or would."""

    run: str
    # None if it had the tags itself.
    made_from: str | None


@attrs.define
class Erased:
    """The report of `erase`: what it removed, and what may be left."""

    removed: list[Removed] = attrs.Factory(list)
    # Why, by run.
    remaining: dict[str, str] = attrs.Factory(dict)
    # Any of these may have the tags.
    unreadable: dict[str, str] = attrs.Factory(dict)
    # Bundles that `ship` and `pin` wrote, of these runs and of any that were removed earlier.
    copies: list[str] = attrs.Factory(list)
    # Destinations that may hold more, of runs that were pruned too long ago to be remembered.
    look_in: list[str] = attrs.Factory(list)


def erase(
    store: Store,
    tags: Mapping[str, str],
    *,
    dry_run: bool = False,
    on_backlog: Callable[[int], object] = lambda runs: None,
    report: Callable[[Erased], object] = lambda erased: None,
) -> Erased:
    """Erases the runs with `tags`. Safe to interrupt and repeat: `report` gets the copies before the store
    forgets them.
    """
    if not tags:
        raise RedriveError("erase needs --tag K=V.")
    runs, places = find(store, on_backlog=on_backlog), marks.destinations(store.path)
    doomed, entries = _family(store, runs, tags, places)
    erased = Erased(look_in=list(places.values()) if (store.path / tombstones.TRIMMED).exists() else [])
    with store.removing() as remove:
        for run in doomed:
            try:
                if dry_run:
                    folders.at_rest(store.path / RUNS / run.run).release()
                else:
                    remove(run.run)
                erased.removed.append(run)
            except RedriveError as error:
                if (store.path / RUNS / run.run).exists():
                    erased.remaining[run.run] = str(error)
    if not dry_run:
        # Removing has left tombstones for them, with any copy that was made in the meantime.
        entries += _family(store, [], tags, places, entries)[1]
    erased.copies = sorted({copy for entry in entries for copy in entry.copies})
    erased.unreadable = {run["id"]: run["error"] for run in runs if "error" in run}
    report(erased)
    if not dry_run and store.path.is_dir():
        _drop_progress(store.path, {run.run for run in doomed})
        folders.sweep(store.path)
        sync.forget(store.path, [], rewrite=True)
        # Until the last of them is gone, these may be all that ties it to the tags.
        tombstones.drop(store.path, [] if erased.remaining else entries)
    return erased


def _family(
    store: Store,
    runs: Sequence[dict[str, Any]],
    tags: Mapping[str, str],
    places: dict[str, str],
    known: Sequence[Tombstone] = (),
) -> tuple[list[Removed], list[Tombstone]]:
    """Finds the tagged runs and their descendants, by head: an id may be changed on import, or used again."""
    hashes = {tombstones.tag_hash(*tag) for tag in tags.items()}
    children = defaultdict[str | None, list[Removed | Tombstone]](list)
    waiting: list[Removed | Tombstone] = list(known)
    for entry in tombstones.read(store.path):
        (waiting if hashes <= set(entry.tags) else children[entry.parent]).append(entry)
    for run in runs:
        if tags.items() <= {*run.get("tags", {}).items(), *map(tuple, run.get("earlier_tags", ()))}:
            waiting.append(Removed(run["id"], None))
        for head, id in run.get("made_from", {}).items():
            children[tombstones.short(head)].append(Removed(run["id"], id))
    doomed, entries = dict[str, Removed](), []
    # The list grows as it is walked.
    for member in waiting:
        if isinstance(member, Removed):
            doomed.setdefault(member.run, member)
            member = tombstones.entry_for(store.path / RUNS / member.run, places)
        entries.append(member)
        waiting += (child for head in member.heads for child in children.pop(head, ()))
    return list(doomed.values()), entries


def _drop_progress(store: Path, erased: set[str]) -> None:
    """Deletes the files of an interrupted eval that quote an erased run. It keeps one for each rerun."""
    for folder in store.glob("evals/*/"):
        for file in folder.iterdir():
            golden = None
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                golden = json.loads(files.read_records(file, b"\n")[0])[0][0]
            if golden in erased or not (store / RUNS / file.stem).is_dir():
                file.unlink(missing_ok=True)
