"""Calls a function in a guarded process, for a caller whose own process must stay free."""

import contextlib
import functools
import json
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, TypeVar

from redrive.engine.divergence import Diverged
from redrive.engine.guard import process
from redrive.engine.guard.process import Terms
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError

T = TypeVar("T")
_STREAMS = ("stdout", "stderr")
_MAIN = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as it; it.main()"


def call(
    work: Callable[[], T], terms: Terms | None = None, *, afresh: bool = False, may_be_ended: bool = True
) -> T:
    """In a fork, which raises `Stuck` if it lacks a thread that it needs, or `afresh` in a new interpreter.

    What `work` returns is pickled, and with `afresh` so is `work`. Where there is no guard, it runs here.
    """
    if not process.can_be_guarded():
        return work()
    # The first is for the fork, which would otherwise import it each time.
    from redrive.engine.guard import inherited, stuck, supervising  # noqa: F401

    terms = terms or Terms()
    # A notebook's or a test's stream is an object in this process.
    relayed = [name for name in _STREAMS if getattr(sys, name) is not getattr(sys, f"__{name}__")]
    request = pickle.dumps((work, terms, relayed)) if afresh else b""
    ours, theirs = Pipe()
    pid, channel = process.fork()
    if not pid:
        if afresh:
            _become_new_interpreter(theirs, channel)
        _work(lambda: (work, terms, relayed), theirs, channel)
    theirs.close()
    endings: list[tuple[str, Any]] = []

    def hear() -> bool:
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
            pulse = None if afresh or not may_be_ended else stuck.Watch(pid, is_live=bool(terms.store)).look
            supervising.supervise(pid, channel, terms.copies, terms.store, {ours.fileno(): hear}, pulse)
    finally:
        code = _reap(pid)
    match endings:
        case [("returned", value), *_]:
            result: T = value
            return result
        case [("raised", error), *_]:
            raise error
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    raise RedriveError(f"The process that re-drove the agent {how}.")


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
        path = json.dumps([os.path.abspath(each) for each in sys.path if isinstance(each, str)])
        flags = ["-P", *["-O"] * sys.flags.optimize, *["-B"] * sys.dont_write_bytecode]
        os.execv(sys.executable, [sys.executable, *flags, "-c", _MAIN, path, *map(str, descriptors)])
    finally:
        os._exit(1)


def main() -> NoReturn:
    pipe, channel = Connection(int(sys.argv[2])), socket.socket(fileno=int(sys.argv[3]))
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
            process.confine(channel, terms, {pipe.fileno()})
        for name in relayed:
            # The streams stay the same objects, since loggers hold on to them.
            for layer in (stream := getattr(sys, name), getattr(stream, "buffer", None)):
                getattr(layer, "__dict__", {}).update(write=functools.partial(write, name), flush=int)
        try:
            result = work()
        finally:
            process.flush_output()
        send("returned", result)
    except (RedriveError, Diverged, KeyboardInterrupt, MemoryError, OSError, TypeError) as error:
        send("raised", error)
    except BaseException:
        send("raised", RuntimeError(f"A fork of redrive failed:\n{traceback.format_exc()}"))
    finally:
        # The host's exit handlers are not this process's to run.
        os._exit(0)
