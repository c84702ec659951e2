"""A guarded process that imports the agent's libraries once, and forks a copy of itself for each re-drive.

`ForkServer` and `Fork` are the caller's handles, and `serve` is the server's main loop. The caller talks to
each fork directly, over a pipe whose other end it passes through the server.
"""

import collections
import contextlib
import gc
import importlib
import itertools
import os
import posix
import signal
import socket
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from redrive.engine.processes.child import Child, fork, run_and_exit
from redrive.engine.processes.guarded import GuardOptions
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.run import import_reads
from redrive.scheduler.modules import installed_file
from redrive.scheduler.origins import is_users_source

# Installs the adapters. It is passed in, since the engine cannot import them.
Hooks = Callable[[], AbstractContextManager[None]]
_MOST_DESCRIPTORS = 8
# Seconds between two looks for the server's confirmations, while some are outstanding.
_CONFIRMATION_POLL = 0.1


class ForkServer(Child):
    """The caller's handle on a fork server. Only `Fork.exit_code` waits for the server to act."""

    def __init__(self, main: Callable[[Connection], object], *, later: GuardOptions | None = None) -> None:
        """`main` runs in the new process. It prepares what all forks are to share, and then calls `serve`."""
        super().__init__(main, later=later)
        self._numbers = itertools.count()
        # macOS may shut a socket down if its sender closes it while it is on its way. So there the forks'
        # ends of their pipes stay open here until the server has confirmed them.
        self._unconfirmed: collections.deque[Connection] = collections.deque()

    def load(self, modules: Sequence[str]) -> None:
        """Has the server import those of `modules` that are libraries, so that later forks need not."""
        self._request("load", modules)

    def fork(self, *args: Any, descriptors: Sequence[int] = ()) -> "Fork":
        """Starts a fork. The server's `work` gets the fork's pipe, `args`, and copies of `descriptors`."""
        ours, theirs = Pipe()
        self._request("fork", number := next(self._numbers), args)
        with contextlib.suppress(OSError), _as_socket(self.pipe) as channel:
            socket.send_fds(channel, [b"."], [theirs.fileno(), *descriptors])
        if sys.platform == "darwin":
            self._unconfirmed.append(theirs)
        else:
            theirs.close()
        return Fork(self, number, ours)

    def wait(self, forks: Collection["Fork"], seconds: float) -> list["Fork"]:
        """Returns those of `forks` that have sent something or ended. It may return none before `seconds`."""
        self._take_confirmations()
        seconds = min(seconds, _CONFIRMATION_POLL) if self._unconfirmed else seconds
        ready = wait([each.pipe for each in forks], seconds)
        return [each for each in forks if each.pipe in ready]

    def _request(self, *request: Any) -> None:
        self._take_confirmations()
        # If the server has ended, `Fork.exit_code` will say so.
        with contextlib.suppress(OSError):
            self.pipe.send(request)

    def _take_confirmations(self, *, waits: bool = False) -> None:
        while self._unconfirmed and (waits or self.pipe.poll()):
            with contextlib.suppress(EOFError, ConnectionError), self._unconfirmed.popleft():
                self.receive()

    def close(self) -> None:
        """Ends the server and all its forks."""
        while self._unconfirmed:
            self._unconfirmed.pop().close()
        super().close()


class Fork:
    """The caller's handle on one fork of a fork server."""

    def __init__(self, server: ForkServer, number: int, pipe: Connection) -> None:
        self._server, self._number, self.pipe = server, number, pipe

    def send(self, message: Any) -> None:
        """Does nothing if the fork has ended, which the next read of `pipe` will show."""
        self._server._take_confirmations()
        with contextlib.suppress(ConnectionError):
            self.pipe.send(message)

    def signal(self, number: int) -> None:
        if not self.pipe.closed:
            self._server._request("signal", self._number, number)

    def exit_code(self) -> int:
        """Closes a fork whose pipe has ended. Raises `EOFError` or `ConnectionError` if the server died."""
        self.pipe.close()
        self._server._request("exit_code", self._number)
        self._server._take_confirmations(waits=True)
        return int(self._server.receive())

    def close(self) -> None:
        if not self.pipe.closed:
            self.pipe.close()
            self._server._request("end", self._number)


def serve(pipe: Connection, setup: ReplaySetup, hooks: Hooks, work: Callable[..., object]) -> NoReturn:
    """Answers a `ForkServer` until its pipe closes, and then ends with all its forks. Each runs `work`."""
    channel = _as_socket(pipe)
    running: dict[int, int] = {}
    dying: list[int] = []
    with contextlib.suppress(EOFError, OSError):
        while True:
            match pipe.recv():
                case "load", modules:
                    _import_libraries(setup, hooks, modules)
                case "fork", number, args:
                    running[number] = _fork(pipe, channel, work, args)
                case "signal", number, which:
                    os.kill(running[number], which)
                case "exit_code", number:
                    os.kill(pid := running.pop(number), signal.SIGKILL)
                    pipe.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                case "end", number:
                    # It is reaped later, so that the next fork does not wait for its memory to be freed.
                    os.kill(pid := running.pop(number), signal.SIGKILL)
                    dying.append(pid)
            dying = [pid for pid in dying if not os.waitpid(pid, os.WNOHANG)[0]]
    # The guard refuses this, and its supervisor ends the group instead.
    with contextlib.suppress(PermissionError):
        os.killpg(0, signal.SIGKILL)
    posix._exit(0)


def _fork(pipe: Connection, channel: socket.socket, work: Callable[..., object], args: Sequence[Any]) -> int:
    descriptors = socket.recv_fds(channel, 1, _MOST_DESCRIPTORS)[1]
    # Or the garbage collector would touch, and so copy, every page in every fork.
    gc.freeze()
    if not (pid := fork()):
        pipe.close()
        channel.close()
        os.set_inheritable(descriptors[0], False)
        run_and_exit(lambda own: work(own, *args, *descriptors[1:]), Connection(descriptors[0]))
    for each in descriptors:
        os.close(each)
    if sys.platform == "darwin":
        pipe.send(None)
    return pid


def _import_libraries(setup: ReplaySetup, hooks: Hooks, modules: Sequence[str]) -> None:
    own = {name.partition(".")[0] for name in setup.recording.sources}
    with hooks(), import_reads.ahead_of_runs(setup.import_reads()):
        for name in modules:
            top = name.partition(".")[0]
            if top not in own and name not in sys.modules:
                with contextlib.suppress(Exception, SystemExit):
                    if (file := installed_file(top)) and not is_users_source(file):
                        importlib.import_module(name)


def _as_socket(pipe: Connection) -> socket.socket:
    channel = socket.socket(fileno=os.dup(pipe.fileno()))
    # After `socket.setdefaulttimeout`, making the socket has made the pipe non-blocking.
    channel.setblocking(True)
    return channel
