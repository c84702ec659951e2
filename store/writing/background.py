"""Writes the logs of a server's runs on eight shared threads, so that no disk holds up its event loop.

The threads are made of `_thread`'s parts, which redrive never schedules.
"""

import _queue
import _thread
import atexit
import collections
import contextlib
import os
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Protocol

from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.format.chain import MAX_BLOCK_EVENTS, MIB
from redrive.store.system import after_fork
from redrive.store.writing import flusher
from redrive.store.writing.amending import Amendment
from redrive.store.writing.sink import LogFailed
from redrive.store.writing.writer import COMMIT_BYTES, LogWriter, entry_for

# A worker gives up the interpreter at each system call, and a busy loop is slow to hand it back.
_WORKERS = 8
# Out of a list, which rebinding leaves alone.
_QUEUE = [_queue.SimpleQueue]
_jobs: "_queue.SimpleQueue[Callable[[], None]]"
_unstarted: list[None]
# A disk that hangs must not take the server's memory with it.
_MAX_QUEUED_BYTES = 1024 * MIB

# An event's kind, task, time and fields.
_Queued = tuple[str, str, float, dict[str, Any]]
_unclosed: set["BackgroundWriter"] = set()


class _Store(Protocol):
    """What a background writer needs of a `Store`, which lies above it."""

    def create(
        self, id: str, on_failure: Callable[[Exception], None], *, is_fresh: bool, startups: Sequence[str]
    ) -> LogWriter: ...


class BackgroundWriter:
    """A writer that only queues events. Its run is created, committed and closed on other threads.

    `on_failure` is called with whatever goes wrong on another thread, and must mark the gap.
    """

    def __init__(
        self,
        store: _Store,
        id: str | None,
        on_failure: Callable[[Exception], None],
        startups: Sequence[str] = (),
    ) -> None:
        # It is given out before the store is asked, so it is longer than other runs'.
        self.id, self._is_fresh = id or os.urandom(6).hex(), not id
        # Whether there is a run in the store, and whether all that will be done to it has been.
        self.exists = self.is_closed = False
        self._store, self._on_failure, self.startups = store, on_failure, startups
        # Set before `close`, for a run that is not to be kept. Unless it is on disk by then, it never is.
        self.is_unwanted = False
        self._writer: LogWriter | None = None
        self._queueing, self._writing = _thread.RLock(), _thread.RLock()
        self._queue: collections.deque[_Queued] = collections.deque()
        self._listeners: collections.deque[Callable[[], None]] = collections.deque()
        self._next = self._bytes = 0
        self._gap: str | None = None
        self._is_timed = self._is_due = self._is_closing = self._is_ours = False
        _unclosed.add(self)

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int:
        """Queues an event, and takes `data` over. It is checked with its batch, which costs less."""
        size = len(data.get("value") or data.get("args") or b"")
        with self._queueing:
            if self._bytes > _MAX_QUEUED_BYTES:
                raise LogFailed(f"Run {self.id} is over {_MAX_QUEUED_BYTES // MIB} MiB ahead of its disk.")
            seq = self._next
            self._next = seq + 1
            self._queue.append((kind, task, time, data))
            self._bytes += size
        if self._bytes >= COMMIT_BYTES or len(self._queue) >= MAX_BLOCK_EVENTS:
            self.commit_soon()
        elif not self._is_timed:
            self._is_timed = True
            with contextlib.suppress(RuntimeError):
                flusher.call_later(self._on_timer)
        return seq

    @property
    def events_so_far(self) -> int:
        return self._next

    def commit_soon(self, then: Callable[[], None] | None = None) -> None:
        """Calls `then` once every event so far is durable or never will be, and any `close` is done."""
        if then:
            self._listeners.append(then)
        if not self._is_due:
            self._is_due = True
            in_background(self.commit)

    def mark_gap(self, reason: str) -> None:
        self._gap = self._gap or reason

    def close(self) -> None:
        self._is_closing = True
        self.commit_soon()

    def events(self, first: int = 0) -> Generator[Event]:
        """The events from number `first` on. Like `amend`, it waits for the disk.

        Nothing is written in the background until the generator is spent.
        """
        with self._writing:
            if writer := self._caught_up():
                yield from writer.events(first)

    def amend(self, amendment: Amendment, time: float) -> None:
        with self._writing:
            if writer := self._caught_up():
                self._next += 1
                writer.amend(amendment, time)
                self.exists = True

    def _caught_up(self) -> LogWriter | None:
        """Hands over what is queued. It is not committed, since it may hold the secret."""
        if self._is_closing:
            self.commit()
        if not self.is_closed:
            self._hand_over(self._take_queued())
        return self._writer

    def _take_queued(self) -> collections.deque[_Queued]:
        with self._queueing:
            events, self._queue, self._bytes = self._queue, collections.deque(), 0
        return events

    def _hand_over(self, events: Iterable[_Queued]) -> LogWriter:
        self._writer = self._writer or self._store.create(
            self.id, self._on_failure, is_fresh=self._is_fresh, startups=self.startups
        )
        self._writer.extend(entry_for(self.id, *event) for event in events)
        return self._writer

    def commit(self) -> None:
        with self._writing:
            if self._is_ours:
                # This thread was interrupted in the middle of a write.
                return
            self._is_ours, self._is_due = True, False
            # In this order, nobody is told of more than was done.
            listeners = [self._listeners.popleft() for _ in range(len(self._listeners))]
            is_closing = self._is_closing
            try:
                self._write(is_closing)
            finally:
                self._is_ours = False
                for listener in listeners:
                    listener()

    def _write(self, is_closing: bool) -> None:
        events = self._take_queued()
        if self.is_closed or not (events or is_closing or self._writer):
            return
        try:
            if self._writer or not self.is_unwanted:
                self._hand_over(events).commit()
                self.exists = True
        except RedriveError as error:
            self._on_failure(error)
            self._gap, is_closing = self._gap or str(error), True
        if is_closing:
            try:
                self._finish()
            finally:
                self.is_closed = True
                _unclosed.discard(self)

    def _finish(self) -> None:
        if writer := self._writer:
            if self._gap is not None:
                writer.mark_gap(self._gap)
            try:
                writer.close()
            except RedriveError as error:
                self._on_failure(error)

    def _on_timer(self) -> None:
        self._is_timed = False
        if self._queue:
            self.commit_soon()


def in_background(job: Callable[[], None]) -> None:
    """Queues a job, and never blocks: a signal handler or the garbage collector may be calling."""
    _jobs.put(job)
    try:
        _unstarted.pop()
        _thread.start_new_thread(_work, (_jobs,))
    except IndexError:
        pass
    except RuntimeError:
        # The process is exiting, or may have no more threads.
        _unstarted.append(None)
        if len(_unstarted) == _WORKERS:
            _jobs.get()()


def _work(jobs: "_queue.SimpleQueue[Callable[[], None]]") -> None:
    while True:
        try:
            jobs.get()()
        except BaseException as error:
            # Other logs depend on this thread.
            sys.excepthook(type(error), error, error.__traceback__)


def _start_afresh() -> None:
    global _jobs, _unstarted
    _jobs, _unstarted = _QUEUE[0](), [None] * _WORKERS


_start_afresh()
after_fork(_start_afresh)


@atexit.register
def commit_all() -> None:
    for writer in list(_unclosed):
        writer.commit()


def _disown_all() -> None:
    while _unclosed:
        writer = _unclosed.pop()
        writer.is_closed, writer._queueing, writer._writing = True, _thread.RLock(), _thread.RLock()


after_fork(_disown_all)
