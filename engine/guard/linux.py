"""The two sides of the fork: the child, which confines itself, and the parent, which supervises it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from redrive.engine.guard import client, kernel, landlock, places, seccomp, threads
from redrive.engine.guard.folder import Folder
from redrive.engine.guard.notices import Notice
from redrive.engine.guard.supervisor import Supervisor
from redrive.engine.guard.watched import Act
from redrive.scheduler import real
from redrive.store import folders

# The first Linux that can hand a stopped call a descriptor.
_OLDEST = (5, 9)
_PULSE = 0.25
_UNSUPERVISED = (
    "This system allows no supervisor, so what the kernel refused to native code and child processes, "
    "and which files they read, is not known"
)


def is_supported() -> bool:
    if os.uname().machine not in seccomp.PROCESSORS:
        return False
    try:
        os.close(kernel.call("pidfd_open", os.getpid(), 0))
    except OSError:
        return False
    seccomp.prepare()
    return True


def confine(channel: socket.socket, copies: str, store: Path | None, *, has_live_tools: bool) -> str | None:
    """In the child. Gives what is left unguarded, if anything is."""
    kernel.end_with_parent(signal.SIGKILL)
    kernel.let_parent_look()
    kernel.gain_no_privileges()
    if store is None:
        kernel.drop_privileges()
    # Any address will do, for the parent to try whether it can look into this process.
    channel.send(id(client.mailbox).to_bytes(8))
    if channel.recv(1) == b"y":
        # Such as under another supervisor, of which a process can have only one.
        with contextlib.suppress(OSError):
            listener = seccomp.watch()
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, listener.to_bytes(4, "little"))]
            channel.sendmsg([b"."], rights, seccomp.HANDING_OVER)
            os.close(listener)
            client.is_supervised = client.lets_files_change = True
            client.has_live_calls = store is not None
    if not client.is_supervised:
        channel.send(b".")
        return _confine_alone(copies, store, has_live_tools=has_live_tools)
    # It cannot be lifted for a live call, so there the supervisor stands alone.
    if store is None:
        landlock.restrict(_always_writable(), may_connect=False)
    return None


def _always_writable() -> list[str]:
    is_harmless = places.HARMLESS_DEVICES
    devices = [path for name in os.listdir("/dev") if (path := f"/dev/{name}").startswith(is_harmless)]
    return [*devices, "/proc/self/fd/1", "/proc/self/fd/2", "/proc/self/task"]


def _confine_alone(copies: str, store: Path | None, *, has_live_tools: bool) -> str:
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
    has_files, has_rest = landlock.restrict(writable, may_connect=bool(store)), seccomp.forbid(*acts)
    open_to = {
        "files": not has_files,
        "files' modes and times": has_files and not has_rest,
        "the network": bool(store) or not has_rest,
        "other processes": not (has_files and landlock.confines_signals()),
    }
    reachable = " and ".join(what for what, is_open in open_to.items() if is_open)
    return _UNSUPERVISED + (f". They can still reach {reachable}" if reachable else "")


def supervise(
    process: int,
    channel: socket.socket,
    copies: str,
    store: Path | None,
    others: Mapping[int, Callable[[], bool]],
    pulse: Callable[[], None] | None = None,
) -> list[Notice]:
    """In the parent, until the child has ended. Gives the notices that it never took.

    Each of `others` is called when its descriptor can be read, until it gives False. `pulse` is called
    a few times a second.
    """
    with contextlib.ExitStack() as stack:
        supervisor = stack.enter_context(contextlib.closing(Supervisor(process, copies, store)))
        stack.callback(os.close, ended := kernel.call("pidfd_open", process, 0))
        waiting = select.poll()
        for each in (ended, *others):
            waiting.register(each, select.POLLIN)
        if (listener := _listener_from(process, channel)) is not None:
            stack.callback(os.close, listener)
            waiting.register(listener, select.POLLIN)
        next_pulse = real.monotonic() + _PULSE
        while True:
            ready = waiting.poll(1000 * _PULSE if pulse else None)
            if pulse and real.monotonic() >= next_pulse:
                next_pulse = real.monotonic() + _PULSE
                pulse()
            for each, events in ready:
                if each == listener:
                    if not events & select.POLLIN:
                        waiting.unregister(each)
                        continue
                    try:
                        stopped = seccomp.Stopped(each)
                    except OSError:
                        continue
                    supervisor.answer(stopped)
                elif each != ended:
                    if not others[each]():
                        waiting.unregister(each)
                elif others.keys().isdisjoint(dict(ready)):
                    if listener is not None and supervisor.has_live_children:
                        _let_through_until_all_end(listener)
                    return supervisor.untaken()


def _let_through_until_all_end(listener: int) -> None:
    """A job that a live tool left running has the filter for life. With no listener its calls would fail."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; import {seccomp.__name__} as it; it.let_all_through()"
    # The shell ends at once, so that nobody is left to be waited for.
    command = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", sys.executable, "-P", "-c", code]
    quiet = subprocess.DEVNULL
    path = [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
    subprocess.run(
        [*command, *path], stdin=listener, stdout=quiet, stderr=quiet, start_new_session=True, cwd="/"
    )


def _listener_from(process: int, channel: socket.socket) -> int | None:
    with contextlib.suppress(ConnectionError):
        address = int.from_bytes(channel.recv(8))
        try:
            can_look = bool(threads.read(process, address, 1))
        except OSError:
            can_look = False
        is_new_enough = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= _OLDEST
        channel.send(b"y" if can_look and is_new_enough else b"n")
        for listener in socket.recv_fds(channel, 1, 1)[1]:
            os.set_inheritable(listener, False)
            seccomp.wake_in_place(listener)
            return listener
    return None
