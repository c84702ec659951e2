"""The session's handles on the processes that re-drive the agent, and its pool of spare ones.

A process can only go forward. So a step back takes a spare that has been waiting a little behind.
"""

import contextlib
import mmap
import signal
import struct
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

from redrive.engine.debug.positions import Failed, Position
from redrive.engine.processes.fork_server import ForkServer
from redrive.engine.processes.interpreters import how_it_ended, usable_processors
from redrive.scheduler import real
from redrive.store.errors import RedriveError

# A callback for the event reached and the one aimed for, several times a second while a move lasts.
Progress = Callable[[int, int], None]
# How far behind the first spare waits, and how many times further each of the others.
_MARGIN, _SPREAD = 32, 4
# Goals that a busy re-drive may have yet to read. Too many would fill its pipe.
_MOST_UNREAD = 50
# Seconds over which a re-drive should have had that share of a processor.
_SAMPLE, _FAIR_SHARE = 0.5, 0.8
# Seconds between two reports of progress.
_PULSE = 0.1
# The size of the shared memory, and the layout of its start.
_SIZE, _HEAD = 1 << 20, struct.Struct("qd")


class EndedEarly(Exception):
    """A re-drive diverged or crashed before it could answer."""

    def __init__(self, failed: Failed) -> None:
        self.failed = failed


class ReplayProcess:
    """The session's handle on one re-drive, whose other end is a `Driver`."""

    def __init__(self, server: ForkServer) -> None:
        # Where it was last told to go, and how many such goals it may have yet to read.
        self.goal, self.unread = Position(), 0
        self._server = server
        with tempfile.TemporaryFile() as file:
            file.truncate(_SIZE)
            self.progress = SharedProgress(file.fileno())
            self.fork = server.fork(descriptors=[file.fileno()])

    @property
    def reached(self) -> int:
        return self.progress.reached

    @property
    def is_running(self) -> bool:
        return self.reached < self.goal.seq

    def go(self, position: Position) -> None:
        self.unread = self.unread + 1 if self.is_running else 0
        self.goal = position
        self.send("go", position)

    def send(self, *request: Any) -> None:
        self.fork.send(request)

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Any:
        """Returns its next answer, or raises `EndedEarly`. Meanwhile it often calls `waiting`."""
        try:
            while not self._server.wait([self.fork], _PULSE):
                waiting()
            answer = self.fork.pipe.recv()
        except (EOFError, ConnectionError):
            answer = self._why_it_died()
        if isinstance(answer, Failed):
            self.close()
            raise EndedEarly(answer)
        return answer

    def _why_it_died(self) -> Failed:
        try:
            how = how_it_ended(self.fork.exit_code())
        except (EOFError, ConnectionError):
            raise RedriveError("The process that starts the re-drives has died.") from None
        return Failed(f"The agent's process {how} after event {self.reached}.", self.reached)

    def close(self) -> None:
        self.fork.close()


class ReplayPool:
    """A fork server and its spare re-drives. No spare has run a user's expression."""

    def __init__(self, server: ForkServer, spares: int, modules: Iterable[str] | None) -> None:
        """With no `modules`, each re-drive imports everything itself, as a plain replay does."""
        self.is_warm = modules is not None
        self._server, self._wanted = server, spares
        self._spares: list[ReplayProcess] = []
        self._loaded: set[str] = set()
        self._load(list(modules or ()))

    def _learn_from(self, redrive: ReplayProcess) -> bool:
        """Has the server import what `redrive` has begun to import. Returns whether there was any such."""
        new = [name for name in redrive.progress.new_imports() if name not in self._loaded]
        if new and self.is_warm:
            self._load(new)
        return bool(new)

    def _load(self, modules: list[str]) -> None:
        self._loaded.update(modules)
        self._server.load(modules)

    def take(self, at_most: Position) -> ReplayProcess:
        """Returns the spare that is furthest along but not bound beyond `at_most`, or a new re-drive."""
        fit = [each for each in self._spares if each.goal <= at_most]
        if not fit:
            return ReplayProcess(self._server)
        best = max(fit, key=lambda each: (each.reached, each.goal))
        self._spares.remove(best)
        return best

    def keep(self, redrive: ReplayProcess) -> None:
        self._spares.append(redrive)

    def prepare(self, seq: int) -> None:
        """Sends spares to wait behind `seq`. Each step back uses one up."""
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
        """Returns the answer of `redrive`. With `prepares`, spares set out once its imports are done."""
        priority = _Priority(redrive)

        def waiting() -> None:
            nonlocal prepares
            progress(redrive.reached, goal)
            if not self._learn_from(redrive) and redrive.reached and prepares:
                prepares = False
                self.prepare(goal)
            priority.pause_rivals(self._spares)

        with contextlib.closing(priority):
            priority.pause_rivals(self._spares)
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


class _Priority:
    """Pauses spares, as far as they take the processor from the re-drive that the user waits for."""

    def __init__(self, redrive: ReplayProcess) -> None:
        self._progress, self._room = redrive.progress, usable_processors() - 1
        self._paused: list[ReplayProcess] = []
        self._since, self._used = real.monotonic(), self._progress.processor_time

    def pause_rivals(self, spares: list[ReplayProcess]) -> None:
        now, used = real.monotonic(), self._progress.processor_time
        if now - self._since > _SAMPLE:
            # Other programs, or a container's quota, leave fewer processors than there are.
            if self._used and used - self._used < _FAIR_SHARE * (now - self._since):
                self._room = 0
            self._since, self._used = now, used
        for each in [each for each in spares if each.is_running][self._room :]:
            if each not in self._paused:
                self._paused.append(each)
                each.fork.signal(signal.SIGSTOP)

    def close(self) -> None:
        for each in self._paused:
            each.fork.signal(signal.SIGCONT)


class SharedProgress:
    """Memory that a re-drive shares with the session, which can so follow one that is busy or has crashed.

    It holds the last event passed, the processor time spent by then, and a line for each module imported.
    """

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _SIZE)
        self._offset = _HEAD.size

    def reach(self, seq: int) -> None:
        _HEAD.pack_into(self._memory, 0, seq, time.process_time())

    @property
    def reached(self) -> int:
        return int(_HEAD.unpack_from(self._memory)[0])

    @property
    def processor_time(self) -> float:
        return float(_HEAD.unpack_from(self._memory)[1])

    def find_spec(self, name: str, *unused: object) -> None:
        """Notes an import as it begins. The re-drive puts this object on `sys.meta_path`."""
        line = f"{name}\n".encode(errors="replace")
        if (end := self._offset + len(line)) < _SIZE:
            self._memory[self._offset : end], self._offset = line, end

    def new_imports(self) -> list[str]:
        text = self._memory[self._offset : self._memory.find(b"\0", self._offset)].rpartition(b"\n")[0]
        self._offset += len(text) + bool(text)
        return text.decode().split()
