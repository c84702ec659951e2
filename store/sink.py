"""Takes a writer's events to disk, and stays sound whatever interrupts it."""

import contextlib
import logging
import time
from collections.abc import Iterable, Sequence

import attrs
import lmdb
import zstandard

from redrive.store import keys
from redrive.store.amending import Amendment, amended
from redrive.store.chain import MIB, Link, Tip
from redrive.store.datafile import DataFile
from redrive.store.errors import RedriveError
from redrive.store.folders import NewFolder
from redrive.store.packing import Entry, Packer
from redrive.store.signature import Signature, sign, write_signature
from redrive.store.state import State, read_state, write_gap, write_state

WRITE_ERRORS = (OSError, lmdb.Error, zstandard.ZstdError, MemoryError)


class LogFailed(RedriveError):
    """A log could not be written."""


def cause(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Sink:
    """The files of a run that is being made. One thread at a time may use it."""

    def __init__(self, folder: NewFolder) -> None:
        self._folder = folder
        self._tip = Tip()
        self._sure = not folder.published
        self._packer: Packer | None = None
        self._end: int | None = None  # How many events there are once the `end` has landed.
        self._stopped = False
        try:
            # Now, since the agent may yet change its working folder.
            self._key = keys.signing_key_or_warn()
            self._state = read_state(folder.path) if folder.published else State(time.time_ns())
            if not folder.published:
                write_state(folder.path, self._state)
            self._file = DataFile(folder.path)
        except BaseException:
            folder.release()
            raise

    def committed(self) -> int:
        """How many events are durable."""
        if not self._sure:
            # The last write failed, or Ctrl-C cut it off, and only LMDB knows whether it landed.
            self._packer = None
            self._tip = self._file.tip()
            if self._tip.events and not self._folder.published:
                self._folder.publish()
            self._sure = True
        return self._tip.events

    def write(self, entries: Sequence[Entry]) -> None:
        """Commit one block, which follows the events that `committed` counted."""
        self._sure = False
        self._packer = self._packer or Packer()
        link = self._tip.extend(self._packer.pack(entries))
        if entries[-1].kind == "end":
            self._end = link.tip.events
        self._file.write(link.stored(), link.tip)
        self._tip = link.tip
        if not self._folder.published:
            self._folder.publish()
        self._sure = True

    def copy(
        self, chain: Iterable[Link], gap: str | None, *, imported: bool, signature: Signature | None = None
    ) -> None:
        """Publish another log. Its blocks are copied as they are, which keeps its head."""
        batch = bytearray()
        for link in chain:
            if len(batch) >= 8 * MIB:
                self._file.write(bytes(batch), self._tip)
                batch.clear()
            batch += link.stored()
            self._tip = link.tip
        self._file.write(bytes(batch), self._tip)
        self._write_sealed(State(time.time_ns(), imported=imported, gap=gap))
        if self._key and not (signature or imported):
            # It was made by a worker of ours, which need not have the key.
            signature = sign(self._key, self._folder.id, self._tip.head.hex(), self._tip.events, gap)
        if signature:
            write_signature(self._folder.path, signature)
        self._folder.publish()

    def mark_gap(self, reason: str) -> None:
        self._state = attrs.evolve(self._state, gap=reason)
        self._stopped = True
        with contextlib.suppress(OSError):
            if not self._file.deleted:
                write_gap(self._folder.path, self._state)

    def amend(self, amend: Amendment) -> None:
        try:
            if not self._file.deleted and self.committed() and (new := amended(self._folder.path, amend)):
                old, (self._file, self._tip) = self._file, new
                old.close()
        except (RedriveError, *WRITE_ERRORS) as error:
            logging.getLogger("redrive").warning(
                "redrive: run %s may hold a credential that was recognised late: %s",
                self._folder.id,
                cause(error),
            )

    def seal(self) -> None:
        # The events are safe without it, so failing here is no failure of the log.
        with contextlib.suppress(*WRITE_ERRORS):
            if not self._file.deleted and self.committed():
                self._write_sealed(self._state)
                self._sign()

    def _sign(self) -> None:
        """Only what this writer brought to an end, so a signed run is never added to, or signed twice."""
        key = self._key
        if self._end == self._tip.events:
            # The agent may have named it, as by loading a .env file.
            key = key or keys.signing_key_or_warn()
        elif not self._stopped:
            return
        if key:
            signature = sign(key, self._folder.id, self._tip.head.hex(), self._tip.events, self._state.gap)
            try:
                write_signature(self._folder.path, signature)
            except OSError as error:
                keys.warn_unsigned(f"A signature cannot be written: {cause(error)}.")

    def _write_sealed(self, state: State) -> None:
        write_state(self._folder.path, attrs.evolve(state, length=self._tip.length, size=self._file.size))

    def close(self) -> None:
        self._packer = None
        try:
            self._file.close()
        finally:
            self._folder.release()
