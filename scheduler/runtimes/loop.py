"""What every event loop under the baton does, whichever library it comes from.

A loop does two kinds of work. The agent's tasks run one step at a time while its thread holds the baton. The
bodies of their calls run in between, as the world, whether it holds the baton or not.
"""

import abc
import collections
import contextlib
import gc
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, Protocol, cast

from redrive.scheduler import real
from redrive.scheduler.baton import AgentThread, Waiter, has_baton
from redrive.scheduler.core import TURNS_A_SPIN, scheduler_of
from redrive.scheduler.preemption.overstays import TURN
from redrive.scheduler.preemption.watchdog import PULSE
from redrive.scheduler.task import Task, TaskThread, here

# Seconds that the agent stands still for work that is no call, such as closing a connection.
_ASIDE = 2.0
_NEVER = float("inf")
# The first coroutine of a guest run.
Root = Callable[[], Coroutine[Any, Any, None]]
Frames = list[tuple[FrameType, int]]
# The attributes that hold its frame, and what it waits for.
_SUSPENDED: dict[type, tuple[str, str]] = {
    CoroutineType: ("cr_frame", "cr_await"),
    AsyncGeneratorType: ("ag_frame", "ag_await"),
    GeneratorType: ("gi_frame", "gi_yieldfrom"),
}
# These tell only the garbage collector what they wrap.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


class Callback(Protocol):
    """One wait for an admission within an event loop."""

    def fire(self, error: BaseException | None) -> None:
        """Ends the wait. `error` is what the task is about to raise."""

    def cancellation(self) -> BaseException | None:
        """The cancellation that has come for the task while it waits, if any."""


class AsyncWaiter(Callback, Protocol):
    """Such a wait of a task. Cancelling the task does not end it."""

    async def wait(self) -> None: ...


