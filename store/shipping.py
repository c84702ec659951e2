"""Sends a store's runs, as bundles, to a folder or an object store."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import attrs

from redrive.store import marks
from redrive.store.ages import made
from redrive.store.bundle import export_bundle, open_bundle
from redrive.store.destinations import Destination, Unreachable, destination_at
from redrive.store.errors import RedriveError
from redrive.store.folders import RUNS, is_held
from redrive.store.log import Log, open_run, reading
from redrive.store.marks import HEAD_DIGITS, Receipt, Shipment
from redrive.store.runs import Store


@attrs.frozen
class Shipped:
    run: str
    status: Literal["shipped", "already_there", "active", "failed"]
    url: str | None = None
    note: str | None = None


def ship(store: Store, url: str) -> Iterator[Shipped]:
    """Oldest first. Raises `Unreachable` as soon as the destination fails."""
    destination = destination_at(url)
    if Path(destination.shown).is_relative_to(os.path.realpath(store.path)):
        raise RedriveError(f"{destination.shown} is inside the store: ship to a place outside it.")
    folders = sorted((store.path / RUNS / id for id in store.ids()), key=lambda each: (made(each), each))
    if not folders:
        return
    sizes = destination.sizes()
    with contextlib.suppress(OSError):
        marks.add_destination(store.path, destination.shown)
    for folder in folders:
        try:
            with reading(f"Run {folder.name}"):
                shipped = _ship(folder, destination, sizes)
        except Unreachable:
            raise
        except RedriveError as error:
            if not folder.exists():
                continue
            shipped = Shipped(folder.name, "failed", note=str(error))
        yield shipped


def _ship(folder: Path, destination: Destination, sizes: dict[str, int]) -> Shipped:
    id, key = folder.name, marks.key_of(destination.shown)
    if is_held(folder):
        return Shipped(id, "active")
    earlier = [each for each in marks.shipments(folder) if each.destination == key]
    for each in earlier:
        if 0 < each.size == sizes.get(each.name(id)) and each.head == marks.head_of(folder):
            return Shipped(id, "already_there", f"{destination.shown}/{each.name(id)}")
    with open_run(folder) as log:
        if log.active:
            return Shipped(id, "active")
        for aside in dict.fromkeys([*(each.aside for each in earlier), "", log.head[:12]]):
            shipment = Shipment(key, aside)
            if shipped := _ship_as(folder, log, destination, shipment, shipment.name(id) in sizes):
                return shipped
    raise RedriveError(f"Run {id} was not shipped: other runs have its names in {destination.shown}.")


def _ship_as(
    folder: Path, log: Log, destination: Destination, shipment: Shipment, is_taken: bool
) -> Shipped | None:
    """None if another run has that name."""
    name = shipment.name(log.id)
    if not is_taken:
        # First, so that `erase` knows of the copy however this ends.
        _note(folder, shipment)
        if receipt := destination.put(log, name, replacing=False):
            return _arrived(folder, log, destination, shipment.having(receipt), "shipped")
        with contextlib.suppress(OSError):
            shipment.file(folder).unlink()
    with destination.fetched(name) as theirs:
        if not os.path.isfile(theirs):
            return None
        relation, found = _relation(theirs, log), Receipt.of(theirs)
    if relation == "other":
        return None
    if relation == "whole":
        return _arrived(folder, log, destination, shipment.having(found), "already_there")
    _note(folder, shipment)
    receipt = destination.put(log, name, replacing=True)
    return receipt and _arrived(folder, log, destination, shipment.having(receipt), "shipped")


def _relation(theirs: str, log: Log) -> Literal["whole", "part", "other"]:
    """Whether that file holds all of this run, its beginning or remains, or something else."""
    try:
        with open_bundle(theirs) as there:
            if _passes_through(there, log.head):
                return "whole"
            return "part" if _passes_through(log, there.head) else "other"
    except RedriveError:
        # Not every file system puts a file in place whole.
        with tempfile.TemporaryDirectory() as scratch:
            export_bundle(log, ours := Path(scratch, "bundle"))
            return "part" if _is_remains(theirs, ours) else "other"


def _is_remains(damaged: str, whole: Path) -> bool:
    """It has the same checksum, or as much of the same header as it has of any."""
    with open(damaged, "rb") as theirs, open(whole, "rb") as ours:
        header = ours.readline() + ours.readline()
        return header.startswith(theirs.read(len(header))) or Receipt.of(damaged) == Receipt.of(whole)


def _passes_through(log: Log, head: str) -> bool:
    return any(link.tip.head.hex() == head for link in log.chain())


def _arrived(
    folder: Path,
    log: Log,
    destination: Destination,
    shipment: Shipment,
    status: Literal["shipped", "already_there"],
) -> Shipped:
    notes = ["Another run there has its id."] if shipment.aside else []
    if problem := _note(folder, attrs.evolve(shipment, head=log.head[:HEAD_DIGITS])):
        notes.append(f"It could not be marked as shipped: {problem}.")
    return Shipped(log.id, status, f"{destination.shown}/{shipment.name(log.id)}", " ".join(notes) or None)


def _note(folder: Path, shipment: Shipment) -> str | None:
    """A store that cannot be written must still get off its machine."""
    try:
        marks.note(folder, shipment)
    except OSError as error:
        return error.strerror
    return None
