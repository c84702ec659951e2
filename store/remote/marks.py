"""Marker files in a run's folder, which say that it was pinned and where it was shipped."""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import final

import attrs

from redrive.store import files
from redrive.store.disk.folders import RUNS
from redrive.store.disk.pages import DATA, Pages
from redrive.store.files import open_private
from redrive.store.format.chain import Damaged
from redrive.store.ids import SUFFIX
from redrive.store.log import Log

_DESTINATIONS = "destinations"
_PINNED = "pinned"
# The name says it all, because on a full disk an empty file can still be made, and `prune` needs it then.
_SHIPPED = re.compile(r"shipped\.([0-9a-f]{16})\.([0-9a-f]*)\.([0-9a-f]*)\.([0-9]+)(?:\.([0-9a-f]+))?")
_PATH_OR_URL = re.compile(rb"/|[\w+.-]+://")
HEAD_DIGITS = 24
CHECKSUM_BYTES = 32


@final
@attrs.frozen
class Receipt:
    """The size and checksum of a bundle's file, which tell it from any other."""

    size: int
    checksum: str

    @classmethod
    def of(cls, bundle: str | os.PathLike[str]) -> "Receipt":
        with open(bundle, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - CHECKSUM_BYTES, 0))
            return cls(size, file.read().hex()[:HEAD_DIGITS])


@attrs.frozen
class Shipment:
    """One copy of a run at one destination, as its marker file names it."""

    destination: str  # Its key.
    # Tells the bundle's name from that of another run with the same id, if there was one.
    aside: str = ""
    # Of the run as it was sent. Empty from when it was set out to send a bundle until one has arrived.
    head: str = ""
    # Of that bundle. The size is 0 once `prune` has found something else there. Old marks have no checksum.
    size: int = 0
    checksum: str = ""

    def having(self, receipt: Receipt) -> "Shipment":
        return attrs.evolve(self, size=receipt.size, checksum=receipt.checksum)

    def name(self, id: str) -> str:
        # These would mean something in a URL.
        return re.sub(r"[?#%:@*\[\]]", "_", id) + (f".{self.aside}" if self.aside else "") + SUFFIX

    def file(self, folder: Path) -> Path:
        name = f"shipped.{self.destination}.{self.aside}.{self.head}.{self.size}.{self.checksum}"
        return folder / name.removesuffix(".")


def shipments(folder: Path) -> list[Shipment]:
    found = filter(None, map(_SHIPPED.fullmatch, sorted(os.listdir(folder))))
    return [Shipment(each[1], each[2], each[3], int(each[4]), each[5] or "") for each in found]


def note(folder: Path, shipment: Shipment) -> None:
    """Writes a shipment's marker, in place of any earlier one for the same bundle."""
    shipment.file(folder).touch(0o600)
    for old in shipments(folder):
        if old != shipment and (old.destination, old.aside) == (shipment.destination, shipment.aside):
            old.file(folder).unlink(missing_ok=True)


def head_of(folder: Path) -> str | None:
    """A run's head as a `Shipment` has it, found without reading the log."""
    with contextlib.suppress(OSError, Damaged), open(folder / DATA, "rb", buffering=0) as file:
        return Pages(file.fileno()).tip().head.hex()[:HEAD_DIGITS]
    return None


def whole_shipments(folder: Path) -> list[Shipment]:
    """The shipments that have the whole run, as it is now."""
    found = shipments(folder)
    head = head_of(folder) if found else None
    return [each for each in found if each.head == head]


def is_in(store: Path, log: Log) -> bool:
    """Whether the store has this very run, under its id."""
    return log.active or head_of(store / RUNS / log.id) == log.head[:HEAD_DIGITS]


def key_of(destination: str) -> str:
    return hashlib.sha256(os.fsencode(destination)).hexdigest()[:16]


def add_destination(store: Path, destination: str) -> None:
    (store / _DESTINATIONS).mkdir(0o700, exist_ok=True)
    _add_line(store / _DESTINATIONS / key_of(destination), destination)


def destinations(store: Path) -> dict[str, str]:
    """Every place that the store was ever shipped to, by key."""
    files = sorted((store / _DESTINATIONS).glob("*"))
    return {file.name: line for file in files for line in _lines(file) if key_of(line) == file.name}


def pin(folder: Path, bundle: str) -> None:
    _add_line(folder / _PINNED, bundle)


def is_pinned(folder: Path) -> bool:
    return os.path.lexists(folder / _PINNED)


def copies(folder: Path, places: dict[str, str]) -> list[str]:
    """Where `ship` and `pin` put it. `places` are the store's destinations."""
    shipped = (
        f"{places.get(each.destination, '(a place that the store has forgotten)')}/{each.name(folder.name)}"
        for each in shipments(folder)
    )
    return [*shipped, *_lines(folder / _PINNED)]


def _lines(file: Path) -> list[str]:
    """The lines of a marker file. Each ends in a zero byte, which no path holds."""
    return list(
        map(os.fsdecode, files.read_records(file, b"\0", lambda line: bool(_PATH_OR_URL.match(line))))
    )


def _add_line(file: Path, line: str) -> None:
    if line not in _lines(file):
        with open_private(file, os.O_APPEND) as opened:
            opened.write(files.packed_record(os.fsencode(line), b"\0"))
