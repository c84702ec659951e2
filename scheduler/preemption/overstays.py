"""Overstays: a thread that keeps the baton too long loses it, and asks for it again at its next sync point.

A sync point is anything by which a thread deals with the others or with the log, such as a
call, a read, a print, a lock, a timer or a step of a loop. Between two sync points it can only meet the
others in a data race, so it may as well run beside them. Its return is a timer, which sources admit like any
other.

A replay counts the sync points too. It stops the thread where it was seen to overstay, and runs the rest of
that stretch when the timer is admitted. So no two threads run at once, unless one is found to wait for the
other.
"""

from __future__ import annotations

import _thread
import collections
import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple, Protocol

import attrs

from redrive.scheduler import real
from redrive.scheduler.origins import innermost_line
from redrive.scheduler.preemption.places import Breakpoint, Place, users_place
from redrive.scheduler.task import Task, TaskScheduler, TaskThread, TaskWorld, acting_as, here
from redrive.scheduler.timers import Timers

# The kinds of sync point that mean something here. Logs hold these names, and those of all the others.
CALL, TURN, EXIT = "call", "turn", "exit"
# A thread may pass these for ever without waiting, and an error raised at one leaves nothing half done.
_POLLING = ("lock", "look", "get")


class Position(NamedTuple):
    """The last sync point that a thread passed.

    Turns count from its last call, and sync points of each kind from the start of the turn. So a lock that
    only a cold process takes moves little else.
    """

    calls: int
    turns: int
    point: str
    nth: int


class SyncPoint(NamedTuple):
    """One synchronisation point: its kind, and the place in the user's code that came to it."""

    kind: str
    place: Place | None


@attrs.frozen
class Overstay:
    """One time that a thread lost the baton, as the log keeps it."""

    after: Position
    # Where the thread was. With none, it was at a sync point or doing the world's work.
    places: list[Place] = attrs.Factory(list)
    # Whether that work was the body of the call or read that it had just made, which a replay does not run.
    in_body: bool = False
    # What is known once it is back: the sync point that it came to, its timer's deadline, and how long it
    # took.
    point: SyncPoint | None = None
    until: float | None = None
    seconds: float = 0


def pass_sync_point(kind: str, *, to_body: bool = False) -> None:
    """Called before the agent does what another thread could notice. Others may run meanwhile.

    `to_body` says that the world's part of a call or a read comes next, with the baton still in hand.
    """
    if (thread := here.thread) and thread.scheduler.is_threaded and here.task:
        thread.sync_points.enter(kind, to_body)


def leave_body() -> None:
    """Gets the baton back, if it was lost in the body of a call or read, before the answer is logged."""
    if (thread := here.thread) and thread.scheduler.is_threaded:
        thread.sync_points.rejoin(None)


