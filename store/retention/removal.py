"""Removes runs from a store: their folders and their rows in the index, leaving only a tombstone."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from redrive.store.disk import folders, startup_marks
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.index import sync
from redrive.store.remote import marks
from redrive.store.retention import tombstones
from redrive.store.writing.sink import cause


class Needed(RedriveError):
    """A start-up run cannot be removed, since others would no longer replay."""


class Remove(Protocol):
    """The function that `removing` gives, which deletes one run."""

    def __call__(self, id: str, check: Callable[[], None] = ...) -> None:
        """`check` is called when the run can no longer change, and may raise to keep it."""


@contextlib.contextmanager
def removing(store: Path) -> Iterator[Remove]:
    removed: list[str] = []
    with _failing("Runs"):
        places = marks.destinations(store)

    followers = functools.cache(lambda: startup_marks.followers(store))

    def remove(id: str, check: Callable[[], None] = lambda: None) -> None:
        folder = store / RUNS / id
        with _failing(f"Run {id}"), folders.at_rest(folder):
            check()
            if startup_marks.is_startup(folder):
                # In this order, since a server may log one more run and then stop.
                if startup_marks.is_in_use(folder):
                    raise Needed(f"Run {id} is the start-up of a server that is running: stop that first.")
                if left := [each for each in followers().get(id, ()) if (store / RUNS / each).exists()]:
                    others = f" and {len(left) - 1:,} more" * (len(left) > 1)
                    raise Needed(f"Run {id} is the start-up of run {left[0]}{others}: remove those first.")
            entry = tombstones.entry_for(folder, places)
            is_entered = tombstones.add(store, entry)
            folders.delete(store, id)
        removed.append(id)
        if not is_entered:
            # The disk was full, and has room now.
            tombstones.add(store, entry)

    try:
        yield remove
    finally:
        if removed:
            with _failing("What the index has of removed runs"):
                folders.sweep(store)
                sync.forget(store, removed)


@contextlib.contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RedriveError(f"{what} cannot be removed: {cause(error)}.") from error
