"""The agent's deadlines. No timer fires by itself: firing one is an admission."""

import collections
import functools
import heapq
import itertools
import math
from collections.abc import Callable

import attrs

from redrive.scheduler import real
from redrive.scheduler.task import Task, here

# Cancelled timers that the heap may keep, beyond half its size.
_DEAD_WEIGHT = 1000


@attrs.define(eq=False)
class Timer:
    """One deadline of a task. `fire` is None once it has fired or been cancelled."""

    deadline: float
    task: Task
    fire: Callable[[], None] | None
    thread: object


class Timers:
    """A run's timers, in a heap. A method needs the baton unless it says otherwise."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()
        self._cancelled = 0
        self._arrivals: collections.deque[tuple[float, Task, Callable[[float], None]]] = collections.deque()
        self._last_fired = 0.0
        self.on_add: Callable[[Timer], None] | None = None
        # How far the agent's monotonic clock is ahead of the machine's, in a run that began elsewhere.
        self.shift = 0.0

    def now(self) -> float:
        return real.monotonic() + self.shift

    def add(self, deadline: float, task: Task, fire: Callable[[], None]) -> Timer:
        """Sets a timer. One that is set for the same deadline later also fires later."""
        if self._cancelled > len(self._heap) // 2 + _DEAD_WEIGHT:
            self._heap[:] = sorted(entry for entry in self._heap if entry[2].fire)
            self._cancelled = 0
        timer = Timer(max(float(deadline), 0.0), task, fire, here.task and here.thread)
        heapq.heappush(self._heap, (timer.deadline, next(self._order), timer))
        if self.on_add:
            self.on_add(timer)
        return timer

    def add_now(self, task: Task, fire: Callable[[float], None]) -> None:
        """Adds a timer that is due already, whose `fire` is passed its deadline. Safe without the baton."""
        self._arrivals.append((self.now(), task, fire))

    def cancel(self, timer: Timer) -> None:
        """Safe without the baton: the heap is tidied later, by whoever holds it."""
        timer.fire = None
        self._cancelled += 1

    def no_sooner_than(self) -> float:
        """The first deadline, perhaps that of a cancelled timer. Safe without the baton."""
        first = self._heap[:1]
        return first[0][0] if first else float("inf")

    def any_due(self, *, but_of: object) -> bool:
        """Whether a timer is due that the thread `but_of` did not set. Safe without the baton."""
        now = self.now()
        return self.no_sooner_than() <= now and any(
            deadline <= now and timer.fire and timer.thread is not but_of
            for deadline, _, timer in self._heap[:]
        )

    def has_arrivals(self) -> bool:
        return bool(self._arrivals)

    def earliest(self) -> Timer | None:
        while self._arrivals:
            arrived, task, fire = self._arrivals.popleft()
            # A replay has this timer sooner, and fires a task's timers in the order of their deadlines.
            deadline = max(arrived, math.nextafter(self._last_fired, math.inf))
            self.add(deadline, task, functools.partial(fire, deadline))
        heap = self._heap
        while heap and heap[0][2].fire is None:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    def first(self, count: int) -> list[Timer]:
        """The next timers to come due, in order."""
        return [entry[2] for entry in heapq.nsmallest(count, (each for each in self._heap if each[2].fire))]

    def earliest_of(self, path: str) -> Timer | None:
        first = self.earliest()
        if first is None or first.task.path == path:
            return first
        own = [entry for entry in self._heap if entry[2].fire and entry[2].task.path == path]
        return min(own)[2] if own else None

    def fire(self, timer: Timer) -> None:
        """Fires `timer` and, in the order they were set, the others with its deadline."""
        due: Timer | None = timer
        self._last_fired = timer.deadline
        while due and due.fire and due.deadline == timer.deadline:
            fire, due.fire = due.fire, None
            fire()
            due = self.earliest()
