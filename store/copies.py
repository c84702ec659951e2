"""Whether the bundles that `ship` sent are still where it put them."""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import attrs

from redrive.store import marks
from redrive.store.chain import MIB
from redrive.store.destinations import Destination, Missing, Unreachable, destination_at
from redrive.store.marks import CHECKSUM_BYTES, HEAD_DIGITS, Shipment


class Copies:
    """The shipped copies of one store's runs. A destination that fails is not asked again."""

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
    """In one pass and with no temporary file, since the disk may be full."""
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
    """For a mark with no checksum, and for a copy that was exported again."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(beginning.split(b"\n", 2)[1])["head"])[:HEAD_DIGITS]
    return None
