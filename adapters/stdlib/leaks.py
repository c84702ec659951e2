"""Detects leaks: contact with the world that is neither a call nor a read.

An audit hook sees most of it. Wrappers cover open sockets, and the way in which `multiprocessing` starts a
process. A recording marks a leak, and a replay refuses it.
"""

import os
import socket
import ssl
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from redrive.adapters.isolation import outside_tasks
from redrive.adapters.isolation.outside_tasks import NETWORK, PROCESSES, leads_out
from redrive.adapters.proxies import leak
from redrive.adapters.seams import agents_run
from redrive.adapters.stdlib.files import paths
from redrive.engine.child_inputs.digests import note_start
from redrive.engine.guard import client, notices, places
from redrive.engine.guard.notices import TOOL_FIX
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import current_body, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

_INTERPRETER = "cpython.PyInterpreterState_New"
_WATCHED = outside_tasks.WATCHED | {_INTERPRETER}
# From `_spawn` up to whoever called `multiprocessing.util.spawnv_passfds`.
_DEPTH = 3
_exit = os._exit


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED:
        return
    if event == _INTERPRETER:
        leak("starting another interpreter")
    elif event == "open" and not args[2] & places.CHANGING_FLAGS:
        _note_read(args[0])
    elif not (run := here.task and current_run()):
        if event == "os.system" and (call := current_body()):
            note_start(call, {"args": args[0], "shell": True})
        outside_tasks.changing(event, args)
    elif event == "open":
        _opening_natively(args[0], sys._getframe(1).f_globals.get("__name__", ""))
    elif event in NETWORK or event in PROCESSES:
        run.leak("a network connection" if event in NETWORK else "starting a process", TOOL_FIX)


def _note_read(path: Any) -> None:
    """Tells the guard that Python opened this file, so that it can tell which ones native code opened."""
    if not client.is_supervised or isinstance(path, int):
        return
    if (name := os.fsdecode(path)).startswith(places.INSTALLED):
        return
    if not (here.task and paths.to_read(path)):
        with acting_as(None):
            notices.read_by_python.add(os.path.realpath(name))


def _opening_natively(path: Any, opener: str) -> None:
    if not opener.startswith("redrive.") and (file := paths.named(path)) and (run := current_run()):
        run.leak(f"opening {file.name} to write, other than by `open`", TOOL_FIX)


def _guarded(send: Any) -> Any:
    """A connection that was open before the run raises no audit event. In a new run, see `network/`."""

    def guarded(connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
        if not (run := here.task and current_run()):
            outside_tasks.sending(connection)
        elif leads_out(connection) and not agents_run():
            run.leak("a network connection", TOOL_FIX)
        return send(connection, *args, **kwargs)

    return guarded


def _guarded_listen(listen: Any) -> Any:
    """For a socket that is not captured, since it was bound before the run."""

    def guarded(listener: socket.socket, *args: Any) -> Any:
        leak("listening on a socket that the agent did not bind")
        return listen(listener, *args)

    return guarded


def _exit_with_end(status: int) -> NoReturn:
    """Ends the run before `os._exit`, which unwinds nothing."""
    if run := here.task and current_run():
        run.finish(Answer("error", {}, error=SystemExit(status)))
        # A replay has a verdict to give first.
        run.raise_if_stopped()
    _exit(status)


def _spawn(original: Callable[..., int], *args: object) -> int:
    # Making a lock or a queue starts that process, which runs none of the agent's code.
    if sys._getframe(_DEPTH).f_globals.get("__name__") != "multiprocessing.resource_tracker":
        leak("starting a process")
    with acting_as(None):
        return original(*args)


def adapt(patch: Patch) -> None:
    patch.then(sys.addaudithook, _audit)
    # Documented, for all its underscore.
    patch.add(os, "_exit", _exit_with_end)
    patch.wrap(socket.socket, "listen", _guarded_listen)
    for cls, names in ((socket.socket, ("send", "sendall", "sendfile")), (ssl.SSLSocket, ("send", "write"))):
        for name in names:
            patch.wrap(cls, name, _guarded)
    patch.rebind(*for_agent({patch.module("_posixsubprocess").fork_exec: _spawn}))
