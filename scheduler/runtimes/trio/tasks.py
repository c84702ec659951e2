"""The tasks of one trio loop: which are the agent's, and the queue that trio runs them from."""

import collections
from collections.abc import Callable, Iterator
from typing import NoReturn

import attrs
import outcome
import trio

from redrive.scheduler.baton import has_baton
from redrive.scheduler.preemption.overstays import pass_sync_point
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.runtimes.trio import private
from redrive.scheduler.task import Task, acting_as
from redrive.scheduler.unwinding import raise_stop

TrioTask = trio.lowlevel.Task
# Steps between two attempts on an agent that will not stop.
_UNWINDING_STEPS = 1000


@attrs.define(eq=False)
class Member:
    """A trio task of the agent's."""

    task: Task
    trio_task: TrioTask
    in_body: bool = False
    waiter: "CallWaiter | None" = None


class CallWaiter:
    """A trio task's wait for an admission. A cancellation is noted, but does not end the wait."""

    def __init__(self, loop: Loop, runner: private.Runner, member: Member, reason: object) -> None:
        self._loop, self._runner, self._member, self.reason = loop, runner, member, reason
        self._raise_cancel: Callable[[], NoReturn] | None = None

    def fire(self, error: BaseException | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            # It reached the body, and must not come a second time for want of one.
            self._runner.withdraw_interrupt()
        self._loop.post(self._member.task, self.release)

    def release(self) -> None:
        if self._member.waiter is self:
            self._member.waiter = None
            trio.lowlevel.reschedule(self._member.trio_task)

    def cancellation(self) -> BaseException | None:
        return outcome.capture(self._raise_cancel).error if self._raise_cancel else None

    def _refuse(self, raise_cancel: Callable[[], NoReturn]) -> trio.lowlevel.Abort:
        self._raise_cancel = raise_cancel
        return trio.lowlevel.Abort.FAILED

    async def wait(self) -> None:
        if self._loop.skips_to(self.release):
            return
        self._member.waiter = self
        await trio.lowlevel.wait_task_rescheduled(self._refuse)
        if error := self._loop.scheduler.stopped_by:
            raise_stop(error)


class RunQueue:
    """Stands in for trio's run queue, and hands trio one task of the agent's at a time."""

    def __init__(self, loop: Loop) -> None:
        self.members: dict[int, Member] = {}
        # trio's first task cancels system tasks when the main one ends, which is no leak.
        self.in_init = False
        self._loop, self._scheduler = loop, loop.scheduler
        self._runnable: collections.deque[Member] = collections.deque()
        self._woken: list[Member] = []
        self._worlds: list[TrioTask] = []
        self._worlds_turn = self._unwinding = False

    def append(self, task: TrioTask) -> None:
        member = self.members.get(id(task))
        if member is None or member.in_body:
            self._worlds.append(task)
            return
        pass_sync_point("wake")
        if self.in_init or has_baton(member.task):
            self._woken.append(member)
        else:
            self._loop.send(member.task, lambda: self._woken.append(member))

    def __len__(self) -> int:
        """Anything but 0 keeps trio from sleeping."""
        if self._worlds or not self.members:
            return len(self._worlds) + self._loop.has_mail()
        return self._loop.has_turn() or (self._scheduler.over and self.has_work())

    def __iter__(self) -> Iterator[TrioTask]:
        """This tick's batch: the world's tasks, or one of the agent's. They take turns."""
        self._worlds_turn = bool(self._worlds) and not self._worlds_turn
        if not self._worlds_turn and self._may_step():
            if len(self._woken) > 1:
                # trio wakes tasks in the order of a set.
                self._woken.sort(key=lambda member: private.creation_order(member.trio_task))
            self._runnable.extend(self._woken)
            self._woken.clear()
            return iter([self._scheduler.pick(self._runnable).trio_task])
        batch, self._worlds, self._worlds_turn = self._worlds, [], True
        return iter(batch)

    def clear(self) -> None:
        """`__iter__` has taken what it gave."""

    def count_as_agents_tick(self) -> None:
        """So trio's own tasks come next, and what they do when the main task ends is not too late."""
        self._worlds_turn = False

    def has_work(self) -> bool:
        return bool(self._runnable or self._woken)

    def _may_step(self) -> bool:
        # While trio starts up and shuts down, the thread keeps the baton.
        if not self.members:
            self._loop.read_mail()
            return False
        may = self._loop.may_step()
        if error := self._scheduler.stopped_by:
            self._unwind(error)
            return self.has_work()
        if self._scheduler.over:
            self._loop.pass_to_world()
            self.pass_to_world()
            return False
        return may

    def pass_to_world(self) -> None:
        self._worlds.extend(member.trio_task for member in (*self._runnable, *self._woken))
        for members in (self._runnable, self._woken, self.members):
            members.clear()

    def _unwind(self, error: BaseException) -> None:
        if self._unwinding and self.has_work() and self._loop.steps % _UNWINDING_STEPS:
            return
        self._unwinding = True
        with acting_as(self._loop.home):
            for member in list(self.members.values()):
                if member.waiter:
                    member.waiter.release()
                elif not member.in_body:
                    private.throw_into(member.trio_task, error)
