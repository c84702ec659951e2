"""Threads that would have come and gone all live at once in a run, since each waits for its turn.

Two things then take longer with every thread, one in Python and one in Linux.
"""

import ctypes
import sys
import threading

from redrive.scheduler.patching import Patch

_CROWD = 512
_PR_FUTEX_HASH, _SET_SLOTS = 78, 1
_slots = _CROWD


def make_room(threads: int) -> None:
    """From 6.17, Linux sizes a process's table of waiting threads by its cores. Older ones refuse this."""
    global _slots
    if threads > _slots and sys.platform == "linux":
        _slots *= 4
        ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_PR_FUTEX_HASH, _SET_SLOTS, _slots, 0, 0)))


def adapt(patch: Patch) -> None:
    """Before 3.13, each start and join goes through every thread's lock, to drop those that have ended."""
    if sys.version_info < (3, 13):
        tidy = patch.get(threading, "_maintain_shutdown_locks")
        patch.need(threading, "_shutdown_locks")

        def tidy_unless_crowded() -> None:
            if (count := len(vars(threading)["_shutdown_locks"])) < _CROWD or count % _CROWD == 0:
                tidy()

        patch.set(threading, "_maintain_shutdown_locks", tidy_unless_crowded)
