"""Stands in for trio's heap of deadlines: the agent's become timers, the world's stay trio's."""

from typing import Any, ClassVar

import trio

from redrive.scheduler.overstays import pass_door
from redrive.scheduler.runtimes import trio_private
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import here
from redrive.scheduler.timers import Timer


class Deadlines:
    _holders: ClassVar[dict[int, "Deadlines"]] = {}

    def __init__(self, loop: Loop, worlds: Any) -> None:
        self._loop = loop
        self._agents: dict[int, tuple[trio.CancelScope, Timer]] = {}
        self._worlds = worlds
        self.next_deadline, self.expire = self._worlds.next_deadline, self._worlds.expire

    @classmethod
    def holding(cls, scope: trio.CancelScope) -> "Deadlines | None":
        return cls._holders.get(id(scope))

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        task = here.task
        if task is None:
            self._worlds.add(deadline, scope)
            return

        def expire() -> None:
            # The scope may have ended between the admission and the loop's next turn.
            if self._agents.get(id(scope)) is entry:
                trio_private.expire(scope)

        pass_door("timer")
        scheduler, self._holders[id(scope)] = self._loop.scheduler, self
        when = deadline - scheduler.trio_offset
        timer = scheduler.timers.add(when, task, lambda: self._loop.post(task, expire))
        entry = self._agents[id(scope)] = scope, timer

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        pass_door("timer")
        if entry := self._agents.pop(id(scope), None):
            del self._holders[id(scope)]
            self._loop.scheduler.timers.cancel(entry[1])
        else:
            self._worlds.remove(deadline, scope)

    def pass_to_world(self) -> None:
        while self._agents:
            scope, _ = self._agents.popitem()[1]
            del self._holders[id(scope)]
            self._worlds.add(scope.deadline, scope)