class Loop(abc.ABC):
    """The scheduler's side of one event loop. It rests, giving the baton back, when no task can step.

    `home` is the task that runs the loop. Work for the agent reaches it through `post` and `send`.
    """

    def __init__(self) -> None:
        self.move_here()
        # Goes up with every step of any task, so that a body can tell whether it ever waited.
        self.steps = 0
        self._mail: collections.deque[tuple[Task, Callable[[], object]]] = collections.deque()
        self._streak = 0
        self._still_until: list[float] = []
        self._looked = 0.0
        # Whether a task may run the loop again from within its step. A round must then end at the same
        # point in every run, so `rest_early` and `skips_to` do nothing.
        self.is_reentrant = False

    def move_here(self) -> None:
        """Binds the loop to the calling task, which is about to run it."""
        assert here.task and here.thread
        self.home, self.thread = here.task, cast(AgentThread, here.thread)
        self.scheduler = scheduler_of(here.task)
        self._resting = self._queued = False

    @abc.abstractmethod
    def _has_work(self) -> bool:
        """Whether a task of the agent could take a step."""

    @abc.abstractmethod
    def waiter(self, reason: object) -> AsyncWaiter: ...

    @abc.abstractmethod
    def own_current(self, task: Task | None) -> None:
        """Hands the running coroutine to the world, or back to `task`."""

    @abc.abstractmethod
    def is_cancellation(self, error: BaseException) -> bool: ...

    def held_for_callbacks(self) -> set[int]:
        """The addresses of what finished futures hold, whose callbacks the loop has yet to call."""
        return set()

    @abc.abstractmethod
    def nudge(self) -> None:
        """Ends the loop's wait for I/O, from any thread."""

    @abc.abstractmethod
    def interrupt(self, error: BaseException) -> None:
        """Delivers what a signal's handler raised, once admitted."""

    @abc.abstractmethod
    def pass_to_world(self) -> None:
        """Lets the loop go on by itself, once the run has ended."""

    @abc.abstractmethod
    def waits(self) -> Iterator[tuple[Task, str, Frames]]:
        """Each blocked task of the agent, what it waits for, and its frames, outermost first."""

    @abc.abstractmethod
    def coroutines(self) -> Iterator[tuple[Task, Any]]:
        """Each task of the agent in this loop, blocked or not."""

    def callbacks_left(self) -> Iterator[str]:
        """Names the user's callbacks that are scheduled in this loop, and belong to no task's step."""
        return iter(())

    def post(self, task: Task, fn: Callable[[], object]) -> None:
        """Has the loop call `fn` as `task`, in its next turn. The caller must hold the baton."""
        self._mail.append((task, fn))
        self.rouse()

    def rouse(self) -> None:
        """Queues the loop for the baton, since the agent has work in it. The caller must hold the baton."""
        if self.scheduler.over:
            self.nudge()
        elif self._resting and not self._queued:
            self._queued = True
            self.scheduler.ready.append(self.thread)

    def send(self, task: Task, fn: Callable[[], object]) -> None:
        """Like `post`, for any caller. From outside the run, it takes an admission."""
        if has_baton(task) or self.scheduler.over:
            self.post(task, fn)
        else:
            caller, here.task = here.task, None
            self.scheduler.world.woken(task, lambda: self.post(task, fn))
            here.task = caller

    async def aside(self, body: Callable[[], Awaitable[None]]) -> None:
        """Awaits `body` as the world while the agent stands still, so that a replay can skip it."""
        task, waiter = here.task, self.waiter("a clean-up")
        assert task
        limit = real.monotonic() + _ASIDE
        self._still_until.append(limit)
        self.own_current(None)
        steps = self.steps
        try:
            await body()
        except BaseException as error:
            # A replay has no body to be cancelled in, so it lands at the next checkpoint in both.
            if not self.is_cancellation(error):
                raise
        finally:
            self._still_until.remove(limit)
            self.own_current(task)
            if self.steps != steps and real.monotonic() > limit and not self.scheduler.over:
                here.task = None
                self.scheduler.world.inexact(task, f"closing a stream took over {_ASIDE:g} seconds")
                self.send(task, lambda: waiter.fire(None))
                await waiter.wait()

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        """Keeps the agent from taking any step during a body's block, however long that is."""
        self._still_until.append(_NEVER)
        try:
            yield
        finally:
            self._still_until.remove(_NEVER)

    def stands_still(self) -> bool:
        return bool(self._still_until) and real.monotonic() < self._still_until[-1]

    def may_step(self) -> bool:
        """Whether the agent may take a step now. With nothing to do, gives the baton back."""
        thread, scheduler, has_work = self.thread, self.scheduler, self._has_work
        if self._still_until and self.stands_still():
            return False
        if not self._resting:
            if scheduler.is_threaded:
                thread.sync_points.enter("step")
            self.read_mail()
            if scheduler.over:
                return has_work()
            self._streak += 1
            busy = has_work()
            if busy and self._streak < TURNS_A_SPIN:
                scheduler.admit_overdue()
                self.read_mail()
                return True
            self._streak, self._resting, self._queued = 0, True, busy
            if busy:
                scheduler.spun()
                scheduler.ready.append(thread)
            thread.give_back()
        elif not thread.held:
            self._look_around()
        if not (thread.held or thread.sync_points.is_out or scheduler.over):
            return False
        thread.begin_turn()
        self._resting = False
        self.read_mail()
        return has_work()

    def rest_early(self) -> None:
        """Gives the baton back now, if the task that is about to wait is the last with work."""
        scheduler = self.scheduler
        if self._resting or self._mail or self._still_until or self.is_reentrant or self._has_work():
            return
        # No other thread may run while this task is still in its step.
        if len(scheduler.threads) == 1 and self.thread.held and not scheduler.over:
            self._streak, self._resting, self._queued = 0, True, False
            self.thread.give_back()

    def skips_to(self, release: Callable[[], None]) -> bool:
        """For a task that is about to wait: whether the loop's next turn would only wake it again.

        If so that turn has now begun, and the task goes on in it. This saves a round of the loop.
        """
        mail = self._mail
        if not (self._resting and self.thread.held and len(mail) == 1 and mail[0][1] == release):
            return False
        if self._has_work() or self._still_until or self.scheduler.over or self.scheduler.on_turn:
            return False
        if self.is_reentrant or (
            self.scheduler.is_threaded and not self.thread.sync_points.pass_at_once(TURN)
        ):
            return False
        mail.clear()
        self._resting = False
        return True

    def has_turn(self) -> bool:
        """Whether `may_step` has something to do at once, so that the loop must not sleep."""
        if self._still_until and self.stands_still():
            return False
        if self.scheduler.over:
            return bool(self._mail) or self._resting or self.scheduler.stopped_by is not None
        return not self._resting or bool(self.thread.held) or self.thread.sync_points.is_out

    def longest_sleep(self) -> float:
        left = self.scheduler.timers.no_sooner_than() - self.scheduler.timers.now()
        if left > 0 or (self.scheduler.holder is None and not self.scheduler.over):
            return min(max(left, 0), PULSE)
        # Whoever has the baton will find that timer when done.
        return PULSE

    def _look_around(self) -> None:
        now = real.monotonic()
        if self.scheduler.timers.no_sooner_than() <= self.scheduler.timers.now():
            self.scheduler.poke()
        if now - self._looked >= PULSE:
            self._looked = now
            self.scheduler.poke()

    def is_resting(self) -> bool:
        return self._resting

    def has_mail(self) -> bool:
        return bool(self._mail)

    def read_mail(self) -> None:
        """Runs the callbacks that were posted to the loop."""
        while self._mail:
            task, fn = self._mail.popleft()
            here.task = task if here.thread else None
            # Its sync points cannot count, since `skips_to` does without some mail.
            self.thread.sync_points.is_pinned = True
            try:
                fn()
            finally:
                here.task, self.thread.sync_points.is_pinned = None, False