class SyncPoints:
    """Counts one thread's sync points once the run has threads, and handles its overstays."""

    def __init__(self, thread: Holder, scheduler: Baton) -> None:
        self._thread, self._scheduler = thread, scheduler
        # The recording's overstays that are still to come.
        self.expected: collections.deque[Overstay] = collections.deque()
        self.last_expected: Overstay | None = None
        # The watchdog holds this lock while it looks at the thread's stack, which must then pass no sync
        # point.
        self.gate = _thread.allocate_lock()
        # Whether it is to give the baton up at its next sync point, and whether it has done so or lost it.
        self.is_asked = self.is_out = False
        # Whether it is stopped short of its sync point, and whether it is to go on there without the baton.
        self.is_stopped = self.is_released = False
        # While this is set, it passes no sync point and must keep the baton.
        self.is_pinned = False
        self.is_in_body = False
        self._calls = self._turns = 0
        self._last = ""
        self._counts: dict[str, int] = {}
        # Whether it has been out, and has yet to hear what happened meanwhile.
        self.was_out = False
        self._on_arrival: Callable[[str | None], None] | None = None
        self._breakpoint: Breakpoint | None = None

    def enter(self, kind: str, to_body: bool = False) -> None:
        if self.is_pinned and not self.is_out:
            return
        if self.gate.locked() or self.is_asked or self.was_out or self.expected:
            if real.getpid() != self._scheduler.pid:
                # A forked child takes locks before it hears that it has left the run.
                return
            self._arrive(kind)
        self._count(kind)
        self.is_in_body = to_body
        if self.expected:
            self._prepare()

    def pass_at_once(self, kind: str) -> bool:
        """Like `enter`, unless that might let another thread run."""
        if is_open := not (self.gate.locked() or self.was_out or self.expected):
            self._count(kind)
        return is_open

    def _count(self, kind: str) -> None:
        counts = self._counts
        if kind is CALL:
            self._calls, self._turns = self._calls + 1, 0
            counts.clear()
        elif kind is TURN:
            self._turns += 1
            counts.clear()
        counts[kind] = counts.get(kind, 0) + 1
        self._last, self.is_in_body = kind, False

    def must_keep_baton(self) -> bool:
        """True whatever the stack says. Past its last sync point, a thread only logs its end."""
        return self.is_pinned or self._last is EXIT

    def position(self) -> Position:
        return Position(self._calls, self._turns, self._last, self._counts.get(self._last, 0))

    def due(self) -> Overstay | None:
        """The recording's next overstay, if this thread is past the sync point that came before it."""
        for overstay in self.expected:
            calls, turns, point, nth = overstay.after
            is_past = (calls, turns) == (self._calls, self._turns) and self._counts.get(point, 0) >= nth
            return overstay if is_past else None
        return None

    def _arrive(self, kind: str) -> None:
        thread, task = self._thread, here.task
        self.rejoin(kind)
        with acting_as(None):
            if self.is_asked and kind is not TURN:
                overstay = Overstay(
                    self.position(), point=_this_point(kind), until=self._scheduler.timers.now()
                )
                self._step_aside(overstay)
            while self.expected and self._ends_at(self.expected[0], kind):
                self._step_aside(attrs.evolve(self.take_expected(), places=[], point=_this_point(kind)))
        is_stopped = self._scheduler.stopped_by is not None
        if self.was_out and (kind in _POLLING or not (is_stopped or kind is TURN)):
            self.was_out = False
            if task and (is_stopped or not self._scheduler.over):
                # Raises what came meanwhile: a signal, or the error that stopped the run.
                thread.resume(task)

    def _ends_at(self, overstay: Overstay, kind: str) -> bool:
        """An edit may have taken its sync point away. It is then over by the next call or turn."""
        if kind is CALL or kind is EXIT:
            return overstay.after.calls <= self._calls
        if kind is TURN:
            return overstay.after[:2] <= (self._calls, self._turns)
        point = overstay.point
        return self.due() is overstay and (
            point is None or (point.kind == kind and point == _this_point(kind))
        )

    def _prepare(self) -> None:
        while (overstay := self.due()) and overstay.in_body and self.is_in_body:
            self._step_aside(self.take_expected())
        if overstay and overstay.places and self._breakpoint is None:
            with acting_as(None):
                self._breakpoint = Breakpoint(overstay.places, functools.partial(self._stop_short, overstay))

    def _stop_short(self, overstay: Overstay) -> None:
        self.rejoin(None)
        while self.expected and self.expected[0].after == overstay.after:
            self.is_stopped = True
            self._step_aside(self.take_expected())
            if self.is_out or self._scheduler.over:
                break
        if self._scheduler.over and here.task:
            self._thread.resume(here.task)

    def take_expected(self) -> Overstay:
        self.last_expected = self.expected.popleft()
        return attrs.evolve(self.last_expected, after=self.position())

    def _step_aside(self, overstay: Overstay) -> None:
        self._remove_breakpoint()
        with acting_as(None):
            if not self._scheduler.over and self._thread.take_token():
                self.put_out(overstay, sys._getframe())
                self._scheduler.hand_on()
                self._await_return()

    def _remove_breakpoint(self) -> None:
        if self._breakpoint:
            self._breakpoint.remove()
            self._breakpoint = None

    def put_out(self, overstay: Overstay, frame: FrameType) -> None:
        """Logs an overstay. The caller has taken this thread's token, and is yet to hand the baton on."""
        scheduler, task = self._scheduler, self._thread.task
        self.is_out = self.was_out = True
        self._on_arrival = self._announce if overstay.until is None else None
        scheduler.world.overstayed(task, overstay, innermost_line(frame))
        if overstay.until is not None:
            back = functools.partial(self._readmit, overstay.point, overstay.until)
            scheduler.timers.add(overstay.until, task, back)

    def put_out_unlogged(self) -> None:
        """Like `put_out`, but nothing is logged: at its next sync point the thread only queues again."""
        self.is_out = self.was_out = True
        self._on_arrival = lambda kind: self._thread.queue_up()

    def _readmit(self, point: SyncPoint | None, deadline: float) -> None:
        self._scheduler.world.came_back(self._thread.task, point, deadline)
        self._thread.queue_up()

    def _announce(self, kind: str | None) -> None:
        back = functools.partial(self._readmit, _this_point(kind) if kind else None)
        self._scheduler.timers.add_now(self._thread.task, back)

    def rejoin(self, kind: str | None) -> None:
        """Waits for the baton, if this thread has lost it. `kind` says which sync point it is at."""
        if self.gate.locked():
            with self.gate:
                pass
        self.is_in_body = False
        if self.is_out:
            self._remove_breakpoint()
            with acting_as(None):
                on_arrival, self._on_arrival = self._on_arrival, None
                if on_arrival and not self._scheduler.over:
                    on_arrival(kind)
                    self._scheduler.poke()
                self._await_return()

    def _await_return(self) -> None:
        self._thread.await_baton()
        self.is_out, self.is_stopped, self.is_released = not self._thread.held, False, False
        if self._scheduler.on_turn and not self._scheduler.over:
            self._scheduler.on_turn()

    def release(self) -> None:
        """Has a stopped thread go on to its sync point without the baton."""
        self.is_stopped, self.is_released = False, True
        self._thread.wake()


def _this_point(kind: str) -> SyncPoint:
    return SyncPoint(kind, users_place(sys._getframe()))


class OverstayWorld(TaskWorld, Protocol):
    """The methods of `core.World` that overstays and the watchdog need."""

    def wants_baton(self) -> bool:
        """Whether a thread or an answer is waiting for the baton's holder to give it back."""

    def is_live(self) -> bool:
        """Whether time really passes for the agent, which is then owed its deadlines."""

    def now(self) -> float:
        """The time on the scale of the agent's deadlines. It is not logged."""

    def overstayed(self, task: Task, overstay: Overstay, line: str) -> None:
        """The thread whose first task this is has lost the baton, at this line."""

    def came_back(self, task: Task, point: SyncPoint | None, deadline: float) -> None:
        """The timer that stands for that thread's return has been admitted."""


class Baton(TaskScheduler, Protocol):
    """What `SyncPoints` needs of the `Scheduler`."""

    timers: Timers
    pid: int
    on_turn: Callable[[], None] | None

    @property
    def world(self) -> OverstayWorld: ...

    def poke(self) -> None: ...

    def hand_on(self) -> None: ...


class Holder(TaskThread, Protocol):
    """What `SyncPoints` needs of its `AgentThread`."""

    def take_token(self) -> bool: ...

    def queue_up(self) -> None: ...

    def await_baton(self) -> None: ...

    def wake(self) -> None: ...
