"""Removes runs from a store: their folders and their rows in the index, leaving only a tombstone."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from redrive.store.disk import folders
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.index import sync
from redrive.store.remote import marks
from redrive.store.retention import tombstones
from redrive.store.writing.sink import cause


class Remove(Protocol):
    """The function that `removing` gives, which deletes one run."""

    def __call__(self, id: str, check: Callable[[], None] = ...) -> None:
        """`check` is called when the run can no longer change, and may raise to keep it."""


@contextlib.contextmanager
def removing(store: Path) -> Iterator[Remove]:
    removed: list[str] = []
    with _failing("Runs"):
        places = marks.destinations(store)

    def remove(id: str, check: Callable[[], None] = lambda: None) -> None:
        folder = store / RUNS / id
        with _failing(f"Run {id}"), folders.at_rest(folder):
            check()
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
