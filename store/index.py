"""A cache of what listing a store needs from each run. Losing it loses nothing."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from redrive.store.chain import FORMAT, Damaged
from redrive.store.errors import RedriveError
from redrive.store.folders import RUNS, FolderLock
from redrive.store.log import Log, open_run
from redrive.store.pages import DATA
from redrive.store.state import STATE, read_state

INDEX = "index"
_PARTIAL = "index.partial"


@attrs.frozen
class Listing:
    """A run with either its summary or the reason that it cannot be read."""

    id: str
    summary: dict[str, Any] | None = None
    error: str | None = None


def made(folder: Path) -> int:
    """When a run was made or imported. A damaged run has its place too, or `last` would skip it."""
    try:
        return read_state(folder).made
    except (Damaged, RedriveError, OSError):
        with contextlib.suppress(OSError):
            return folder.stat().st_mtime_ns
        return 0


def listings(
    store: Path, ids: list[str], summarize: Callable[[Log], dict[str, Any]], version: int
) -> list[Listing]:
    cached = _load(store)
    kept: dict[str, Any] = {}
    found: list[tuple[int, str, Listing]] = []
    for id in ids:
        folder = store / RUNS / id
        stamp = _stamp(folder, version)
        entry = cached.get(id)
        if entry is not None and entry["stamp"] == stamp:
            kept[id] = entry
        else:
            entry = {"stamp": stamp, "made": made(folder)}
            try:
                with open_run(folder) as log:
                    # Through JSON, so that a summary is the same whether it was cached or not.
                    entry["summary"] = json.loads(json.dumps(summarize(log)))
                    if not log.active:
                        kept[id] = entry
            except RedriveError as error:
                if folder.exists():
                    found.append((entry["made"], id, Listing(id, error=str(error))))
                continue
        found.append((entry["made"], id, Listing(id, entry["summary"])))
    if kept != cached:
        with contextlib.suppress(OSError), FolderLock(store):
            # A run that was removed meanwhile must not come back into the index.
            _save(store, {id: entry for id, entry in kept.items() if (store / RUNS / id).exists()})
    return [listing for _, _, listing in sorted(found, key=lambda item: item[:2])]


def forget(store: Path, id: str) -> None:
    with FolderLock(store):
        entries = _load(store)
        entries.pop(id, None)
        # Deleting comes first: it works on a full disk, and on an index too damaged to edit.
        for name in (INDEX, _PARTIAL):
            (store / name).unlink(missing_ok=True)
        if entries:
            with contextlib.suppress(OSError):
                _save(store, entries)


def _stamp(folder: Path, version: int) -> list[int]:
    """Changes whenever the run's files do."""
    stamp = [FORMAT, version]
    for path in (folder, folder / DATA, folder / STATE):
        with contextlib.suppress(OSError):
            status = path.stat()
            stamp += (status.st_size, status.st_ctime_ns)
    return stamp


def _load(store: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        digest, _, body = (store / INDEX).read_bytes().partition(b"\n")
        if digest == hashlib.sha256(body).hexdigest().encode():
            return dict(json.loads(body))
    return {}


def _save(store: Path, entries: dict[str, Any]) -> None:
    body = json.dumps(entries, separators=(",", ":")).encode()
    with open(os.open(store / _PARTIAL, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(hashlib.sha256(body).hexdigest().encode() + b"\n" + body)
    (store / _PARTIAL).replace(store / INDEX)
