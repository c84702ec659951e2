"""Puts this process under the seccomp filter and Landlock. It is the child's side of the guard's fork.

Landlock needs no privilege and no supervisor, but tells nobody what it refused.
"""

import contextlib
import ctypes
import os
import signal
import socket
import stat
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from redrive.engine.guard import client, kernel, places, seccomp
from redrive.engine.guard.folder import Folder
from redrive.engine.guard.seccomp import Act
from redrive.store.disk import folders

_WRITE, _TRUNCATE = 1 << 1, 1 << 14
# The rights to change files, by the version of Landlock that brought them. The last is for unix sockets.
_FILES = {1: _WRITE | 0x1FF0, 2: 1 << 13, 3: _TRUNCATE, 9: 1 << 16}
_CONNECT, _SINCE_CONNECT = 1 << 1, 4
# Signals and abstract unix sockets.
_SCOPES, _SINCE_SCOPES = 0b11, 6
_ASK_VERSION, _BENEATH = 1, 1
_LONGEST_ANSWER = 4097
_UNSUPERVISED = (
    "This system allows no supervisor, so what the kernel refused to native code and child processes, "
    "and which files they read, is not known"
)


def confine(channel: socket.socket, store: Path | None, *, has_live_tools: bool) -> str | None:
    """Enters the guard, and returns words for what is left unguarded, if anything is."""
    kernel.end_with_parent(signal.SIGKILL)
    kernel.let_parent_look()
    kernel.gain_no_privileges()
    if store is None:
        kernel.drop_privileges()
    # Never freed, since the supervisor writes to it until the very end, after Python has dropped its modules.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(client.mailbox))
    channel.send(ctypes.addressof(ctypes.c_char.from_buffer(client.mailbox)).to_bytes(8))
    # Whether the parent can supervise, and the temporary folder that it will remove.
    if not (answer := channel.recv(_LONGEST_ANSWER)):
        raise SystemExit(2)
    if answer[:1] == b"y":
        # Landlock cannot be lifted for a live call, so there the supervisor stands alone.
        with rules(None if store else _always_writable(), may_connect=False) as restrict:
            if _hand_listener_over(channel):
                client.set_supervised(is_live=store is not None)
                restrict()
                return None
    channel.send(b".")
    return _confine_alone(os.fsdecode(answer[1:]), store, has_live_tools=has_live_tools)


def _hand_listener_over(channel: socket.socket) -> bool:
    try:
        listener = seccomp.watch()
    except OSError:
        # Such as under another supervisor, of which a process can have only one.
        return False
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))]
    channel.sendmsg([b"."], rights, seccomp.HANDING_OVER)
    os.close(listener)
    return True


def _always_writable() -> list[str]:
    devices = filter(places.HARMLESS_DEVICE.match, (f"/dev/{name}" for name in os.listdir("/dev")))
    return [*devices, "/proc/self/fd/1", "/proc/self/fd/2", "/proc/self/task"]


def _confine_alone(copies: str, store: Path | None, *, has_live_tools: bool) -> str:
    """Does what can be done with no supervisor, and returns words for what is left unguarded."""
    if has_live_tools:
        return f"{client.UNGUARDED}, since this system has no supervisor to let the live tools through"
    writable = _always_writable()
    with contextlib.suppress(OSError):
        Folder(copies).make()
        writable.append(copies)
        tempfile.tempdir = copies
    if store:
        folders.make_store(store)
        writable.append(os.fspath(store))
    # Landlock does not know these.
    acts = [Act.ALTER, Act.LABEL, Act.CONTROL, Act.REFUSE, Act.HIDE, *([] if store else [Act.CONNECT])]
    with rules(writable, may_connect=bool(store)) as restrict:
        has_files, has_rest = restrict(), seccomp.forbid(*acts)
    open_to = {
        "files": not has_files,
        "files' modes and times": has_files and not has_rest,
        "the network": bool(store) or not has_rest,
        "other processes": not (has_files and _confines_signals()),
    }
    reachable = " and ".join(what for what, is_open in open_to.items() if is_open)
    return _UNSUPERVISED + (f". They can still reach {reachable}" if reachable else "")


def _landlock_version() -> int:
    """Returns 0 where there is no Landlock."""
    try:
        return kernel.call("landlock_create_ruleset", None, 0, _ASK_VERSION)
    except OSError:
        return 0


def _confines_signals() -> bool:
    return _landlock_version() >= _SINCE_SCOPES


@contextlib.contextmanager
def rules(writable: Iterable[str] | None, *, may_connect: bool) -> Iterator[Callable[[], bool]]:
    """Gives a function that puts this thread and all that it starts under Landlock, and says if it could.

    With None for `writable` that function does nothing.
    """
    if writable is None or not (has := _landlock_version()):
        yield lambda: False
        return
    files = sum(
        rights for since, rights in _FILES.items() if since <= has and not (may_connect and since == 9)
    )
    network = _CONNECT if has >= _SINCE_CONNECT and not may_connect else 0
    described = struct.pack("3Q", files, network, _SCOPES if has >= _SINCE_SCOPES else 0)
    ruleset = kernel.call("landlock_create_ruleset", described, len(described), 0)

    def restrict() -> bool:
        with contextlib.suppress(OSError):
            return not kernel.call("landlock_restrict_self", ruleset, 0)
        return False

    try:
        for path in writable:
            # It is not there, or is a pipe, which needs no rule.
            with contextlib.suppress(OSError):
                _allow(ruleset, path, files)
        yield restrict
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    place = os.open(path, os.O_PATH)
    try:
        rights &= rights if stat.S_ISDIR(os.fstat(place).st_mode) else _WRITE | _TRUNCATE
        kernel.call("landlock_add_rule", ruleset, _BENEATH, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)