def current_loop() -> Loop | None:
    return cast("Loop | None", here.thread.loop) if here.thread else None


class Guest(Loop):
    """A run on a loop that was running already, such as a server's, which is its host.

    It shares the host's thread, and takes that over only for its own steps.
    """

    _host: tuple[Task | None, TaskThread | None]
    _alarm_at = _NEVER

    @abc.abstractmethod
    def launch(self, root: Root) -> None:
        """Makes the first task, as the run's main thread. That task ends the run."""

    @abc.abstractmethod
    def set_alarm(self, seconds: float) -> None:
        """Has the host call `ring` then, in place of any earlier alarm."""

    def arrive(self) -> None:
        self._host = here.task, here.thread
        here.task, here.thread, self.thread.is_away = None, self.thread, False

    def leave(self) -> None:
        here.task, here.thread = self._host
        self.thread.is_away = True

    def rest(self) -> None:
        """Sets an alarm, so that the host comes back when the run may next have something to do."""
        scheduler, now = self.scheduler, real.monotonic()
        if scheduler.over:
            return
        when = self._still_until[-1] if self._still_until else scheduler.timers.no_sooner_than()
        if when <= now and len(scheduler.threads) > 1:
            # Whoever has the baton will find a timer that is due.
            when = now + PULSE
        if when < self._alarm_at:
            self._alarm_at = when
            self.set_alarm(max(when - now, 0))

    def ring(self) -> None:
        self._alarm_at = _NEVER
        self.nudge()

    def interrupt(self, error: BaseException) -> None:
        raise AssertionError("signals are the host's")


def awaited_frames(coroutine: Any) -> Frames:
    """The frames of a suspended coroutine, outermost first, down to the one that it waits in."""
    frames = []
    while coroutine is not None:
        if (names := _SUSPENDED.get(type(coroutine))) and (frame := getattr(coroutine, names[0])):
            frames.append((frame, frame.f_lineno))
            coroutine = getattr(coroutine, names[1])
        elif type(coroutine).__name__ in _WRAPPERS:
            coroutine = next((each for each in gc.get_referents(coroutine) if type(each) in _SUSPENDED), None)
        else:
            break
    return frames


def cancellation_of(waiter: Waiter | Callback | None) -> BaseException | None:
    """What a call's body would be cancelled with, for a source that runs no body."""
    return None if waiter is None or isinstance(waiter, Waiter) else waiter.cancellation()


class OneEach:
    """Splits such a variable: one value for the world, and one for each run's agent."""

    def __init__(self, worlds: Any, *, guests_share: bool = False) -> None:
        """With `guests_share`, a run on its host's loop has the host's."""
        self._guests_share = guests_share
        # Before anyio 4.10, variables of one name are one variable.
        self._worlds, self._agents = worlds, type(worlds)(f"the agent's {id(self)}")

    def __getattr__(self, name: str) -> Any:
        if here.task is None:
            return getattr(self._worlds, name)
        scheduler = scheduler_of(here.task)
        if scheduler.main.is_guest and here.thread is scheduler.main:
            own = self._worlds if self._guests_share else scheduler.variables.setdefault(self, _Variable())
            return getattr(own, name)
        return getattr(self._agents, name)


class _Variable:
    """A plain holder with a loop variable's interface."""

    def __init__(self) -> None:
        self._value: tuple[Any, ...] = ()

    def get(self, *default: Any) -> Any:
        # An IndexError is the LookupError that callers expect.
        return (self._value + default)[0]

    def set(self, value: Any) -> None:
        self._value = (value,)
