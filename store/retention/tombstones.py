"""A file with a tombstone for each removed run, so that `erase` can still find their copies."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from redrive.store import files
from redrive.store.disk.folders import LEDGER
from redrive.store.disk.locks import store_lock
from redrive.store.errors import RedriveError
from redrive.store.events import StartEvent, TagMark
from redrive.store.files import open_private, write_synced
from redrive.store.log import Log, open_run
from redrive.store.remote import marks
from redrive.store.writing.amending import earlier_heads

# Present once old entries have been dropped.
TRIMMED = "removed.trimmed"
_DIGITS = 16
_MAX_BYTES = 128 << 20


@attrs.frozen
class Tombstone:
    """What is kept of a removed run: whose it was, what it was made from, and where its copies went."""

    # Hashes of every tag that it ever had.
    tags: Sequence[str] = ()
    # After each of its blocks, since a run may grow after another was made from it.
    heads: Sequence[str] = ()
    parent: str | None = None
    copies: Sequence[str] = ()


def tag_hash(key: str, value: str) -> str:
    return hashlib.sha256(json.dumps([key, value]).encode()).hexdigest()[:_DIGITS]


def short(head: str) -> str:
    return head[:_DIGITS]


def _every_tag(log: Log) -> Iterator[tuple[str, str]]:
    for event in log.events():
        # A damaged run must be removable too, so the log has not been validated.
        if isinstance(event, StartEvent | TagMark) and isinstance(tags := getattr(event, "tags", None), dict):
            yield from tags.items()


def entry_for(folder: Path, places: dict[str, str]) -> Tombstone:
    entry = Tombstone()
    with contextlib.suppress(OSError):
        entry = Tombstone(copies=marks.copies(folder, places))
    with contextlib.suppress(RedriveError), open_run(folder) as log:
        parent = log.start.parent
        return Tombstone(
            sorted({tag_hash(*tag) for tag in _every_tag(log)}),
            [short(head) for head in (*log.heads(), *earlier_heads(log))],
            short(str(getattr(parent, "head", None))) if parent else None,
            entry.copies,
        )
    return entry


def add(store: Path, entry: Tombstone) -> bool:
    """Adds a tombstone, or returns False. One with no tag or parent is skipped: `erase` cannot find it."""
    try:
        if entry.tags or entry.parent:
            with store_lock(store), open_private(store / LEDGER, os.O_APPEND) as file:
                file.write(_line(entry))
    except OSError:
        return False
    return True


def read(store: Path) -> list[Tombstone]:
    entries = []
    for line in files.read_records(store / LEDGER, b"\n", lambda line: line.startswith(b"[")):
        # A full disk may have cut one with no checksum short.
        with contextlib.suppress(ValueError, TypeError):
            entries.append(Tombstone(*json.loads(line)))
    return entries


def drop(store: Path, entries: Iterable[Tombstone]) -> None:
    unwanted, partial = set(map(_line, entries)), store / f"{LEDGER}.partial"
    with store_lock(store):
        if unwanted and (kept := [line for line in map(_line, read(store)) if line not in unwanted]):
            write_synced(partial, os.O_TRUNC, kept)
            partial.replace(store / LEDGER)
        elif unwanted:
            (store / LEDGER).unlink(missing_ok=True)
        partial.unlink(missing_ok=True)


def trim(store: Path) -> None:
    """Drops the older half of a file that has grown large, or it would fill the disk in the end."""
    with contextlib.suppress(OSError):
        if (store / LEDGER).stat().st_size > _MAX_BYTES:
            entries = read(store)
            (store / TRIMMED).touch(0o600)
            drop(store, entries[: len(entries) // 2])


def _line(entry: Tombstone) -> bytes:
    return files.packed_record(
        json.dumps(attrs.astuple(entry, recurse=False), separators=(",", ":")).encode(), b"\n"
    )
