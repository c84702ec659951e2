"""A server of re-drives, and the spares that wait a little behind the session."""

import contextlib
import signal
from collections.abc import Callable, Iterable
from typing import Any

from redrive.engine.debug.positions import Position
from redrive.engine.debug.replay_process import ReplayProcess
from redrive.engine.processes.child import Child
from redrive.engine.processes.interpreters import usable_processors
from redrive.scheduler import real

# Is told the event reached and the one aimed for, several times a second while a move lasts.
Progress = Callable[[int, int], None]
# How far behind the first spare waits, and how many times further each of the others.
_MARGIN, _SPREAD = 32, 4
# Goals that a busy re-drive may have yet to read. Too many would fill its pipe.
_MOST_UNREAD = 50
# Seconds over which a re-drive should have had that share of a processor.
_SAMPLE, _FAIR_SHARE = 0.5, 0.8


class Redrives:
    """None of those that it holds has run an expression."""

    def __init__(self, server: Child, spares: int, modules: Iterable[str] | None) -> None:
        """With no `modules`, each re-drive imports everything itself, as a plain replay does."""
        self.is_warm = modules is not None
        self._server, self._wanted = server, spares
        self._spares: list[ReplayProcess] = []
        self._loaded: set[str] = set()
        self._load(list(modules or ()))

    def _learn_from(self, redrive: ReplayProcess) -> bool:
        """The server imports alongside it, so that the next re-drive need not."""
        new = [name for name in redrive.bulletin.new_imports() if name not in self._loaded]
        if new and self.is_warm:
            self._load(new)
        return bool(new)

    def _load(self, modules: list[str]) -> None:
        self._loaded.update(modules)
        with contextlib.suppress(ConnectionError):
            self._server.pipe.send(("load", modules))

    def take(self, at_most: Position) -> ReplayProcess:
        """The one that is furthest along without being bound for beyond `at_most`."""
        fit = [each for each in self._spares if each.goal <= at_most]
        if not fit:
            return ReplayProcess(self._server)
        best = max(fit, key=lambda each: (each.reached, each.goal))
        self._spares.remove(best)
        return best

    def keep(self, redrive: ReplayProcess) -> None:
        self._spares.append(redrive)

    def prepare(self, seq: int) -> None:
        """For steps back from `seq`. Each step uses up one spare."""
        behind = sorted(
            (each for each in self._spares if each.goal.seq < seq),
            key=lambda each: (each.reached, each.goal),
            reverse=True,
        )[: self._wanted]
        for each in self._spares:
            if each not in behind:
                each.close()
        self._spares = behind + [
            ReplayProcess(self._server) for _ in range(min(self._wanted, seq) - len(behind))
        ]
        for rank, each in enumerate(self._spares):
            margin = _MARGIN * _SPREAD ** min(rank, 2)
            if each.goal.seq < seq - margin and not (each.is_running and each.unread > _MOST_UNREAD):
                each.go(Position(seq - margin))

    def wait(self, redrive: ReplayProcess, goal: int, progress: Progress, *, prepares: bool) -> Any:
        """For its answer. With `prepares`, spares set out for `goal` once its imports are done."""
        way = _RightOfWay(redrive)

        def waiting() -> None:
            nonlocal prepares
            progress(redrive.reached, goal)
            if not self._learn_from(redrive) and redrive.reached and prepares:
                prepares = False
                self.prepare(goal)
            way.take_from(self._spares)

        with contextlib.closing(way):
            way.take_from(self._spares)
            answer = redrive.receive(waiting)
        self._learn_from(redrive)
        if prepares:
            self.prepare(goal)
        return answer

    def close(self) -> None:
        for each in self._spares:
            each.close()
        self._spares.clear()
        self._server.close()


class _RightOfWay:
    """Pauses spares, as far as they take the processor from the re-drive that the user waits for."""

    def __init__(self, redrive: ReplayProcess) -> None:
        self._bulletin, self._room = redrive.bulletin, usable_processors() - 1
        self._paused: list[ReplayProcess] = []
        self._since, self._used = real.monotonic(), self._bulletin.processor_time

    def take_from(self, spares: list[ReplayProcess]) -> None:
        now, used = real.monotonic(), self._bulletin.processor_time
        if now - self._since > _SAMPLE:
            # Other programs, or a container's quota, leave fewer processors than there are.
            if self._used and used - self._used < _FAIR_SHARE * (now - self._since):
                self._room = 0
            self._since, self._used = now, used
        for each in [each for each in spares if each.is_running][self._room :]:
            if each not in self._paused:
                self._paused.append(each)
                each.signal(signal.SIGSTOP)

    def close(self) -> None:
        for each in self._paused:
            each.signal(signal.SIGCONT)
