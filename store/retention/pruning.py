"""Removes a store's oldest runs, once it has checked that their shipped copies are still sound."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import attrs

from redrive.store.disk import folders, startup_marks
from redrive.store.disk.folders import RUNS, StoreFolder, is_held
from redrive.store.disk.state import last_written
from redrive.store.errors import RedriveError
from redrive.store.format.chain import MIB
from redrive.store.remote import marks
from redrive.store.remote.destinations import Destination, Missing, Unreachable, destination_at
from redrive.store.remote.marks import CHECKSUM_BYTES, HEAD_DIGITS, Shipment
from redrive.store.retention import tombstones
from redrive.store.retention.removal import Needed, removing


@attrs.frozen
class Candidate:
    """A run that was old enough to remove, and what became of it."""

    run: str
    bytes: int
    shipped: bool
    # "active", "pinned", "unshipped" or, of a start-up, "needed"; or why removing it failed. None if it went.
    spared: str | None = None
    # Why it does not count as shipped, though it once was.
    note: str | None = None


@attrs.define
class Pruned:
    """The result of pruning a store."""

    removed: list[Candidate] = attrs.Factory(list)
    spared: list[Candidate] = attrs.Factory(list)
    # Afterwards: what the runs take, what the disk has free, and how much more would have had to go.
    size: int = 0
    free: int = 0
    short_by: int = 0


class _Spared(Exception):
    """A run is to be kept. The message says why."""


def prune(
    store: StoreFolder,
    *,
    before: float | None = None,
    max_size: int | None = None,
    min_free: int | None = None,
    unshipped: bool = False,
    destinations: Iterable[str] = (),
    dry_run: bool = False,
) -> Pruned:
    """Removes what was last written `before`, and then more until the rest is within both limits.

    `destinations` are URLs that were shipped to, with their logins.
    """
    runs = sorted((last_written(store.path / RUNS / id), id) for id in store.ids())
    if not runs:
        return Pruned()
    if not dry_run:
        with contextlib.suppress(OSError):
            folders.sweep(store.path)
    sizes = {id: _size(store.path / RUNS / id) for _, id in runs}
    # Counted and not read again: a file system may free blocks late, and then all runs would go.
    pruned = Pruned(size=sum(sizes.values()), free=shutil.disk_usage(store.path).free)

    def excess() -> int:
        return max(0, 0 if max_size is None else pruned.size - max_size, (min_free or 0) - pruned.free)

    def due() -> Iterator[str]:
        """Start-ups come last, newest first, since each goes only after the runs that follow it."""
        startups, newest = [], (before or 0) * 1e9
        for written, id in runs:
            if startup_marks.is_startup(store.path / RUNS / id):
                startups.append((written, id))
            elif excess() or written < newest:
                newest = max(newest, written)
                yield id
        yield from (id for written, id in reversed(startups) if excess() or written < newest)

    copies = Copies(store.path, destinations, dry_run=dry_run)
    with removing(store.path) as remove:
        for id in due():
            folder, shipped, note = store.path / RUNS / id, False, None
            try:
                shipped = bool(sent := marks.whole_shipments(folder))
                _check_at_rest(folder)
                if sent and (note := copies.lack(folder, sent)):
                    shipped = False
                if not (shipped or unshipped):
                    raise _Spared("unshipped")
                if dry_run:
                    _check_unneeded(folder, pruned.removed)
                else:
                    # Again once no writer can come, since it may have been resumed meanwhile.
                    remove(id, functools.partial(_check, folder, sent if shipped else [], unshipped))
            except (_Spared, RedriveError, OSError) as reason:
                if folder.exists():
                    why = "active" if isinstance(reason, RedriveError) and is_held(folder) else str(reason)
                    why = "needed" if isinstance(reason, Needed) else why
                    pruned.spared.append(Candidate(id, sizes[id], shipped, why, note))
                    continue
            else:
                pruned.removed.append(Candidate(id, sizes[id], shipped, None, note))
            pruned.size -= sizes[id]
            pruned.free += sizes[id]
    if not dry_run:
        tombstones.trim(store.path)
    pruned.short_by = excess()
    return pruned


def _check_at_rest(folder: Path) -> None:
    if is_held(folder):
        raise _Spared("active")
    if marks.is_pinned(folder):
        raise _Spared("pinned")


def _check_unneeded(folder: Path, gone: list[Candidate]) -> None:
    if startup_marks.is_startup(folder):
        followers = startup_marks.followers(folder.parent.parent).get(folder.name, ())
        if startup_marks.is_in_use(folder) or set(followers) - {each.run for each in gone}:
            raise Needed


def _check(folder: Path, sent: list[Shipment], unshipped: bool) -> None:
    _check_at_rest(folder)
    if not (unshipped or (sent and sent[0].head == marks.head_of(folder))):
        raise _Spared("unshipped")


def _size(folder: Path) -> int:
    """A run's size on the disk, as `du` counts it."""
    try:
        with os.scandir(folder) as entries:
            blocks = sum(entry.stat(follow_symlinks=False).st_blocks for entry in entries)
        return 512 * (blocks + folder.stat().st_blocks)
    except OSError:
        return 0


