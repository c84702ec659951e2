"""The session's hold on one re-drive."""

import contextlib
import itertools
import mmap
import os
import signal
import socket
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Pipe
from typing import Any

from redrive.engine.debug.positions import Failed, Position
from redrive.engine.processes.child import Child
from redrive.store.errors import RedriveError

# MERGED: Memory that a re-drive shares with the session, which can so follow one that is busy or has
# crashed.

SIZE = 1 << 20
_HEAD = struct.Struct("qd")
# The byte after the head.
_BEGUN = _HEAD.size


class SharedProgress:
    """The last event passed and the processor time spent by then, and a line for each module imported."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self._offset = _BEGUN + 1

    def begin(self) -> None:
        self._memory[_BEGUN] = 1

    @property
    def has_begun(self) -> bool:
        return bool(self._memory[_BEGUN])

    def reach(self, seq: int) -> None:
        _HEAD.pack_into(self._memory, 0, seq, time.process_time())

    @property
    def reached(self) -> int:
        return int(_HEAD.unpack_from(self._memory)[0])

    @property
    def processor_time(self) -> float:
        return float(_HEAD.unpack_from(self._memory)[1])

    def find_spec(self, name: str, *unused: object) -> None:
        """On `sys.meta_path`, it hears of each import as that begins."""
        line = f"{name}\n".encode(errors="replace")
        if (end := self._offset + len(line)) < SIZE:
            self._memory[self._offset : end], self._offset = line, end

    def new_imports(self) -> list[str]:
        text = self._memory[self._offset : self._memory.find(b"\0", self._offset)].rpartition(b"\n")[0]
        self._offset += len(text) + bool(text)
        return text.decode().split()


_PULSE = 0.1
_numbers = itertools.count()


class Ended(Exception):
    def __init__(self, failed: Failed) -> None:
        self.failed = failed


class ReplayProcess:
    def __init__(self, server: Child) -> None:
        self.goal, self.unread = Position(), 0
        self._server, self._number = server, next(_numbers)
        self._pipe, self._theirs = Pipe()
        with (
            tempfile.TemporaryFile() as file,
            socket.socket(fileno=os.dup(server.pipe.fileno())) as channel,
        ):
            file.truncate(SIZE)
            self.bulletin = SharedProgress(file.fileno())
            self._tell_server("start")
            with contextlib.suppress(ConnectionError):
                socket.send_fds(channel, [b"."], [self._theirs.fileno(), file.fileno()])
        if sys.platform != "darwin":
            self._theirs.close()

    def _close_theirs_once_taken(self) -> None:
        """macOS may shut a socket down if its sender closes it while it is on its way."""
        server = self._server.pipe
        # The server speaks unasked only as it dies.
        if not self._theirs.closed and (self.bulletin.has_begun or server.closed or server.poll()):
            self._theirs.close()

    @property
    def reached(self) -> int:
        return self.bulletin.reached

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
        self._close_theirs_once_taken()
        # If it has ended, `receive` will say why.
        with contextlib.suppress(ConnectionError):
            self._pipe.send(message)

    def receive(self, waiting: Callable[[], None] = lambda: None) -> Any:
        try:
            while not self._pipe.poll(_PULSE):
                self._close_theirs_once_taken()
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
        return Failed(f"The agent's process {how} after event {self.reached}.", self.reached)

    def signal(self, number: int) -> None:
        if not self._pipe.closed:
            self._tell_server("signal", number)

    def _tell_server(self, request: str, *args: Any) -> None:
        with contextlib.suppress(OSError):
            self._server.pipe.send((request, self._number, *args))

    def close(self) -> None:
        self._theirs.close()
        if not self._pipe.closed:
            self._pipe.close()
            self._tell_server("end")
