"""Putting a process under the guard. The guard is for life, so it is always a new process that enters it."""

import contextlib
import functools
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NoReturn

import attrs

from redrive.engine.guard import client, notices


def _unused_folder() -> str:
    """Not by `tempfile`, whose choice of a folder and of names is the agent's."""
    usable = (
        each for each in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp") if each and os.access(each, os.W_OK)
    )
    return os.path.join(os.path.realpath(next(usable, "/dev/shm")), f"redrive-guard-{os.urandom(8).hex()}")


@attrs.frozen
class Terms:
    # Only a re-drive that makes live calls has one, to log its new run in.
    store: Path | None = None
    has_live_tools: bool = False
    # The folder for the throwaway copies, made when it is needed.
    copies: str = attrs.Factory(_unused_folder)


@functools.cache
def _is_supported() -> bool:
    if sys.platform != "linux":
        return False
    from redrive.engine.guard import confining

    return confining.is_supported()


def can_be_guarded() -> bool:
    """False too where the guard holds already."""
    return _is_supported() and not (client.is_supervised and not client.has_live_calls)


def flush_output() -> None:
    # The agent may have replaced, detached or closed the streams.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def fork(*, for_good: bool = False) -> tuple[int, socket.socket]:
    from redrive.engine.guard import early

    flush_output()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid, channel = early.fork_for_good() if for_good else early.fork()
    return pid, socket.socket(fileno=channel)


def confine(channel: socket.socket, terms: Terms, keep: Collection[int] | None) -> None:
    """In the child. With `keep`, all other descriptors are the host's, and are replaced."""
    from redrive.engine.guard import confining

    client.is_supervised = client.lets_files_change = client.has_live_calls = False
    if keep is not None:
        from redrive.engine.guard import inherited

        inherited.replace_all({*keep, channel.fileno()})
    with channel:
        notices.unguarded = confining.confine(channel, terms.store, has_live_tools=terms.has_live_tools)
    _seal()


def _seal() -> None:
    # The supervisor needs none of what this imports.
    from redrive.engine import seal

    seal.seal_process()


def enter(
    terms: Terms | None = None,
    *,
    keep: Collection[int] | None = None,
    say: Callable[[str], object] = lambda line: None,
    owns_group: bool = False,
) -> None:
    """For a process that exists only to re-drive. Returns in a guarded fork, for which this one stands.

    `say` is told what is refused after the fork last asked. With `owns_group`, the group ends with the fork.
    """
    from redrive.engine.guard import early

    terms, made_early = terms or Terms(), early.take_back()
    if not can_be_guarded():
        return _seal()
    pid, channel = (0, socket.socket(fileno=made_early)) if made_early else fork(for_good=True)
    if pid:
        stand_for(pid, channel, terms, say, owns_group=owns_group)
    return confine(channel, terms, keep)


def stand_for(
    pid: int, channel: socket.socket, terms: Terms, say: Callable[[str], object], *, owns_group: bool = False
) -> NoReturn:
    """Supervises the child, passes signals on to it, and ends as it does."""
    from redrive.engine.guard import early

    def pass_signals_on() -> None:
        while True:
            # What the terminal sends has reached the child too.
            if (got := signal.sigwaitinfo(early.PASSED_ON)).si_pid:
                os.kill(pid, got.si_signo)

    threading.Thread(target=pass_signals_on, daemon=True).start()
    try:
        if _is_supported():
            from redrive.engine.guard import supervising

            for line in notices.in_words(supervising.supervise(pid, channel, terms.copies, terms.store, {})):
                say(line)
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    finally:
        if owns_group:
            os.killpg(0, signal.SIGKILL)
    _end_as(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _end_as(code: int) -> NoReturn:
    if code < 0:
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code)
