"""The threads that write the logs of a server's runs, so that no disk holds up its loop.

They are made of `_thread`'s parts, which redrive never schedules.
"""

import _queue
import _thread
import sys
from collections.abc import Callable

from redrive.store.system import after_fork

# A worker gives up the interpreter at each system call, and a busy loop is slow to hand it back.
_WORKERS = 8
# Out of a list, which rebinding leaves alone.
_QUEUE = [_queue.SimpleQueue]
_jobs: "_queue.SimpleQueue[Callable[[], None]]"
_unstarted: list[None]


def in_background(job: Callable[[], None]) -> None:
    """Never blocks, since a signal handler or the collector may be calling."""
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
