"""The one thread of a process that commits logs whose agents have gone quiet.

It is made of `_thread`'s parts, which redrive never schedules and which do not delay the process's exit.
"""

import _thread
import sys
import time
from collections import deque
from collections.abc import Callable

from redrive.store.system import after_fork

_DELAY = 1.0


class _Flusher:
    """A timer thread, started on first use, that calls each function after a fixed delay."""

    def __init__(self) -> None:
        # The delay is constant, so the queue is in order of deadline.
        self._due: deque[tuple[float, Callable[[], None]]] = deque()
        self._started = _thread.allocate_lock()
        self._idle = _thread.allocate_lock()
        self._idle.acquire()

    def call_later(self, function: Callable[[], None]) -> None:
        # Nothing here blocks, since a signal handler may come back in.
        if self._started.acquire(False):
            try:
                _thread.start_new_thread(self._run, ())
            except RuntimeError:
                self._started.release()
                raise
        self._due.append((time.monotonic() + _DELAY, function))
        try:  # noqa: SIM105
            self._idle.release()
        except RuntimeError:
            pass

    def _run(self) -> None:
        never = _thread.allocate_lock()
        never.acquire()
        while self._idle.acquire():
            while self._due:
                never.acquire(timeout=min(_DELAY, max(0, self._due[0][0] - time.monotonic())))
                try:
                    self._due.popleft()[1]()
                except BaseException as error:
                    # Other logs depend on this thread.
                    sys.excepthook(type(error), error, error.__traceback__)


_flusher = _Flusher()


def call_later(function: Callable[[], None]) -> None:
    """Call `function` on the background thread in a second."""
    _flusher.call_later(function)


def _start_afresh() -> None:
    global _flusher
    _flusher = _Flusher()


after_fork(_start_afresh)
