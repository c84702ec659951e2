"""Takes the baton from a thread that sits on it, so that no working program hangs."""

from __future__ import annotations

import _thread
import sys
import time
import traceback
from types import FrameType
from typing import TYPE_CHECKING

from redrive.scheduler import real
from redrive.scheduler.stacks import innermost_line

if TYPE_CHECKING:
    from redrive.scheduler.core import Scheduler

# Seconds that others wait for a thread that is blocked, and for one that computes. The second are
# the processor's, or a busy machine would make a slow import cost a run its exactness.
_BLOCKED, _COMPUTING, _AT_MOST = 1.0, 5.0, 30.0
# Once a run is inexact, there is nothing left to be patient for.
_ONCE_INEXACT = 0.05
_IDLE_SHARE = 0.02
# A look may go through every thread of the process.
_BETWEEN_LOOKS = 0.05
_TAKING_A_LOCK = ("Lock.acquire", "Lock.take")


class Watchdog:
    """Has no thread: those that wait for the baton call `look` now and then."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._looking = _thread.allocate_lock()
        self._pass, self._since, self._cpu = -1, 0.0, 0.0
        self._place: tuple[int, int] | None = None
        self._has_bitten = False
        self._next_look = 0.0

    def look(self) -> None:
        if self._scheduler.holder is None:
            self._scheduler.poke()
        elif real.monotonic() >= self._next_look and self._looking.acquire(False):
            try:
                self._look_at_holder()
            finally:
                self._next_look = real.monotonic() + _BETWEEN_LOOKS
                self._looking.release()

    def _look_at_holder(self) -> None:
        scheduler, now = self._scheduler, real.monotonic()
        passes, holder = scheduler.passes, scheduler.holder
        if holder is None or not scheduler.world.wants_baton():
            self._pass = -1
            return
        cpu = _cpu_time(holder.cpu_clock)
        # A host that is at other work will be back. One that is stuck may be waiting for this very run.
        frame = sys._current_frames().get(holder.ident) if holder.is_away else None
        place = frame and (id(frame), frame.f_lasti)
        if self._pass != passes or self._place != place:
            self._pass, self._place, self._since, self._cpu = passes, place, now, cpu
            return
        waited = now - self._since
        blocked = cpu - self._cpu < waited * _IDLE_SHARE
        computing = _COMPUTING if cpu - self._cpu >= _COMPUTING else _AT_MOST
        limit = _ONCE_INEXACT if self._has_bitten else _BLOCKED if blocked else computing
        if waited < limit or (frame := frame or sys._current_frames().get(holder.ident)) is None:
            return
        if _is_in_our_own_wait(frame) or (place and frame.f_code.co_qualname not in _TAKING_A_LOCK):
            limit = _AT_MOST
        if waited >= limit and scheduler.passes == passes and holder.take_token():
            self._has_bitten = True
            how = "blocked" if blocked else "kept computing"
            scheduler.world.inexact(holder.task, f"it {how} at {innermost_line(frame)} while others waited")
            if holder.loop and holder.loop.is_resting():
                # It never saw that it had the baton, and so will not ask again.
                scheduler.ready.append(holder)
            scheduler.hand_on()


def _is_in_our_own_wait(frame: FrameType) -> bool:
    """For the disk, or for a new thread to start. A busy machine makes these long, but they end."""
    stack = (each for each, _ in traceback.walk_stack(frame))
    return any(
        each.f_code.co_qualname == "start_as" or each.f_globals.get("__name__") == "redrive.store.writer"
        for each in stack
    )


def own_cpu_clock() -> int:
    """Asked by the thread itself: to ask about one that has just ended crashes the process."""
    if hasattr(time, "pthread_getcpuclockid"):
        return time.pthread_getcpuclockid(_thread.get_ident())
    # macOS. The agent's other threads are waiting, so only the world's work is counted too.
    return time.CLOCK_PROCESS_CPUTIME_ID


def _cpu_time(clock: int | None) -> float:
    try:
        return 0.0 if clock is None else time.clock_gettime(clock)
    except OSError:
        return 0.0
