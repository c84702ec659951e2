"""The supervisor's main loop: it waits for stopped system calls, and has `Supervisor` answer them."""

import contextlib
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from redrive.engine.guard import early, kernel, seccomp
from redrive.engine.guard.client import Kind
from redrive.engine.guard.supervisor import threads
from redrive.engine.guard.supervisor.decisions import Supervisor
from redrive.store.system import python_command

# The first Linux that can hand a stopped call a descriptor.
_OLDEST = (5, 9)
_PULSE = 0.25


def supervise_and_exit(
    process: int,
    channel: socket.socket,
    copies: str,
    store: Path | None,
    say: Callable[[str], object],
    *,
    owns_group: bool = False,
) -> NoReturn:
    """Supervises the child, passes signals on to it, and ends as it does."""

    def pass_signals_on() -> None:
        while True:
            # What the terminal sends has reached the child too.
            if (got := signal.sigwaitinfo(early.PASSED_ON)).si_pid:
                os.kill(process, got.si_signo)

    threading.Thread(target=pass_signals_on, daemon=True).start()
    try:
        late = supervise(process, channel, copies, store, {}) if seccomp.is_supported() else []
    except BaseException:
        os.kill(process, signal.SIGKILL)
        raise
    finally:
        if owns_group:
            os.killpg(0, signal.SIGKILL)
    if late := [each for each in late if each[0] is not Kind.READ]:
        # Seldom needed, and a replay waits for what the supervisor imports.
        from redrive.engine.guard import notices

        for line in notices.in_words([notices.Notice(*each, notices.Phase.AROUND) for each in late]):
            say(line)
    _end_as(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))


def _end_as(code: int) -> NoReturn:
    if code < 0:
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code)


def supervise(
    process: int,
    channel: socket.socket,
    copies: str,
    store: Path | None,
    others: Mapping[int, Callable[[], bool]],
    pulse: Callable[[], None] | None = None,
) -> list[tuple[Kind, str]]:
    """Supervises the child until it has ended, and returns the notices that it never took.

    Each of `others` is called when its descriptor can be read, until it returns False. `pulse` is called a
    few times a second.
    """
    with contextlib.ExitStack() as stack:
        mailbox, listener = _hear_from(process, channel, copies)
        supervisor = stack.enter_context(contextlib.closing(Supervisor(process, mailbox, copies, store)))
        stack.callback(os.close, ended := kernel.call("pidfd_open", process, 0))
        waiting = select.poll()
        for each in (ended, *others):
            waiting.register(each, select.POLLIN)
        if listener is not None:
            stack.callback(os.close, listener)
            waiting.register(listener, select.POLLIN)
        next_pulse = time.monotonic() + _PULSE
        while True:
            ready = waiting.poll(1000 * _PULSE if pulse else None)
            if pulse and time.monotonic() >= next_pulse:
                next_pulse = time.monotonic() + _PULSE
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
    import subprocess

    # The shell ends at once, so that nobody is left to be waited for.
    command = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *python_command(seccomp.let_all_through)]
    quiet = subprocess.DEVNULL
    subprocess.run(command, stdin=listener, stdout=quiet, stderr=quiet, start_new_session=True, cwd="/")


def _hear_from(process: int, channel: socket.socket, copies: str) -> tuple[int, int | None]:
    """The handshake with the child. Returns its mailbox's address, and its listener if it has one."""
    with contextlib.suppress(ConnectionError):
        # A child that ends early, as on a wrong option, says nothing.
        address = int.from_bytes(channel.recv(8))
        try:
            threads.write(process, address, first := threads.read(process, address, 1))
            can_look = bool(first)
        except OSError:
            can_look = False
        is_new_enough = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= _OLDEST
        channel.send((b"y" if can_look and is_new_enough else b"n") + os.fsencode(copies))
        for listener in socket.recv_fds(channel, 1, 1)[1]:
            os.set_inheritable(listener, False)
            seccomp.wake_in_place(listener)
            return address, listener
    return 0, None
