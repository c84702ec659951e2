"""Child processes for explore and the debugger: forks that are under the guard and print nowhere."""

import asyncio
import contextlib
import functools
import gc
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
from redrive.engine.processes.guarded import GuardOptions
from redrive.scheduler.runtimes.trio.private import forget_run
from redrive.store.errors import RedriveError


class Child:
    """A forked process that runs `work`, and the caller's end of a pipe to it."""

    def __init__(
        self,
        work: Callable[[Connection], object],
        *,
        is_first: bool = True,
        later: GuardOptions | None = None,
    ) -> None:
        """With `is_first`, the child enters the guard. Without, it inherits this process's.

        With `later`, `work` enters the guard itself on those terms, as after starting a new interpreter.
        """
        self.pipe, theirs = Pipe()
        self._terms = (later or GuardOptions()) if is_first else None
        self._pid = fork()
        if self._pid:
            theirs.close()
            return

        def main(pipe: Connection) -> None:
            self.pipe.close()
            if is_first:
                _detach_from_host()
            if self._terms and not later:
                enter_guard(self._terms, keep={pipe.fileno()})
            work(pipe)

        run_and_exit(main, theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def receive(self, seconds: float | None = None) -> Any:
        return receive(self.pipe, seconds)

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


def fork() -> int:
    # Python warns of any fork in a process with threads.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def run_and_exit(work: Callable[[Connection], object], pipe: Connection) -> NoReturn:
    """Runs `work` as the whole life of a fork. An error is sent through `pipe`, for `receive` to raise."""
    try:
        work(pipe)
    except RedriveError as error:
        exit_with(pipe, error)
    except BaseException:
        exit_with(pipe, RuntimeError(f"A fork of redrive failed:\n{traceback.format_exc()}"))
    finally:
        posix._exit(0)


def exit_with(pipe: Connection, message: object) -> NoReturn:
    with contextlib.suppress(OSError):
        pipe.send(RedriveError(str(message)) if isinstance(message, RedriveError) else message)
    posix._exit(0)


def receive(pipe: Connection, seconds: float | None = None) -> Any:
    """Returns a fork's next message. Raises `TimeoutError`, `EOFError` if it died, or the error it sent."""
    if not pipe.poll(seconds):
        raise TimeoutError
    message = pipe.recv()
    if isinstance(message, Exception):
        raise message
    return message


def _detach_from_host() -> None:
    # A group of its own, which the terminal's Ctrl-C does not reach.
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    forget_run()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The host's, such as Ray's, may wait for a thread that a fork lacks.
    sys.excepthook = sys.__excepthook__
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout, sys.stderr = (os.fdopen(each, "w", encoding="utf-8", closefd=False) for each in (1, 2))


def enter_guard(terms: GuardOptions, keep: Collection[int] | None = None) -> None:
    guarded.enter(terms, keep=keep, owns_group=True)
    if sys.platform == "darwin":
        import urllib.request

        # HTTP clients ask macOS for its proxies, through a framework that crashes in a fork.
        vars(urllib.request).update(
            getproxies_macosx_sysconf=dict, proxy_bypass_macosx_sysconf=lambda host: False
        )


def exact_copy(work: Callable[[Connection], object]) -> Child:
    """Forks a re-drive in the middle of whatever it is doing, without running any fork handler.

    Some handlers would wait for a lock that the agent holds, and others reseed or reset things.
    """
    loop = asyncio._get_running_loop()

    def in_copy(pipe: Connection) -> None:
        asyncio._set_running_loop(loop)
        work(pipe)

    with contextlib.ExitStack() as in_parent:
        for handlers in fork_handlers():
            in_parent.callback(handlers.extend, handlers[:])
            handlers.clear()
        # The garbage collector would follow the frames of the threads that a fork leaves behind.
        if gc.isenabled():
            in_parent.callback(gc.enable)
            gc.disable()
        return Child(in_copy, is_first=False)


@functools.cache
def fork_handlers() -> list[list[Any]]:
    """The interpreter's lists of fork handlers. Only `gc` can find them, and only before `gc.freeze`."""

    def marker() -> None:
        pass

    os.register_at_fork(before=marker, after_in_child=marker, after_in_parent=marker)
    return [each for each in gc.get_referrers(marker) if type(each) is list]
