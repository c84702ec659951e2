"""The watchdog, which takes the baton from a thread that blocks or computes while others wait.

`overstays.py` says what happens next. A thread that only waits for a processor is left alone, so that a busy
machine costs no thread its turn.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import FrameType
from typing import Protocol

import attrs

from redrive.scheduler import real
from redrive.scheduler.origins import innermost_line
from redrive.scheduler.preemption.overstays import Baton, Holder, Overstay, Position, SyncPoints
from redrive.scheduler.preemption.places import (
    is_importing,
    is_in_our_own_wait,
    needs_baton,
    places_of,
    stack_of,
)

# Seconds between two looks at a thread that has the baton, and at a run in which none has.
_TICK, PULSE = 0.004, 0.1
# Seconds that a live thread may keep a deadline waiting, and other threads or answers. It must also have
# used a share of that time, and not spent it all waiting for a processor.
_FOR_A_DEADLINE, _FOR_OTHERS, _OWN_SHARE = 0.01, 0.015, 0.4
# Seconds after which a thread is taken to be blocked, and not to be about to pass a sync point.
_PATIENCE, _FAR_FROM_A_POINT = 0.02, 0.003
# Seconds, blocked and computing, before the watchdog steps in where a run need not keep to its
# log, as in explore. It does so only to prevent a hang, since the result depends on the machine.
_BLOCKED, _COMPUTING = 0.25, 5.0
# Seconds after which a replay takes it that an edit has moved an overstay to before its sync point.
_MOVED = 60.0
# Seconds that a thread may be blocked where it cannot do without the baton, before it must all the same.
_DEADLOCK = 1.0
_IDLE_SHARE = 0.1


class WatchedThread(Holder, Protocol):
    """What the watchdog needs of an `AgentThread`."""

    ident: int
    native_id: int
    cpu_clock: int | None

    @property
    def sync_points(self) -> SyncPoints: ...

    def is_agent(self) -> bool: ...


class WatchedRun(Baton, Protocol):
    """What the watchdog needs of the `Scheduler`."""

    @property
    def main(self) -> WatchedThread: ...

    @property
    def holder(self) -> WatchedThread | None: ...

    @property
    def threads(self) -> Collection[WatchedThread]: ...

    def stop(self, error: BaseException) -> None: ...


@attrs.define
class _Stay:
    """What has been seen of one turn with the baton."""

    number: int
    seen_at: float
    cpu: float
    # The last sync point that the holder has passed, and `spent` when it was first seen to be past it.
    position: Position | None = None
    spent_at_point: float = 0
    # Seconds that the holder has computed or been blocked, and the last of them that it was blocked.
    spent: float = 0
    blocked: float = 0
    # The time, and `spent`, when others were first seen to wait.
    wanted: tuple[float, float] | None = None


class Watchdog:
    """Samples the baton's holder in one run, from when the run has a second thread."""

    def __init__(self, scheduler: WatchedRun) -> None:
        self._scheduler = scheduler
        # A recording's overstays, by the path of each thread's first task.
        self.recorded: Mapping[str, Sequence[Overstay]] = {}
        # Whether the run may have no others, as a replay may not.
        self.is_exact = False
        # Whether it has sent the run's first thread a Ctrl-C, which is then not the user's.
        self.has_interrupted = False
        self._stay: _Stay | None = None
        self._granted_at = self._preempted_at = float("-inf")

    def begin(self) -> None:
        """Starts watching, as the agent is about to start a thread."""
        if not self._scheduler.is_threaded:
            self._scheduler.is_threaded, self._scheduler.pid = True, real.getpid()
            self.watch(self._scheduler.main)
        _patrol.add(self)

    def watch(self, thread: WatchedThread) -> None:
        thread.sync_points.expected.extend(self.recorded.get(thread.task.path, ()))

    def excuse(self) -> None:
        """Restarts the holder's allowance: it is handing out work, and its new threads can wait for that."""
        if stay := self._stay:
            stay.wanted = None

    def notice(self) -> None:
        """Called when the baton has been granted, or the run has ended."""
        self._granted_at = real.monotonic()
        if self not in _patrol.busy:
            _patrol.rouse(self)

    def look(self) -> None:
        """Takes one sample of the holder, and acts on it."""
        scheduler = self._scheduler
        passes, holder, now = scheduler.passes, scheduler.holder, real.monotonic()
        if holder is None:
            return
        cpu, stay = _cpu_time(holder.cpu_clock), self._stay
        if stay is None or stay.number != passes:
            stay = self._stay = _Stay(passes, now, cpu)
        spent, elapsed = cpu - stay.cpu, now - stay.seen_at
        stay.cpu, stay.seen_at = cpu, now
        if spent >= elapsed * _IDLE_SHARE:
            stay.blocked = 0
        elif stay.blocked >= _PATIENCE or _is_asleep(holder.native_id):
            # After a long gap, it may have been waiting for the interpreter's lock as this thread was.
            spent = min(elapsed, 1.5 * _TICK)
            stay.blocked += spent
        stay.spent += spent
        if (position := holder.sync_points.position()) != stay.position:
            stay.position, stay.spent_at_point = position, stay.spent
        if stay.blocked >= _DEADLOCK or stay.spent >= _COMPUTING:
            self._break_deadlock(holder, stay)
        if scheduler.world.is_live():
            self._look_live(holder, stay)
        else:
            self._look_in_replay(holder, stay)

    def _look_live(self, holder: WatchedThread, stay: _Stay) -> None:
        scheduler, now = self._scheduler, stay.seen_at
        if is_due := scheduler.timers.any_due(but_of=holder):
            patience, (since, spent) = _FOR_A_DEADLINE, (self._granted_at, 0.0)
        elif scheduler.timers.has_arrivals() or scheduler.world.wants_baton():
            wanted = stay.wanted = stay.wanted or (now, stay.spent)
            patience, (since, spent) = _FOR_OTHERS, wanted
        else:
            return
        if now < self._preempted_at + PULSE:
            # Several threads are busy, and a deadline may have to queue behind them all.
            patience = _TICK
        if now - since < patience or stay.spent - spent < patience * _OWN_SHARE:
            return
        with holder.sync_points.gate, _hurrying():
            if not (frame := self._frame_of(holder, stay)):
                return
            is_free = _can_do_without(holder, frame)
            # One that passes sync points can stop at the next, which leaves no room for a data race.
            if is_free and stay.spent - stay.spent_at_point >= _FAR_FROM_A_POINT:
                is_taken = self._take(holder, frame, _seen(holder, frame))
            elif is_free or is_due or not stay.blocked:
                is_taken, holder.sync_points.is_asked = False, True
            else:
                # It is waiting for the disk, or for a new thread to start, through no fault of the agent's.
                stay.wanted = None
                return
        self._preempted_at = now
        if is_taken:
            self._hand_on(holder)

    def _look_in_replay(self, holder: WatchedThread, stay: _Stay) -> None:
        """For a run that follows a log. The holder may be waiting for what another thread has yet to do."""
        if stay.blocked < _PATIENCE and stay.spent < 1:
            return
        scheduler, sync_points = self._scheduler, holder.sync_points
        with sync_points.gate:
            frame = self._frame_of(holder, stay)
            # A debugger that has paused it is the world.
            if not (frame and (holder.is_agent() or is_importing(frame))):
                return
            # The recording lost the baton here, whatever today's stack says. To refuse would be to hang.
            is_stuck = sync_points.due() and (stay.blocked >= _DEADLOCK or stay.spent >= _MOVED)
            if not (_can_do_without(holder, frame) or (is_stuck and not is_in_our_own_wait(frame))):
                return
            stopped = [each.sync_points for each in list(scheduler.threads) if each.sync_points.is_stopped]
            around = (sync_points.due(), sync_points.last_expected, *(each.last_expected for each in stopped))
            longest = max((each.seconds for each in around if each), default=0)
            if stay.blocked < _PATIENCE and stay.spent < 1 + 3 * longest:
                return
            if sync_points.due():
                overstay = sync_points.take_expected()
            elif stopped:
                stopped[0].release()
                stay.blocked = 0
                return
            elif not self.is_exact and (stay.blocked >= _BLOCKED or stay.spent >= _COMPUTING):
                overstay = attrs.evolve(_seen(holder, frame), until=scheduler.world.now() + stay.spent)
            elif (
                self.is_exact
                and sync_points.expected
                and stay.spent >= _MOVED + 3 * sync_points.expected[0].seconds
            ):
                overstay = sync_points.take_expected()
            else:
                return
            is_taken = self._take(holder, frame, overstay)
        if is_taken:
            self._hand_on(holder)

    def _break_deadlock(self, holder: WatchedThread, stay: _Stay) -> None:
        """Takes the baton from a stuck thread that needs it, and says that the run is inexact from here.

        The replay of such a run goes the same way, as do the replays of runs under rules 1.
        """
        scheduler, world = self._scheduler, self._scheduler.world
        if not (world.wants_baton() or (world.is_live() and scheduler.timers.any_due(but_of=holder))):
            return
        with holder.sync_points.gate:
            if not (frame := self._frame_of(holder, stay)) or is_in_our_own_wait(frame):
                return
            is_replay = self.is_exact and not world.is_live()
            if (_can_do_without(holder, frame) and not is_replay) or not holder.take_token():
                return
            holder.sync_points.put_out_unlogged()
            how = "blocked" if stay.blocked else "kept computing"
            world.inexact(holder.task, f"it {how} at {innermost_line(frame)} while others waited")
        self._hand_on(holder)

    def is_done(self) -> bool:
        """Whether the run, which is over, needs no more watching.

        The threads of a stopped run are unwound, and its first may be waiting in native code for one of them.
        """
        main = self._scheduler.main
        if not (
            self._scheduler.stopped_by
            and main.sync_points.is_out
            and main.ident == threading.main_thread().ident
        ):
            return True
        if is_overdue := real.monotonic() > self._granted_at + _DEADLOCK:
            self.has_interrupted = True
            signal.pthread_kill(main.ident, signal.SIGINT)
        return is_overdue

    def _frame_of(self, holder: WatchedThread, stay: _Stay) -> FrameType | None:
        is_same_turn = self._scheduler.passes == stay.number and holder.held and not self._scheduler.over
        return stack_of(holder.ident) if is_same_turn else None

    def _take(self, holder: WatchedThread, frame: FrameType, overstay: Overstay) -> bool:
        if not holder.take_token():
            return False
        holder.sync_points.put_out(overstay, frame)
        return True

    def _hand_on(self, holder: WatchedThread) -> None:
        if loop := holder.loop:
            loop.nudge()
        self._scheduler.hand_on()


