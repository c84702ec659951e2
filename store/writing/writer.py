"""Appends events to a run, and decides when they are committed."""

import _thread
import contextlib
import itertools
import json
import weakref
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

from redrive.store.disk import changes
from redrive.store.disk.folders import RUNS, OldFolder
from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.format.blocks import Entry, prepare
from redrive.store.format.chain import MAX_BLOCK_EVENTS
from redrive.store.log import open_run
from redrive.store.system import after_fork
from redrive.store.writing import flusher
from redrive.store.writing.amending import Amendment, events_from
from redrive.store.writing.sink import WRITE_ERRORS, LogFailed, Sink, cause

COMMIT_BYTES = 64 << 10

_writers: "weakref.WeakSet[LogWriter]" = weakref.WeakSet()


def entry_for(id: str, kind: str, task: str, time: float, data: dict[str, Any]) -> Entry:
    try:
        return prepare(kind, task, time, data)
    except (ValueError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        raise LogFailed(f"Run {id} cannot log a {kind} event: {cause(error)}.") from error


def _event_of(seq: int, entry: Entry) -> Event:
    _, _, fields = json.loads(entry.fields.decode(errors="surrogatepass"))
    time = entry.time / 1e6 if type(entry.time) is int else entry.time
    return Event(seq, entry.kind, entry.task, time, fields | entry.values)


def amend_at_rest(store: Path, id: str, plan: Callable[[], Amendment | None], *, is_own: bool) -> bool:
    """Amends a closed run, and returns whether it did. `plan` is called once nobody else can change it."""
    try:
        with contextlib.closing(Sink(OldFolder(store, id))) as sink:
            if amendment := plan():
                changes.note(store, id)
                sink.amend_at_rest(amendment, is_own=is_own)
            return bool(amendment)
    except WRITE_ERRORS as error:
        raise LogFailed(f"Run {id} cannot be amended: {cause(error)}.") from error


class LogWriter:
    """The one writer of a run.

    Any thread may call it, and so may a signal handler or `__del__` that interrupts it. After `mark_gap`,
    and in a forked child, it still numbers events but stores nothing.
    """

    def __init__(self, id: str, sink: Sink, on_failure: Callable[[Exception], None]) -> None:
        self.id = id
        self._sink: Sink | None = sink
        self._store, self._on_failure = sink.store, on_failure
        self._lock = _thread.RLock()
        self._pending: dict[int, Entry] = {}
        self._next, self._bytes = sink.committed(), 0
        self._logging = True
        self._closed = self._timed = self._busy = False
        self._deferred: list[Callable[[], None]] = []
        _writers.add(self)

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int:
        """Add an event and return its `seq`. One that cannot be stored raises `LogFailed`, and takes none."""
        entry = entry_for(self.id, kind, task, time, data) if self._logging else None
        with self._lock:
            if self._closed:
                raise LogFailed(f"Run {self.id} cannot log a {kind} event: its log is closed.")
            if entry is None or not self._logging:
                self._next += 1
                return self._next - 1
            if not self._next and kind != "start":
                raise LogFailed(f"Run {self.id} cannot log a {kind} event: a log begins with a start.")
            # These three lines make no call, so neither a signal handler nor the collector can split them.
            seq = self._next
            self._pending[seq] = entry
            self._next = seq + 1
            self._bytes += entry.size
            if not self._timed:
                self._set_timer()
            if (self._bytes >= COMMIT_BYTES or len(self._pending) >= MAX_BLOCK_EVENTS) and not self._busy:
                self.commit()
            return seq

    def extend(self, entries: Iterable[Entry]) -> None:
        """Adds prepared events without committing, for a caller that decides when to."""
        with self._lock:
            for entry in entries:
                self._pending[self._next] = entry
                self._next += 1

    def commit(self) -> None:
        """Make every event so far durable."""
        self._exclusively(self._commit)

    def mark_gap(self, reason: str) -> None:
        """Commit what can be, stop logging, and mark the run as having a gap. The first reason stands."""
        self._exclusively(lambda: self._mark_gap(reason))

    def close(self) -> None:
        """Commit and let go of the run. If that commit fails, mark the gap and raise `LogFailed`."""
        self._exclusively(self._close)

    def events(self, first: int = 0) -> Generator[Event]:
        """The events from `first` on, committed or not. No other thread can write until it is spent."""
        with self._lock:
            if self._sink:
                waiting = self._waiting(committed := self._sink.committed())
                yield from itertools.islice(self._sink.events(first), max(committed - first, 0))
                yield from (event for event in waiting if event.seq >= first)
            elif (folder := self._store / RUNS / self.id).exists():
                with open_run(folder) as log:
                    yield from events_from(log.chain(), first)

    def amend(self, amendment: Amendment, time: float) -> None:
        """Change events, and add the mark that says so. It may be closed by now."""
        self._exclusively(lambda: self._amend(amendment, time))

    def _waiting(self, committed: int) -> list[Event]:
        return [_event_of(seq, entry) for seq, entry in list(self._pending.items()) if seq >= committed]

    def _amend(self, amendment: Amendment, time: float) -> None:
        if self._sink and not self._logging:
            self._close()
        if not (sink := self._sink):
            if (self._store / RUNS / self.id).exists():
                amend_at_rest(self._store, self.id, lambda: amendment, is_own=True)
            return
        try:
            committed = sink.committed()
            for event in amendment.changed(self._waiting(committed)):
                self._pending[event.seq] = entry_for(
                    self.id, event.kind, event.task, event.time, {**event.data}
                )
            self.extend([entry_for(self.id, "mark", "main", time, amendment.mark())])
            if (first := min(amendment.seqs, default=committed)) < committed:
                waiting = self._waiting(committed)
                sink.amend(
                    amendment, first, lambda stored: itertools.chain(amendment.changed(stored), waiting)
                )
        except (RedriveError, *WRITE_ERRORS) as error:
            # What is waiting may still have the secret, or may no longer follow what is stored.
            sink.mark_gap(cause(error))
            self._logging = False
            self._pending.clear()
            raise
        if first >= committed and not self._timed:
            self._set_timer()

    def _exclusively(self, action: Callable[[], None]) -> None:
        with self._lock:
            if self._busy:
                # This thread was interrupted in the middle of a write, which must finish first.
                self._deferred.append(action)
                return
            try:
                self._busy = True
                action()
            finally:
                self._busy = False
                while self._deferred:
                    try:
                        deferred = self._deferred.pop(0)
                    except IndexError:
                        # Another interruption came just now, and has done them.
                        break
                    self._exclusively(deferred)

    def _commit(self, end: int | None = None) -> None:
        if self._sink is None or not self._logging:
            return
        end = self._next if end is None else end
        self._bytes = 0
        try:
            while (first := self._sink.committed()) < end:
                entries, size = [], 0
                for seq in range(first, min(end, first + MAX_BLOCK_EVENTS)):
                    entries.append(self._pending[seq])
                    size += entries[-1].size
                    if size >= COMMIT_BYTES:
                        break
                self._sink.write(entries)
        except WRITE_ERRORS as error:
            raise LogFailed(f"Run {self.id} cannot be written: {cause(error)}.") from error
        for seq in range(next(iter(self._pending), first), first):
            self._pending.pop(seq, None)

    def _mark_gap(self, reason: str) -> None:
        if self._sink is None or not self._logging:
            return
        # First, so that a process killed half way still shows its gap.
        self._sink.mark_gap(reason)
        # What did not fit is often one large event at the end, so shorter and shorter prefixes are tried.
        for drop in (0, *(1 << power for power in range(9))):
            with contextlib.suppress(LogFailed):
                self._commit(self._next - drop)
                break
        self._logging = False
        self._pending.clear()

    def _close(self) -> None:
        if self._sink is None:
            return
        self._closed = True
        try:
            self._commit()
        except LogFailed as error:
            self._mark_gap(str(error))
            raise
        finally:
            sink, self._sink = self._sink, None
            with contextlib.closing(sink):
                sink.seal()

    def _set_timer(self) -> None:
        try:
            flusher.call_later(self._on_timer)
        except RuntimeError:
            # No thread can be started: the process is exiting, or at its limit.
            if not self._busy:
                self.commit()
        else:
            self._timed = True

    def _on_timer(self) -> None:
        try:
            with self._lock:
                self._timed = False
                self.commit()
        except LogFailed as error:
            self._on_failure(error)

    def _disown(self) -> None:
        self._lock = _thread.RLock()
        self._logging = self._busy = False
        # Kept alive, so that the child does not even run LMDB's cleanup.
        _inherited.append(self._sink)
        self._sink = None


_inherited: list[Sink | None] = []


def _disown_all() -> None:
    for writer in list(_writers):
        writer._disown()


after_fork(_disown_all)
