"""Contact with the world that passes through neither door: marked when recording, else refused."""

import atexit
import contextlib
import os
import re
import socket
import ssl
import sys
from types import FrameType
from typing import Any, NoReturn

import attrs

from redrive.adapters.remote import TOOL_FIX, leak
from redrive.adapters.stdlib import paths, scratch
from redrive.engine import seal
from redrive.engine.answers import Answer
from redrive.engine.calls import current_run
from redrive.engine.guard import client, notices, places
from redrive.engine.guard.notices import Kind
from redrive.scheduler.patching import Patch
from redrive.scheduler.stacks import Origin, origin_of
from redrive.scheduler.task import acting_as, here

_NETWORK = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo"})
_PROCESSES = frozenset(
    {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork", "os.forkpty"}
)
_SIGNALS = frozenset({"os.kill", "os.killpg"})
_CHANGES = frozenset(
    f"os.{name}"
    for name in [
        "mkdir",
        "remove",
        "rename",
        "rmdir",
        "link",
        "symlink",
        "chmod",
        "chown",
        "truncate",
        "utime",
        "setxattr",
        "removexattr",
    ]
)
_INTERPRETER = "cpython.PyInterpreterState_New"
_WATCHED = _NETWORK | _PROCESSES | _SIGNALS | _CHANGES | {"open", "socket.bind", _INTERPRETER}
# The first forks schedules, and the others ask the machine about itself.
_MAY_START = re.compile(r"(redrive\.engine|platform|ctypes|uuid)(\.|$)")
_GO_BETWEENS = re.compile(r"(os|subprocess|redrive\.(adapters|scheduler))(\.|$)")
_SERVER_FIX = "start the server without redrive, and record each request with redrive.start or arecord"
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_exit = os._exit


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED:
        return
    if event == "open" and not args[2] & scratch.CHANGING:
        if client.is_supervised:
            _reading(args[0])
    elif event == _INTERPRETER:
        leak("starting another interpreter")
    elif run := here.task and current_run():
        if event == "open":
            _opening_natively(args[0], sys._getframe(1).f_globals.get("__name__", ""))
        elif event in _NETWORK or event in _PROCESSES:
            run.leak("a network connection" if event in _NETWORK else "starting a process", TOOL_FIX)
    elif seal.is_sealed():
        _in_sealed_world(event, args)
    elif client.has_live_calls and event == "socket.getaddrinfo":
        client.looking_up()
    elif client.has_live_calls:
        client.permit_once()


def _in_sealed_world(event: str, args: tuple[Any, ...]) -> None:
    """A supervisor deals with files, signals and children, but has no better words for a connection."""
    if event in _NETWORK and isinstance(args[0], socket.socket):
        if args[1] is not None or _leads_out(args[0]):
            where = args[1] or args[0].getpeername()
            seal.refuse(f"a connection to {':'.join(map(str, where[:2])) if type(where) is tuple else where}")
    elif client.is_supervised and event != "os.exec":
        return
    elif event in _PROCESSES and not (scratch.is_importing() or _MAY_START.match(_asker())):
        seal.refuse("starting a process")
    elif event in _SIGNALS and args[1] and args[0] != os.getpid() and not _MAY_START.match(_asker()):
        seal.refuse(f"a signal to process {args[0]}")
    elif event == "open":
        # Our own `open` gives a copy instead.
        is_ours = sys._getframe(2).f_globals.get("__name__", "").startswith("redrive.")
        if not is_ours and scratch.must_leave(args[0]):
            seal.refuse(f"opening {os.fsdecode(args[0])} to write")


def _asker() -> str:
    """The module that wants something done, behind those that only pass its wish on."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _GO_BETWEENS.match(name := frame.f_globals.get("__name__") or ""):
        frame = frame.f_back
    return name if frame else ""


def _reading(path: Any) -> None:
    """A file of the agent's is not opened in a replay, so if the supervisor sees that, it is native code."""
    if isinstance(path, int) or (name := os.fsdecode(path)).startswith(places.INSTALLED):
        return
    if not (here.task and paths.to_read(path)):
        with acting_as(None):
            notices.read_by_python.add(os.path.realpath(name))


def _opening_natively(path: Any, opener: str) -> None:
    if not opener.startswith("redrive.") and (file := paths.named(path)) and (run := current_run()):
        run.leak(f"opening {file.name} to write, other than by `open`", TOOL_FIX)


def _guarded(send: Any) -> Any:
    """A connection that was open before the run raises no audit event."""

    def guarded(connection: socket.socket, *args: Any, **kwargs: Any) -> Any:
        if (here.task or seal.is_sealed()) and _leads_out(connection):
            if run := here.task and current_run():
                run.leak("a network connection", TOOL_FIX)
            else:
                seal.refuse_if_sealed("sending on an open connection")
        return send(connection, *args, **kwargs)

    return guarded


def _guarded_listen(listen: Any) -> Any:
    """A loop accepts connections as the world, so nothing that their handlers do would be logged."""

    def guarded(listener: socket.socket, *args: Any) -> Any:
        leak("listening for connections", _SERVER_FIX)
        return listen(listener, *args)

    return guarded


def _guarded_bind(bind: Any) -> Any:
    """A server that starts as a module is loaded, such as for metrics, gets a port that nobody knows."""

    def guarded(listener: socket.socket, address: Any) -> Any:
        if (
            listener.family in _LOOPBACK
            and type(address) is tuple
            and address[1:2] != (0,)
            and seal.is_sealed()
        ):
            notices.add(Kind.DROPPED, f"listening at port {address[1]}")
            address = _LOOPBACK[listener.family], 0
        return bind(listener, address)

    return guarded


def _guarded_register(register: Any) -> Any:
    """A handler that a re-drive leaves behind runs when the caller's own process ends."""

    def guarded(handler: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_replayed = seal.is_sealed() and not scratch.is_importing()
        if is_replayed and origin_of(sys._getframe(1).f_code.co_filename) is not Origin.PLUMBING:
            register(_SealedHandler(handler), *args, **kwargs)
            return handler
        return register(handler, *args, **kwargs)

    return guarded


@attrs.frozen(eq=False, repr=False)
class _SealedHandler:
    """Is equal to its handler, so that `atexit.unregister` finds it."""

    handler: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with seal.sealed_thread(True):
            return self.handler(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self.handler == other)

    def __repr__(self) -> str:
        return repr(self.handler)


def _leads_out(connection: socket.socket) -> bool:
    """A loop wakes itself through a pair of sockets, which have no name."""
    with contextlib.suppress(OSError):
        return bool(connection.getpeername())
    return False


def _exit_with_end(status: int) -> NoReturn:
    """`os._exit` unwinds nothing, so the run has to be ended here."""
    if run := here.task and current_run():
        run.finish(Answer("error", {}, error=SystemExit(status)))
        # A replay has a verdict to give first.
        run.raise_if_stopped()
    _exit(status)


def adapt(patch: Patch) -> None:
    patch.then(sys.addaudithook, _audit)
    # Documented, for all its underscore.
    patch.add(os, "_exit", _exit_with_end)
    patch.wrap(atexit, "register", _guarded_register)
    patch.wrap(socket.socket, "bind", _guarded_bind)
    patch.wrap(socket.socket, "listen", _guarded_listen)
    for cls, names in ((socket.socket, ("send", "sendall", "sendfile")), (ssl.SSLSocket, ("send", "write"))):
        for name in names:
            patch.wrap(cls, name, _guarded)
