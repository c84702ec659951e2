"""A run on a loop that is not its own. It shares the host's thread, and is only there for its own steps."""

import abc
from collections.abc import Callable, Coroutine
from typing import Any

from redrive.scheduler import real
from redrive.scheduler.baton import AgentThread
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task, here
from redrive.scheduler.watchdog import PULSE

Root = Callable[[], Coroutine[Any, Any, None]]
_NEVER = float("inf")


class Guest(Loop):
    _host: tuple[Task | None, AgentThread | None]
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
        """Nothing is left to do now, so the host must come back when something may be."""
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
