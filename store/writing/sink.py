"""Commits a writer's events to a run's files, which stay sound whatever interrupts it."""

import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs
import lmdb
import zstandard

from redrive.store import keys
from redrive.store.disk import changes
from redrive.store.disk.datafile import DataFile
from redrive.store.disk.folders import NewFolder, sweep, sync_folder
from redrive.store.disk.locks import store_lock
from redrive.store.disk.pages import DATA
from redrive.store.disk.state import State, clear_gap, read_state, write_gap, write_state
from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.files import open_private
from redrive.store.format.blocks import Entry, Packer
from redrive.store.format.chain import MIB, START, Link, Tip
from redrive.store.keys import Signature, read_signature, remove_signature, sign, write_signature
from redrive.store.log import AMENDING, PLACE_DIGITS, reading
from redrive.store.writing.amending import Amendment, Rewrite, amended_links, events_from

WRITE_ERRORS = (OSError, lmdb.Error, zstandard.ZstdError, MemoryError)


class LogFailed(RedriveError):
    """A log could not be written."""


class Dropped(LogFailed):
    """A credential is out of a log, but some events went with it."""


def cause(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Sink:
    """The files of a run that is being written. One thread at a time may use it."""

    def __init__(self, folder: NewFolder) -> None:
        self._folder = folder
        self.store = folder.path.parent.parent
        self._tip = Tip()
        self._sure = not folder.published
        self._packer: Packer | None = None
        # Where the fresh blocks begin that it knows of. A reading need go back no further.
        self._fresh = [START]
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
        if self._packer is None:
            self._packer = Packer()
            self._fresh.append(self._tip)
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
        self._tip = self._file.extend(chain)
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

    def events(self, first: int) -> Iterator[Event]:
        """The committed ones, from number `first` on."""
        if first < self.committed():
            with reading(f"Run {self._folder.id}"):
                yield from events_from(self._file.chain(self._fresh_before(first)), first)

    def _fresh_before(self, seq: int) -> Tip:
        return next(tip for tip in reversed(self._fresh) if tip.events <= seq)

    def amend(self, amendment: Amendment, first: int, rewrite: Rewrite, *, at_any_cost: bool = True) -> None:
        """Replaces the stream by one that is packed anew from the block of event `first` on.

        First it notes each secret's place in `amending`. Then it builds a new data file in staging, removes
        the signature and the seal, and renames the new file over the old. Last it deletes the index if that
        has the secret, and then `amending`.

        With no room for two files, `at_any_cost` has it overwrite the only one. Losing events makes a gap.
        """
        folder, head = self._folder.path, self._file.tip().head.hex()

        def chain(tip: Tip) -> Iterator[Link]:
            self._packer, old = Packer(), functools.partial(self._file.chain, tip)
            with reading(f"Run {self._folder.id}"):
                for link in amended_links(self._folder.id, old, tip, first, rewrite, self._packer):
                    fresh.extend([tip] * link.block.fresh)
                    yield link
                    tip = link.tip

        with contextlib.suppress(OSError), open_private(folder / AMENDING, os.O_APPEND) as file:
            file.write("".join(f"\n{head[:PLACE_DIGITS]}:{place}\n" for place in amendment.places).encode())
        kept = self._fresh_before(first)
        fresh = [START, *(tip for tip in self._fresh if 0 < tip.events < kept.events)]
        self._sure, self._fresh = False, [START]
        try:
            self._replace(kept, chain(kept), amendment.gap)
            self._fresh = fresh
        except (RedriveError, *WRITE_ERRORS) as error:
            if not at_any_cost:
                raise
            self._overwrite(chain(START), amendment.gap, error)
        finally:
            _clear_index(self.store, amendment.traces)
        self._sure = True
        (folder / AMENDING).unlink(missing_ok=True)

    def amend_at_rest(self, amendment: Amendment, *, is_own: bool) -> None:
        """Amends a run that nothing is being added to, and signs it again if its key is ours.

        `is_own` says that it is for the process that recorded the run, which has just stopped logging.
        """
        self.committed()
        signature, key = read_signature(self._folder.path), self._key
        try:
            self.amend(amendment, *amendment.at_rest(self._tip, names_head=not is_own), at_any_cost=is_own)
        finally:
            self.seal()
        if signature and key and signature.key == key.public_key().public_bytes_raw().hex():
            again = sign(key, signature.id, self._tip.head.hex(), self._tip.events, self._state.gap)
            write_signature(self._folder.path, again)

    def _replace(self, kept: Tip, chain: Iterable[Link], gap: str | None) -> None:
        """Swaps in a new data file. Whoever has the old one open reads on in it.

        What a kill leaves in staging is amended already.
        """
        sweep(self.store)
        scratch = NewFolder(self.store, os.urandom(8).hex())
        try:
            file = DataFile(scratch.path)
            try:
                file.copy(self._file, kept)
                tip = file.extend(chain)
                self._unseal(gap)
                (scratch.path / DATA).replace(self._folder.path / DATA)
            finally:
                # Whatever interrupts it, the file that is kept is the one in the run's folder.
                if not (scratch.path / DATA).exists():
                    file, self._file = self._file, file
                file.close()
        finally:
            scratch.release()
        self._tip = tip
        # The seal will name the new length, and must not reach the disk before it.
        with contextlib.suppress(OSError):
            sync_folder(self._folder.path)

    def _overwrite(self, chain: Iterator[Link], gap: str | None, error: Exception) -> None:
        """Amends in place, since it is better to lose events than to keep a credential.

        It marks a gap, empties the file, writes the new stream from memory, and clears the gap if all of it
        fits.
        """
        folder, amended, is_whole = self._folder.path, list[Link](), False
        if self._file.deleted:
            raise OSError("its folder was deleted")
        with contextlib.suppress(RedriveError, *WRITE_ERRORS):
            for link in chain:
                amended.append(link)
            is_whole = True
        with contextlib.suppress(OSError):
            self._unseal(gap)
        before, was_stopped = self._state, self._stopped
        lost = f"events were dropped to take a credential out of them: {cause(error).rstrip('.')}"
        self.mark_gap(lost)
        self._file.empty(folder)
        try:
            self._tip = self._file.extend(amended, MIB // 4)
            if is_whole:
                clear_gap(folder, before)
                self._state, self._stopped = before, was_stopped
                return
        except WRITE_ERRORS:
            with contextlib.suppress(*WRITE_ERRORS):
                stored = self._file.tip().events
                self._file.extend([link for link in amended if link.tip.events > stored], at_once=1)
        with contextlib.suppress(OSError):
            (folder / AMENDING).unlink()
        raise Dropped(lost)

    def _unseal(self, gap: str | None) -> None:
        """Removes the signature and the sealed length, which are those of the old stream."""
        remove_signature(self._folder.path)
        old, self._state = (
            self._state,
            attrs.evolve(self._state, length=0, size=0, gap=gap or self._state.gap),
        )
        if self._state != old:
            write_state(self._folder.path, self._state)

    def seal(self) -> None:
        """Notes the run's final length in its state, so that a lost tail shows, and signs it."""
        # The events are safe without it, so failing here is no failure of the log.
        with contextlib.suppress(*WRITE_ERRORS):
            if not self._file.deleted and self.committed():
                self._write_sealed(self._state)
                self._sign()

    def _sign(self) -> None:
        """Signs only what this writer ended, so a signed run is never added to or signed twice."""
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


def _clear_index(store: Path, traces: Sequence[bytes]) -> None:
    """Discards the index if it holds a secret, from the tags or names of a run listed while active."""
    with contextlib.suppress(OSError):
        if traces and (store / changes.INDEX).exists():
            with store_lock(store):
                index = (store / changes.INDEX).read_bytes()
                if any(trace in index for trace in traces):
                    changes.discard_index(store)
