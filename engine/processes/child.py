"""A fork that is sealed off from the world, for a schedule or for the debugger."""

import contextlib
import os
import posix
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, Self

from redrive.engine.guard import folder
from redrive.engine.processes import guarded
from redrive.engine.processes.guarded import Terms
from redrive.store.errors import RedriveError


class Child:
    """A fork that does `work`, with a pipe to it. It is sealed off from the world, and prints nowhere."""

    def __init__(
        self, work: Callable[[Connection], object], *, is_first: bool = True, later: Terms | None = None
    ) -> None:
        """The first enters the guard, which its own forks inherit. With `later`, `work` sees to that."""
        self.pipe, theirs = Pipe()
        self._terms = (later or Terms()) if is_first else None
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if self._pid:
            theirs.close()
            return
        try:
            self.pipe.close()
            if is_first:
                _leave_host()
            if self._terms and not later:
                enter_guard(self._terms, keep={theirs.fileno()})
            work(theirs)
        except RedriveError as error:
            leave(theirs, error)
        except BaseException:
            leave(theirs, RuntimeError(f"A fork of redrive failed:\n{traceback.format_exc()}"))
        finally:
            posix._exit(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def receive(self, seconds: float | None = None) -> Any:
        """Raises `TimeoutError`, `EOFError` if it died, or the error that it sends."""
        if not self.pipe.poll(seconds):
            raise TimeoutError
        message = self.pipe.recv()
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        if not self.pipe.closed:
            self.pipe.close()
            for kill in (os.killpg, os.kill) if self._terms else (os.kill,):
                # macOS refuses to signal a group in which all have ended.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            if self._terms:
                # Its supervisor was killed with it.
                folder.remove(self._terms.copies)


def _leave_host() -> None:
    # A group of its own, which the terminal's Ctrl-C does not reach.
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The host's, such as Ray's, may wait for a thread that a fork lacks.
    sys.excepthook = sys.__excepthook__
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout, sys.stderr = (os.fdopen(each, "w", encoding="utf-8", closefd=False) for each in (1, 2))


def enter_guard(terms: Terms, keep: Collection[int] | None = None) -> None:
    guarded.enter(terms, keep=keep, owns_group=True)
    if sys.platform == "darwin":
        import urllib.request

        # HTTP clients ask macOS for its proxies, through a framework that crashes in a fork.
        vars(urllib.request).update(
            getproxies_macosx_sysconf=dict, proxy_bypass_macosx_sysconf=lambda host: False
        )


def end_with_all_forks() -> NoReturn:
    """For the first child, once whoever asked is gone. Under the guard, its supervisor ends the group."""
    with contextlib.suppress(PermissionError):
        os.killpg(0, signal.SIGKILL)
    posix._exit(0)


def leave(pipe: Connection, message: object) -> NoReturn:
    with contextlib.suppress(OSError):
        pipe.send(RedriveError(str(message)) if isinstance(message, RedriveError) else message)
    posix._exit(0)
