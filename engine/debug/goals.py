"""What a re-drive is running for: to get somewhere, to search, or to be stepped through."""

import io
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Protocol

from redrive.engine.debug.following import FollowedRun
from redrive.engine.debug.looking import Looking
from redrive.engine.debug.places import Position
from redrive.engine.debug.scene import Scene
from redrive.engine.debug.scopes import Live
from redrive.engine.debug.ticks import Tick
from redrive.scheduler.task import acting_as


class Goal(Protocol):
    def wants_ticks(self, seq: int) -> bool:
        """Whether to go line by line from this event to the next."""

    def look(self, now: Position, tick: Tick | None, scene: Callable[[], Scene]) -> bool:
        """Is called at each event and each tick. Says whether the goal is met."""

    def report(self, pipe: Connection) -> None: ...


class Going:
    """An event that a replay passes over, such as a body's, has the state of the next one that it meets."""

    def __init__(self, target: Position) -> None:
        self._target = target

    def wants_ticks(self, seq: int) -> bool:
        return self._target.tick > 0 and seq == self._target.seq

    def look(self, now: Position, tick: Tick | None, scene: Callable[[], Scene]) -> bool:
        return now >= self._target

    def report(self, pipe: Connection) -> None:
        """Nobody may be waiting: this is also how a re-drive is prepared ahead."""


class _Console(io.TextIOBase):
    """pdb's terminal is the session's. A request for a line carries what was written since the last."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self.written = pipe, ""

    def write(self, text: str) -> int:
        self.written += text
        return len(text)

    def readline(self, size: Any = -1) -> Any:
        text, self.written = self.written, ""
        with acting_as(None):
            self._pipe.send(text)
            return self._pipe.recv()


class Stepping:
    def __init__(
        self, pipe: Connection, apart: Looking, run: FollowedRun, stack: list[Live], level: int, last: int
    ) -> None:
        # It imports much that a re-drive has no other use for.
        from redrive.engine.debug.stepper import Stepper

        self._console, self._last = _Console(pipe), last
        self._stepper = Stepper(apart.apart, self._console)
        own = [live for live in stack if live.is_own or live is stack[level]]
        self._stepper.begin(
            run.live.get(stack[level].task),
            [(live.frame, live.line) for live in own],
            own.index(stack[level]),
        )
        self._now: Position | None = None

    def wants_ticks(self, seq: int) -> bool:
        return True

    def look(self, now: Position, tick: Tick | None, scene: Callable[[], Scene]) -> bool:
        if tick and self._now:
            self._stepper.on_tick(tick)
        self._now = now
        return self._stepper.is_done or now.seq >= self._last

    def report(self, pipe: Connection) -> None:
        ended = "" if self._stepper.is_done else "The run has ended.\n"
        pipe.send((self._console.written + ended, self._now))
