"""The session's hold on its re-drives: the one in use, and spares that wait a little behind it."""

import contextlib
import itertools
import mmap
import os
import signal
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Pipe
from typing import Any

from redrive.engine.debug.places import Failed, Position
from redrive.engine.explore.forks import Child
from redrive.store.errors import RedriveError

# Is told the event reached and the one aimed for, several times a second while a move lasts.
Progress = Callable[[int, int], None]
_PULSE = 0.1
# How far behind the first spare waits, and how many times further each of the others.
_MARGIN, _SPREAD = 32, 4
# Goals that a busy re-drive may have yet to read. Too many would fill its pipe.
_MOST_UNREAD = 50
_numbers = itertools.count()


class Ended(Exception):
    def __init__(self, failed: Failed) -> None:
        self.failed = failed


class Redrive:
    def __init__(self, server: Child) -> None:
        self.goal, self.unread = Position(), 0
        self._server, self._number = server, next(_numbers)
        self._pipe, theirs = Pipe()
        with (
            theirs,
            tempfile.TemporaryFile() as file,
            socket.socket(fileno=os.dup(server.pipe.fileno())) as channel,
        ):
            file.truncate(8)
            self._progress = mmap.mmap(file.fileno(), 8)
            self._tell_server("start")
            with contextlib.suppress(ConnectionError):
                socket.send_fds(channel, [b"."], [theirs.fileno(), file.fileno()])

    @property
    def reached(self) -> int:
        with memoryview(self._progress).cast("q") as view:
            return view[0]

    @property
    def is_running(self) -> bool:
        return self.reached < self.goal.seq

    def go(self, position: Position) -> None:
        self.unread = self.unread + 1 if self.is_running else 0
        self.goal = position
        self.send("go", position)

    def send(self, *request: Any) -> None:
        self.write(request)

    def write(self, message: Any) -> None:
        # If it has ended, `receive` will say why.
        with contextlib.suppress(ConnectionError):
            self._pipe.send(message)

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Any:
        try:
            while not self._pipe.poll(_PULSE):
                waiting()
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            answer = self._autopsy()
        if isinstance(answer, Failed):
            self.close()
            raise Ended(answer)
        return answer

    def _autopsy(self) -> Failed:
        self._pipe.close()
        self._tell_server("autopsy")
        try:
            code = self._server.receive()
        except (EOFError, ConnectionError):
            raise RedriveError("The process that starts the re-drives has died.") from None
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return Failed(f"The agent's process {how} after event {self.reached}.", self.reached, is_crash=True)

    def signal(self, number: int) -> None:
        self._tell_server("signal", number)

    def _tell_server(self, request: str, *args: Any) -> None:
        with contextlib.suppress(OSError):
            self._server.pipe.send((request, self._number, *args))

    def close(self) -> None:
        if not self._pipe.closed:
            self._pipe.close()
            self._tell_server("end")


class Redrives:
    """None of those that it holds has run an expression."""

    def __init__(self, server: Child, spares: int, modules: Iterable[str] | None) -> None:
        """With no `modules`, each re-drive imports everything itself, as a plain replay does."""
        self.is_warm = modules is not None
        self._server, self._wanted = server, spares
        self._spares: list[Redrive] = []
        self._loaded: set[str] = set()
        self._load(list(modules or ()))

    def learn(self, modules: Iterable[str]) -> None:
        if self.is_warm and (new := [name for name in modules if name not in self._loaded]):
            self._load(new)

    def _load(self, modules: list[str]) -> None:
        self._loaded.update(modules)
        with contextlib.suppress(ConnectionError):
            self._server.pipe.send(("load", modules))

    def take(self, at_most: Position) -> Redrive:
        """The one that is furthest along without being bound for beyond `at_most`."""
        fit = [each for each in self._spares if each.goal <= at_most]
        if not fit:
            return Redrive(self._server)
        best = max(fit, key=lambda each: (each.reached, each.goal))
        self._spares.remove(best)
        return best

    def keep(self, redrive: Redrive) -> None:
        self._spares.append(redrive)

    def prepare(self, seq: int) -> None:
        """For steps back from `seq`. Each step uses up one spare."""
        behind = sorted(
            (each for each in self._spares if each.goal.seq < seq or each.goal == Position()),
            key=lambda each: (each.reached, each.goal),
            reverse=True,
        )[: self._wanted]
        for each in self._spares:
            if each not in behind:
                each.close()
        self._spares = behind + [Redrive(self._server) for _ in range(self._wanted - len(behind))]
        for rank, each in enumerate(self._spares):
            margin = _MARGIN * _SPREAD ** min(rank, 2)
            if each.goal.seq < seq - margin and not (each.is_running and each.unread > _MOST_UNREAD):
                each.go(Position(seq - margin))

    @contextlib.contextmanager
    def making_way(self) -> Iterator[None]:
        """Spares wait, as far as they would take a processor from the re-drive that the user waits for."""
        paused = [each for each in self._spares if each.is_running][_processors() - 1 :]
        for each in paused:
            each.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for each in paused:
                each.signal(signal.SIGCONT)

    def close(self) -> None:
        for each in self._spares:
            each.close()
        self._spares.clear()
        self._server.close()


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
