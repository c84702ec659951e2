"""Writes a run's stream to its LMDB file.

The stream is cut into records that fill whole pages, wherever its blocks begin and end. A record for each
commit would waste up to half of every page. Only the last record is ever rewritten, to make it longer.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import lmdb

from redrive.store.disk.pages import DATA, PAGE_HEADER, TIP, TIP_KEY, offset_key
from redrive.store.files import flush_drive
from redrive.store.format.chain import MIB, Link, Tip, read_chain

_RECORD_BYTES = 256 << 10
_SPARE_MAP = 16 * MIB
_AT_ONCE = 8 * MIB


class DataFile:
    """A run's data file, open for writing.

    Its user holds the run's lock, and calls it from one thread at a time.
    """

    def __init__(self, folder: Path) -> None:
        self._open(folder)
        self._page = self._env.stat()["psize"]
        self._file = open(folder / DATA, "rb", buffering=0)  # noqa: SIM115
        self.size = os.fstat(self._file.fileno()).st_size

    def _open(self, folder: Path) -> None:
        self._map_size = _SPARE_MAP
        # No lock table: there is one writer, and readers do not go through LMDB (see pages.py).
        self._env = lmdb.Environment(
            os.fsencode(folder), map_size=self._map_size, mode=0o700, lock=False, sync=True, lib_version=0
        )

    def empty(self, folder: Path) -> None:
        """Truncates the file. This needs no room, and gives back all that the file took."""
        self._env.close()
        os.truncate(folder / DATA, 0)
        self._open(folder)
        self.size = os.fstat(self._file.fileno()).st_size

    @property
    def deleted(self) -> bool:
        """Whether the file has been unlinked. If so, the folder's name may be another run's by now."""
        return not os.fstat(self._file.fileno()).st_nlink

    def tip(self) -> Tip:
        """The tip as committed."""
        self._check()
        with self._env.begin() as txn:
            record = txn.get(TIP_KEY)
        return Tip(*TIP.unpack(record)[2:]) if isinstance(record, bytes) else Tip()

    def chain(self, after: Tip) -> Iterator[Link]:
        tip = self.tip()
        return read_chain(self._piece_at, tip.length, tip.head, after)

    def _piece_at(self, offset: int) -> bytes:
        self._check()
        with self._env.begin() as txn:
            # The tip's key comes after every offset.
            cursor = txn.cursor()
            if not (cursor.set_range(offset_key(offset + 1)) and cursor.prev()):
                return b""
            return bytes(cursor.value()[offset - int.from_bytes(cursor.key(), "big") :])

    def copy(self, other: "DataFile", end: Tip) -> None:
        """Begin with that file's stream as far as `end`. It is whole only when this returns."""
        batch, offset = bytearray(), 0
        while offset < end.length:
            if not (piece := other._piece_at(offset)[: end.length - offset]):
                raise OSError("its data file was cut short")
            batch += piece
            offset += len(piece)
            if len(batch) >= _AT_ONCE or offset == end.length:
                self.write(bytes(batch), end)
                batch.clear()

    def extend(self, chain: Iterable[Link], at_once: int = _AT_ONCE) -> Tip:
        """Add blocks, about `at_once` bytes to a transaction. Returns the tip of the last."""
        batch, tip = bytearray(), Tip()
        for link in chain:
            if len(batch) >= at_once:
                self.write(bytes(batch), tip)
                batch.clear()
            batch += link.stored()
            tip = link.tip
        if batch:
            self.write(bytes(batch), tip)
        return tip

    def write(self, data: bytes, tip: Tip) -> None:
        """Add `data` to the stream, which then ends at `tip`, in one synced transaction."""
        self._check()
        # Mapping anew at every MiB lets go of the pages that were read, which count as the process's memory.
        if (needed := (self.size + 2 * len(data)) // MIB * MIB + _SPARE_MAP) != self._map_size:
            self._env.set_mapsize(needed)
            self._map_size = needed
        with self._env.begin(write=True) as txn:
            record = txn.get(TIP_KEY)
            offset = TIP.unpack(record)[1] if record else 0
            rest = memoryview(b"".join((txn.get(offset_key(offset)) or b"", data)))
            while whole_pages := min(len(rest) + PAGE_HEADER, _RECORD_BYTES) // self._page:
                size = whole_pages * self._page - PAGE_HEADER
                _put(txn, offset_key(offset), rest[:size])
                offset, rest = offset + size, rest[size:]
            if rest:
                _put(txn, offset_key(offset), rest)
            _put(txn, TIP_KEY, TIP.pack(txn.id(), offset, tip.head, tip.length, tip.events, tip.cost))
        # LMDB does this for the pages, but not for the meta page that makes them count.
        flush_drive(self._file.fileno())
        self.size = os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._env.close()
        self._file.close()

    def _check(self) -> None:
        status = os.fstat(self._file.fileno())
        if not status.st_nlink:
            raise OSError("its folder was deleted")
        if status.st_size < max(self.size, 2 * self._page):
            # LMDB would read its map past the end of the file, and the process would die of SIGBUS.
            raise OSError("its data file was cut short")


def _put(txn: lmdb.Transaction, key: bytes, value: bytes | memoryview) -> None:
    if not txn.put(key, value):
        raise OSError("LMDB refused a record")
