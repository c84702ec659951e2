"""Contact with the world that passes through neither door: marked when recording, else refused."""

import os
import socket
import sys
from typing import Any, NoReturn

from redrive.engine import seal
from redrive.engine.answers import Answer
from redrive.engine.calls import current_run
from redrive.scheduler.task import here

_NETWORK = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"})
_PROCESSES = frozenset(
    {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty"}
)
_WATCHED = _NETWORK | _PROCESSES
_FIX = "move it into a function marked @redrive.tool"
_exit = os._exit


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED:
        return
    if run := here.task and current_run():
        run.leak("a network connection" if event in _NETWORK else "starting a process", _FIX)
    elif event in _NETWORK and isinstance(args[0], socket.socket) and seal.is_sealed():
        seal.refuse(f"A connection to {args[1]}")


def _exit_with_end(status: int) -> NoReturn:
    """`os._exit` unwinds nothing, so the run has to be ended here."""
    if run := here.task and current_run():
        run.finish(Answer("error", {}, error=SystemExit(status)))
        # A replay has a verdict to give first.
        run.raise_if_stopped()
    _exit(status)


def install() -> None:
    sys.addaudithook(_audit)
    os._exit = _exit_with_end
