"""Notes by which a writer tells the index that a run has changed, without opening the index.

A new id needs no note, since the index sees it in the folder of runs.
"""

import contextlib
import os
from pathlib import Path

INDEX = "index"
INDEX_SUM = "index.sum"
CHANGED = "changed"


def note(store: Path, id: str) -> None:
    if (store / INDEX).exists():
        try:
            (store / CHANGED).mkdir(0o700, exist_ok=True)
            (store / CHANGED / id).touch(0o600)
        except OSError:
            # Deleting works on a full disk.
            with contextlib.suppress(OSError):
                discard_index(store)


def noted(store: Path) -> list[str]:
    try:
        return os.listdir(store / CHANGED)
    except FileNotFoundError:
        return []


def clear(store: Path, id: str) -> None:
    (store / CHANGED / id).unlink(missing_ok=True)


def discard_index(store: Path) -> None:
    for name in (f"{INDEX}-journal", f"{INDEX}.partial", INDEX, INDEX_SUM):
        (store / name).unlink(missing_ok=True)
