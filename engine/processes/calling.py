"""Calls one function in a guarded process and brings its result back to the unguarded caller."""

import contextlib
import functools
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from redrive.engine.guard import kernel
from redrive.engine.processes import guarded
from redrive.engine.processes.guarded import Terms
from redrive.engine.processes.interpreters import flush_output, how_it_ended
from redrive.engine.run.divergence import Diverged
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.system import python_command

T = TypeVar("T")
_STREAMS = ("stdout", "stderr")
# Checks in a row that must find the fork idle. A live call may wait, and is dearer to repeat.
_PATIENCE, _LIVE_PATIENCE = 3, 20
# The nanoseconds of work that count as nothing.
_NOTHING = 5_000_000


def call(
    work: Callable[[], T], terms: Terms | None = None, *, afresh: bool = False, may_be_ended: bool = True
) -> T:
    """Calls `work` in a guarded fork, or with `afresh` in a new interpreter. With no guard, it runs here.

    What `work` returns is pickled, and with `afresh` so is `work`. If `may_be_ended`, a fork that waits for a
    thread which it lacks raises `Stuck`.
    """
    if not guarded.can_be_guarded():
        return work()
    # The first is for the fork, which would otherwise import it each time.
    from redrive.engine.guard import inherited_files  # noqa: F401
    from redrive.engine.guard.supervisor import main_loop

    terms = terms or Terms()
    # A notebook's or a test's stream is an object in this process.
    relayed = [name for name in _STREAMS if getattr(sys, name) is not getattr(sys, f"__{name}__")]
    request = pickle.dumps((work, terms, relayed)) if afresh else b""
    ours, theirs = Pipe()
    pid, channel = guarded.fork()
    if not pid:
        if afresh:
            _become_new_interpreter(theirs, channel)
        _work(lambda: (work, terms, relayed), theirs, channel)
    theirs.close()
    endings: list[tuple[str, Any]] = []

    def read_message() -> bool:
        try:
            kind, message = ours.recv()
        except (EOFError, ConnectionError):
            return False
        if kind in _STREAMS:
            stream = getattr(sys, kind)
            (stream if isinstance(message, str) else stream.buffer).write(message)
        else:
            endings.append((kind, message))
        return True

    try:
        with ours, channel:
            if afresh:
                ours.send_bytes(request)
            pulse = (
                None if afresh or not may_be_ended else _StuckDetector(pid, is_live=bool(terms.store)).check
            )
            main_loop.supervise(pid, channel, terms.copies, terms.store, {ours.fileno(): read_message}, pulse)
    finally:
        code = _reap(pid)
    match endings:
        case [("returned", value), *_]:
            result: T = value
            return result
        case [("raised", error), *_]:
            raise error
    raise RedriveError(f"The process that re-drove the agent {how_it_ended(code)}.")


def _reap(pid: int) -> int:
    # The host may reap its children itself.
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return 0


def _become_new_interpreter(pipe: Connection, channel: socket.socket) -> NoReturn:
    try:
        descriptors = pipe.fileno(), channel.fileno()
        for each in descriptors:
            os.set_inheritable(each, True)
        os.execv(sys.executable, python_command(main, *descriptors))
    finally:
        os._exit(1)


def main() -> NoReturn:
    pipe, channel = Connection(int(sys.argv[1])), socket.socket(fileno=int(sys.argv[2]))
    os.set_inheritable(pipe.fileno(), False)
    _work(pipe.recv, pipe, channel)


def _work(
    get: Callable[[], tuple[Callable[[], object], Terms, Sequence[str]]],
    pipe: Connection,
    channel: socket.socket,
) -> NoReturn:
    sending = threading.Lock()

    def send(kind: str, message: Any) -> None:
        with acting_as(None), sending:
            pipe.send((kind, message))

    def write(name: str, written: Any) -> int:
        send(name, written if isinstance(written, str) else bytes(written))
        return len(written)

    try:
        signal.set_wakeup_fd(-1)
        with channel:
            work, terms, relayed = get()
            guarded.confine(channel, terms, {pipe.fileno()})
        for name in relayed:
            # The streams stay the same objects, since loggers hold on to them.
            for layer in (stream := getattr(sys, name), getattr(stream, "buffer", None)):
                getattr(layer, "__dict__", {}).update(write=functools.partial(write, name), flush=int)
        try:
            result = work()
        finally:
            flush_output()
        send("returned", result)
    except (RedriveError, Diverged, KeyboardInterrupt, MemoryError, OSError, TypeError) as error:
        send("raised", error)
    except BaseException:
        send("raised", RuntimeError(f"A fork of redrive failed:\n{traceback.format_exc()}"))
    finally:
        # The host's exit handlers are not this process's to run.
        os._exit(0)


class Stuck(RedriveError):
    """A fork waits for a thread that only its host has."""


class _StuckDetector:
    """Watches a fork through /proc, and raises `Stuck` once all its threads have long been idle.

    A fork has none of its host's threads, so a library with a pool of them, such as polars, waits for ever.
    """

    def __init__(self, process: int, *, is_live: bool) -> None:
        self._threads = Path(f"/proc/{process}/task")
        # A loop that waits can only be woken from within, unless it has live calls.
        names = ("futex", *([] if is_live else ["epoll_wait", "epoll_pwait", "epoll_pwait2"]))
        self._waiting = {str(kernel.numbers().get(name)) for name in names}
        self._process, self._is_live = str(process), is_live
        self._idle_checks = self._worked = 0

    def check(self) -> None:
        # A thread may end meanwhile.
        with contextlib.suppress(OSError):
            threads = list(self._threads.iterdir()) if len(os.listdir("/proc/self/task")) > 1 else []
            worked = sum(int((each / "schedstat").read_text().split()[0]) for each in threads)
            is_idle = bool(threads) and all(map(self._waits, threads)) and worked - self._worked < _NOTHING
            self._idle_checks, self._worked = self._idle_checks + 1 if is_idle else 0, worked
        if self._idle_checks >= (_LIVE_PATIENCE if self._is_live else _PATIENCE):
            raise Stuck(
                "The agent waits for a library's threads, which a fork of this process lacks. "
                "Use the command line, or pass in_process=True, with which native code can reach the world."
            )

    def _waits(self, thread: Path) -> bool:
        number, *args = (thread / "syscall").read_text().split()
        # redrive's own threads wait with a timeout, but the first is the agent's.
        will_wake = self._is_live and thread.name == self._process and args[3:4] != ["0x0"]
        return number in self._waiting and not will_wake
