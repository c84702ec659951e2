"""Who may reach the world, in a guarded process that makes live calls. The supervisor keeps this."""

import collections
import contextlib
import enum
import itertools
import os

from redrive.engine.guard import threads
from redrive.engine.guard.client import Request
from redrive.engine.guard.watched import Act


class Leave(enum.Enum):
    NONE = "it is the agent's, or nobody's"
    GIVEN = "it is a live call's"
    GUESSED = "it is a library's thread, and a live function is running"


class Permits:
    def __init__(self, process: int) -> None:
        self._process = process
        self._threads: collections.Counter[int] = collections.Counter()
        self._once: set[int] = set()
        self._agents: set[int] = set()
        # Threads that are looking up a host.
        self.looking_up: set[int] = set()
        # The live functions that are running, by whether they are writes.
        self._bodies: collections.Counter[bool] = collections.Counter()
        # Processes that those have started, which may outlive them.
        self.started: set[int] = set()

    @property
    def is_writing(self) -> bool:
        return self._bodies[True] > 0

    def hear(self, request: Request, thread: int, is_write: bool) -> None:
        self._once.discard(thread)
        self.looking_up.discard(thread)
        match request:
            case Request.PERMIT_ONCE:
                self._once.add(thread)
            case Request.LOOK_UP:
                self.looking_up.add(thread)
            case Request.AGENTS_TURN:
                self._agents.add(thread)
                del self._threads[thread]
            case Request.BEGIN_BODY | Request.END_BODY:
                self._bodies[is_write] += 1 if request is Request.BEGIN_BODY else -1
            case _:
                step = 1 if request is Request.PERMIT else -1
                self._threads[thread] = max(self._threads[thread] + step, 0)

    def leave_for(self, thread: int, act: Act, *, is_change: bool) -> Leave:
        if self._threads[thread] or thread in self._once:
            if is_change:
                self._once.discard(thread)
            return Leave.GIVEN
        if thread in self._agents or not (self._bodies.total() or self.started):
            return Leave.NONE
        if family := list(itertools.takewhile(self._process.__ne__, threads.ancestry(thread))):
            return Leave.GIVEN if self._is_a_live_calls(family) else Leave.NONE
        if act in (Act.CONNECT, Act.BIND):
            return Leave.GIVEN if self._bodies.total() else Leave.NONE
        return Leave.GUESSED if self.is_writing else Leave.NONE

    def _is_a_live_calls(self, family: list[int]) -> bool:
        """A child is first heard of as it starts its program, while the thread that made it still waits."""
        if not self.started.isdisjoint(family):
            return True
        if self._process not in threads.ancestry(family[0]):
            # Its parent has ended, as with `sh -c "job &"`.
            return bool(self.started)
        maker = self._maker_of(family[-1])
        is_live = bool(self._threads[maker]) or maker in self._once or maker not in self._agents
        if is_live := is_live and self._bodies.total() > 0:
            self._once.discard(maker)
            self.started.add(family[-1])
        return is_live

    def _maker_of(self, child: int) -> int:
        """0 if the kernel does not say."""
        for thread in map(int, os.listdir(f"/proc/{self._process}/task")):
            with contextlib.suppress(OSError):
                if child in threads.children_of(thread):
                    return thread
        return 0