@contextlib.contextmanager
def _hurrying() -> Iterator[None]:
    """Shortens Python's switch interval, or each system call here would wait for the busy thread."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 1e-4))
    hurried = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == hurried:
            # It is cut to whole microseconds.
            sys.setswitchinterval(usual + 1e-7)


def _can_do_without(holder: WatchedThread, frame: FrameType) -> bool:
    return not holder.sync_points.must_keep_baton() and (holder.is_away or not needs_baton(frame))


def _seen(holder: WatchedThread, frame: FrameType) -> Overstay:
    sync_points, is_agent = holder.sync_points, holder.is_agent()
    is_in_its_code = not (holder.is_away or sync_points.is_in_body) and (is_agent or is_importing(frame))
    places = places_of(frame, is_agent=is_agent) if is_in_its_code else []
    return Overstay(sync_points.position(), places, sync_points.is_in_body)


class _Patrol:
    """The one thread that runs all of a process's watchdogs. It lasts as long as any run has threads."""

    def __init__(self) -> None:
        self._all: set[Watchdog] = set()
        # Those whose baton was held at the last look.
        self.busy: set[Watchdog] = set()
        self._running, self._wakeup = _thread.allocate_lock(), _thread.allocate_lock()

    def add(self, watchdog: Watchdog) -> None:
        self._all.add(watchdog)
        self.rouse(watchdog)
        if self._running.acquire(False):
            try:
                _thread.start_new_thread(self._run, ())
            except RuntimeError:
                self._running.release()

    def rouse(self, watchdog: Watchdog) -> None:
        if watchdog in self._all:
            self.busy.add(watchdog)
        if self._wakeup.locked():
            with contextlib.suppress(RuntimeError):
                self._wakeup.release()

    def _run(self) -> None:
        pulsed = real.monotonic()
        while True:
            if self.busy:
                real.sleep(_TICK)
            else:
                self._wakeup.acquire(True, PULSE)
            is_pulse = real.monotonic() >= pulsed + PULSE
            pulsed = real.monotonic() if is_pulse else pulsed
            for watchdog in list(self._all if is_pulse else self.busy):
                self._visit(watchdog, is_pulse)
            if not self._all:
                self._running.release()
                if not (self._all and self._running.acquire(False)):
                    return

    def _visit(self, watchdog: Watchdog, is_pulse: bool) -> None:
        scheduler = watchdog._scheduler
        try:
            if is_pulse:
                # The clock may have been shifted since a deadline first seemed to pass, or the run be stuck.
                scheduler.poke()
            watchdog.look()
        except BaseException as error:
            # The baton may have been lost with it, and the other runs still need this thread.
            scheduler.stop(error)
        if scheduler.over and watchdog.is_done():
            self._all.discard(watchdog)
        if scheduler.over or (is_pulse and scheduler.holder is None):
            self.busy.discard(watchdog)
            if scheduler.holder and not scheduler.over:
                self.busy.add(watchdog)


_patrol = _Patrol()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Patrol.__init__(_patrol))


def own_cpu_clock() -> int:
    """The calling thread's CPU clock. To ask about another that has just ended crashes the process."""
    if hasattr(time, "pthread_getcpuclockid"):
        return time.pthread_getcpuclockid(_thread.get_ident())
    # macOS. The agent's other threads are waiting, so only the world's work is counted too.
    return time.CLOCK_PROCESS_CPUTIME_ID


def _cpu_time(clock: int | None) -> float:
    try:
        return 0.0 if clock is None else time.clock_gettime(clock)
    except OSError:
        return 0.0


def _is_asleep(native_id: int) -> bool:
    """Whether a thread is blocked, rather than waiting for a processor. Only Linux tells."""
    try:
        with open(f"/proc/self/task/{native_id}/stat", "rb", buffering=0) as status:
            return not status.read(128).rpartition(b") ")[2].startswith(b"R")
    except OSError:
        return native_id != 0
