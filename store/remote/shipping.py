"""Sends a store's runs, as bundles, to a folder or an object store.

A run is sent again only if it has grown, its copy is missing or of another size, or `prune` found the copy
damaged. A damaged run is named, and the rest go on.
"""

import contextlib
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import attrs

from redrive.store.bundle import export_bundle, open_bundle
from redrive.store.disk.folders import RUNS, StoreFolder, is_held
from redrive.store.disk.state import made
from redrive.store.errors import RedriveError
from redrive.store.log import Log, open_run, reading
from redrive.store.remote import marks
from redrive.store.remote.destinations import Destination, Unreachable, destination_at
from redrive.store.remote.marks import HEAD_DIGITS, Receipt, Shipment
from redrive.store.writing.amending import amendments, earlier_heads, events_named


@attrs.frozen
class Shipped:
    """What became of one run when the store was shipped."""

    run: str
    status: Literal["shipped", "already_there", "active", "failed"]
    url: str | None = None
    note: str | None = None
    # The events of the copy from which secrets were taken on its way.
    amended: list[int] | None = None


# Gives a log itself, or an amended copy if it has secrets.
Clear = Callable[[Log], Log]


def ship(store: StoreFolder, url: str, clear: Clear) -> Iterator[Shipped]:
    """Ships each run, oldest first. Raises `Unreachable` as soon as the destination fails."""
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
                shipped = _ship(folder, destination, sizes, clear)
        except Unreachable:
            raise
        except RedriveError as error:
            if not folder.exists():
                continue
            shipped = Shipped(folder.name, "failed", note=str(error))
        yield shipped


def _ship(folder: Path, destination: Destination, sizes: dict[str, int], clear: Clear) -> Shipped:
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
        copy = clear(log)
        for aside in dict.fromkeys([*(each.aside for each in earlier), "", log.head[:12]]):
            shipment = Shipment(key, aside)
            if shipped := _ship_as(folder, log, copy, destination, shipment, shipment.name(id) in sizes):
                return shipped if copy is log else _told_of_amendment(shipped, log, copy)
    raise RedriveError(f"Run {id} was not shipped: other runs have its names in {destination.shown}.")


def _told_of_amendment(shipped: Shipped, log: Log, copy: Log) -> Shipped:
    seqs, fix = amendments(copy)[-1]["events"], f"redrive scrub {shlex.quote(log.id)}"
    if shipped.status == "shipped":
        unsigned = ", which is therefore not signed" if log.signature else ""
        note = (
            f"Secrets were taken out of {events_named(seqs)} of that copy{unsigned}. For the store too: {fix}"
        )
        shipped = attrs.evolve(shipped, amended=seqs)
    else:
        note = (
            f"The run has secrets in {events_named(seqs)}, and so may that copy. Ship it again after: {fix}"
        )
    return attrs.evolve(shipped, note=" ".join(filter(None, [shipped.note, note])))


def _ship_as(
    folder: Path, log: Log, copy: Log, destination: Destination, shipment: Shipment, is_taken: bool
) -> Shipped | None:
    """Ships `copy`, which stands for `log`, under the shipment's name. None if another run has that name."""
    name = shipment.name(log.id)
    if not is_taken:
        # First, so that `erase` knows of the copy however this ends.
        _note(folder, shipment)
        if receipt := destination.put(copy, name, replacing=False):
            return _arrived(folder, log, destination, shipment.having(receipt), "shipped")
        with contextlib.suppress(OSError):
            shipment.file(folder).unlink()
    with destination.fetched(name) as theirs:
        if not os.path.isfile(theirs):
            return None
        sent = [each.head for each in marks.shipments(folder) if each.head and each.name(log.id) == name]
        relation, found = _relation(theirs, log, copy, sent), Receipt.of(theirs)
    if relation == "other":
        return None
    if relation == "whole":
        return _arrived(folder, log, destination, shipment.having(found), "already_there")
    _note(folder, shipment)
    receipt = destination.put(copy, name, replacing=True)
    return _arrived(folder, log, destination, shipment.having(receipt), "shipped") if receipt else None


def _relation(theirs: str, log: Log, copy: Log, sent: list[str]) -> Literal["whole", "part", "other"]:
    """Whether that file holds all of this run; its beginning, remains or unamended form; or something else.

    `sent` has the beginnings of the heads that the run had when it was shipped before.
    """
    try:
        with open_bundle(theirs) as there:
            heads = {there.head, *earlier_heads(there)}
            if log.head in heads or log.head in there.heads():
                return "whole"
            is_earlier = heads & {*log.heads(), *earlier_heads(log)}
            return "part" if is_earlier or any(head[:HEAD_DIGITS] in sent for head in heads) else "other"
    except RedriveError:
        # Not every file system puts a file in place whole.
        with tempfile.TemporaryDirectory() as scratch:
            export_bundle(copy, ours := Path(scratch, "bundle"))
            return "part" if _is_remains(theirs, ours) else "other"


def _is_remains(damaged: str, whole: Path) -> bool:
    """Whether `damaged` was once `whole`: it has its checksum, or as much of its header as it has of any."""
    with open(damaged, "rb") as theirs, open(whole, "rb") as ours:
        header = ours.readline() + ours.readline()
        return header.startswith(theirs.read(len(header))) or Receipt.of(damaged) == Receipt.of(whole)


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
    """Marks a shipment, or returns why it could not. A read-only store must still get off its machine."""
    try:
        marks.note(folder, shipment)
    except OSError as error:
        return error.strerror
    return None