class Copies:
    """Checks the shipped copies of one store's runs. A destination that fails is not asked again."""

    def __init__(self, store: Path, urls: Iterable[str] = (), *, dry_run: bool = False) -> None:
        """`urls` are destinations with their logins, which the store does not keep."""
        self._places, self._dry_run = marks.destinations(store), dry_run
        self._opened = {marks.key_of(each.shown): each for each in map(destination_at, urls)}
        self._failures: dict[str, str] = {}

    def lack(self, folder: Path, shipments: Iterable[Shipment]) -> str | None:
        """What is wrong with each of them, unless one has been read to its end and is what was sent."""
        reasons = []
        for shipment in shipments:
            if not (reason := self._failures.get(shipment.destination) or self._lack(folder, shipment)):
                return None
            reasons.append(reason)
        return " ".join(reasons)

    def _lack(self, folder: Path, shipment: Shipment) -> str | None:
        key, name = shipment.destination, shipment.name(folder.name)
        if key not in self._opened and key not in self._places:
            return "The store has forgotten where it went."
        try:
            destination = self._destination(key)
            with destination.opened(name) as file:
                fault = _fault(file, shipment)
        except Missing:
            return f"{destination.shown}/{name} is gone."
        except Unreachable as error:
            self._failures[key] = str(error)
            return str(error)
        if fault and not self._dry_run:
            # `ship` goes by the mark and the size, and would not notice.
            with contextlib.suppress(OSError):
                marks.note(folder, attrs.evolve(shipment, size=0))
        return fault and f"{destination.shown}/{name} {fault}."

    def _destination(self, key: str) -> Destination:
        if key not in self._opened:
            self._opened[key] = destination_at(self._places[key])
        return self._opened[key]


def _fault(file: IO[bytes], shipment: Shipment) -> str | None:
    """What is wrong with a copy. It takes one pass and no temporary file, as the disk may be full."""
    digest, first, rest, size = hashlib.sha256(), b"", b"", 0
    while piece := file.read(MIB):
        first, rest, size = first or piece, rest + piece, size + len(piece)
        digest.update(rest[:-CHECKSUM_BYTES])
        rest = rest[-CHECKSUM_BYTES:]
    if not size:
        return "is empty"
    if digest.digest() != rest:
        return "is cut short or damaged"
    if rest.hex()[:HEAD_DIGITS] == shipment.checksum or _head(first) == shipment.head:
        return None
    return "is not the bundle that was sent"


def _head(beginning: bytes) -> str | None:
    """The head in a bundle's header, for a marker with no checksum or a copy that was exported again."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(beginning.split(b"\n", 2)[1])["head"])[:HEAD_DIGITS]
    return None
