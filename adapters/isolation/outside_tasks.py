"""Polices what runs outside the agent's tasks: module loading, finalizers, exit handlers, threads and bodies.

Sealed code is refused its connections, processes and signals. What a live call's body does is announced to
the guard, which then permits it.
"""

import atexit
import contextlib
import logging
import os
import re
import socket
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import attrs

from redrive.adapters.isolation import write_overlay
from redrive.engine.guard import client, notices, places
from redrive.engine.guard.client import Kind
from redrive.engine.run import isolation
from redrive.engine.run.calls import BODY
from redrive.engine.run.divergence import Stopped
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient, here

NETWORK = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"})
PROCESSES = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty"})
_SIGNALS = frozenset({"os.kill", "os.killpg"})
_CHANGES = "mkdir remove rename rmdir link symlink chmod chown truncate utime setxattr removexattr"
WATCHED = (
    NETWORK | PROCESSES | _SIGNALS | {"open", "socket.bind", *(f"os.{each}" for each in _CHANGES.split())}
)
# The first forks schedules, and the others ask the machine about itself.
_MAY_START = re.compile(r"(redrive\.engine|platform|ctypes|uuid)(\.|$)")
_GO_BETWEENS = re.compile(r"(os|subprocess|redrive\.(adapters|scheduler))(\.|$)")
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


def changing(event: str, args: tuple[Any, ...]) -> None:
    """Handles an audit event that may change something, raised outside the agent's tasks."""
    if event == "open" and client.is_supervised and not isinstance(args[0], int):
        notices.written_by_python.add(os.path.realpath(os.fsdecode(args[0])))
    if isolation.is_sealed():
        _in_sealed_world(event, args)
    elif client.has_live_calls and event == "socket.getaddrinfo":
        client.looking_up()
    elif client.has_live_calls:
        client.permit_once()


def _in_sealed_world(event: str, args: tuple[Any, ...]) -> None:
    """Refuses the change. A supervisor handles files, signals and children, but words a connection badly."""
    if event in NETWORK and isinstance(args[0], socket.socket):
        if args[1] is not None or leads_out(args[0]):
            where = args[1] or args[0].getpeername()
            isolation.refuse(
                f"a connection to {':'.join(map(str, where[:2])) if type(where) is tuple else where}"
            )
    elif client.is_supervised and event != "os.exec":
        return
    elif event in PROCESSES and not (write_overlay.is_importing() or _MAY_START.match(_asker())):
        isolation.refuse("starting a process")
    elif event in _SIGNALS and args[1] and args[0] != os.getpid() and not _MAY_START.match(_asker()):
        isolation.refuse(f"a signal to process {args[0]}")
    elif event == "open":
        # Our own `open` gives a copy instead.
        is_ours = sys._getframe(3).f_globals.get("__name__", "").startswith("redrive.")
        if not is_ours and write_overlay.must_leave(args[0]):
            isolation.refuse(f"opening {os.fsdecode(args[0])} to write")


def _asker() -> str:
    """Returns the name of the calling module, skipping those that only pass the request on."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _GO_BETWEENS.match(name := frame.f_globals.get("__name__") or ""):
        frame = frame.f_back
    return name if frame else ""


def sending(connection: socket.socket) -> None:
    """Refuses a send by sealed code on a connection that was open already."""
    if isolation.is_sealed() and leads_out(connection):
        isolation.refuse("sending on an open connection")


def requesting(what: str, error_class: type[Exception]) -> None:
    """Refuses an HTTP request by sealed code, with the error that its client would raise."""
    if isolation.is_sealed():
        raise error_class(isolation.refusal(what))


def adapt_or_refuse(name: str, module: Any) -> None:
    """Adapts a module that was just imported. If it does not fit, a replay stops: it would run real tools."""
    if registry.adapt(name, module):
        return
    if (here.thread and here.thread.scheduler.stopped_by) or (isolation.is_sealed() and registry.listeners):
        sys.modules.pop(name, None)
        raise Stopped


def on_behalf(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `fn` so that another thread runs it for the current call, and sealed if the caller is."""
    call, sealed, has_permit = BODY.get(), isolation.is_sealed(), client.HAS_PERMIT.get()

    def work(*args: Any, **kwargs: Any) -> Any:
        token = BODY.set(call)
        try:
            with isolation.sealed_thread(sealed), client.permitted(has_permit):
                return fn(*args, **kwargs)
        finally:
            BODY.reset(token)

    return work


def works_for_a_run() -> bool:
    """Whether the caller is a body or sealed code, whose threads need `on_behalf`."""
    return here.task is None and (BODY.get() is not None or isolation.is_sealed())


def _guarded_bind(bind: Any) -> Any:
    """Gives a server that sealed code starts, such as for metrics, a loopback port that nobody knows."""

    def guarded(listener: socket.socket, address: Any) -> Any:
        if (
            listener.family in _LOOPBACK
            and type(address) is tuple
            and address[1:2] != (0,)
            and isolation.is_sealed()
        ):
            notices.add(Kind.DROPPED, f"listening at port {address[1]}")
            address = _LOOPBACK[listener.family], 0
        return bind(listener, address)

    return guarded


def _guarded_register(register: Any) -> Any:
    """Keeps an exit handler that a replay registers sealed, since it runs when the caller's process ends."""

    def guarded(handler: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_replayed = isolation.is_sealed() and not write_overlay.is_importing()
        if is_replayed and origin_of(sys._getframe(1).f_code.co_filename) is not Origin.PLUMBING:
            register(_SealedHandler(handler), *args, **kwargs)
            return handler
        return register(handler, *args, **kwargs)

    return guarded


@attrs.frozen(eq=False, repr=False)
class _SealedHandler:
    """An exit handler that runs sealed. It equals the original, so that `atexit.unregister` finds it."""

    handler: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with isolation.sealed_thread(True):
            return self.handler(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self.handler == other)

    def __repr__(self) -> str:
        return repr(self.handler)


def leads_out(connection: socket.socket) -> bool:
    """Whether a socket has a named peer. An event loop wakes itself through a pair that has none."""
    with contextlib.suppress(OSError):
        return bool(connection.getpeername())
    return False


def _spare_log_files(patch: Patch) -> None:
    """Keeps a replay from adding to a log file, wherever it is and whenever it was opened."""
    handler = logging.FileHandler
    open_log, emit = patch.get(handler, "_open"), handler.emit

    def _open(self: logging.FileHandler) -> Any:
        if not isolation.is_sealed():
            return open_log(self)
        vars(self)["_is_spared"] = True
        return open(os.devnull, "w", encoding="utf-8")

    def emit_unless_sealed(self: logging.FileHandler, record: logging.LogRecord) -> None:
        if not isolation.is_sealed():
            if vars(self).pop("_is_spared", False):
                # A resumed run adds to what it had logged.
                self.mode = "a"
                self.setStream(open_log(self))
            emit(self, record)
        elif not places.is_harmless(self.baseFilename):
            notices.add(Kind.DIVERTED, self.baseFilename)

    patch.set(handler, "_open", ambient(_open))
    patch.set(handler, "emit", emit_unless_sealed)


def adapt(patch: Patch) -> None:
    _spare_log_files(patch)
    patch.wrap(atexit, "register", _guarded_register)
    patch.wrap(socket.socket, "bind", _guarded_bind)
