"""Calls one function in a guarded process and brings its result back to the unguarded caller.

The caller may lack the user's classes. Importing them would run their module's top level there, unguarded,
so they travel by value.
"""

import contextlib
import ctypes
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

import attrs

from redrive.engine.guard import kernel
from redrive.engine.processes import guarded
from redrive.engine.processes.guarded import GuardOptions
from redrive.engine.processes.interpreters import flush_output, how_it_ended
from redrive.engine.run import answers, tracebacks
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import Diverged
from redrive.scheduler.origins import is_users_source, loaded_files
from redrive.scheduler.runtimes.trio.private import forget_run
from redrive.scheduler.task import acting_as
from redrive.store import codec
from redrive.store.codec import classes
from redrive.store.codec.encoder import encode_with_classes
from redrive.store.errors import RedriveError
from redrive.store.system import python_command

T = TypeVar("T")
_STREAMS = ("stdout", "stderr")
# Checks in a row that must find the fork idle. A live call may wait, and is dearer to repeat.
_PATIENCE, _LIVE_PATIENCE = 3, 20
# The nanoseconds of work that count as nothing.
_NOTHING = 5_000_000


def call(
    work: Callable[[], T],
    terms: GuardOptions | None = None,
    *,
    afresh: bool = False,
    may_be_ended: bool = True,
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

    terms = terms or GuardOptions()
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
    get: Callable[[], tuple[Callable[[], object], GuardOptions, Sequence[str]]],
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
        forget_run()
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


@attrs.frozen
class Packed:
    """An agent's return value or exception in picklable form, with the classes that it needs."""

    fields: dict[str, Any]
    # The libraries that have its classes, and the pickles of the others, by name.
    libraries: list[str]
    classes: dict[str, bytes]
    has_a_finalizer: bool

    def unpack(self) -> Answer:
        # Only a reference keeps a class alive until the result has one.
        kept = []
        for name in self.libraries:
            with contextlib.suppress(codec.Undecodable):
                classes.import_home(name)
        for name, pickled in self.classes.items():
            # Its instances then become stand-ins, which have their fields.
            with contextlib.suppress(Exception):
                if classes.find(name, imports=False) is None:
                    kept.append(cls := pickle.loads(pickled))
                    # The pickle has only the last part of it.
                    cls.__qualname__ = name.partition(":")[2]
        answer = answers.from_log(self.fields, "ok", imports=False)
        if self.has_a_finalizer:
            # It would run here, unguarded, and tear down again what the recording has.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((answer.value, answer.error)))
        return answer


def pack(ending: Answer, new_modules: set[str]) -> Packed:
    """Packs an agent's ending. `new_modules` are the modules that the caller has not imported."""
    error = ending.error
    encoded, named = encode_with_classes(ending.value if error is None else error)
    has_a_finalizer = any(hasattr(cls, "__del__") for cls in named)
    packed = Packed({"value" if error is None else "error": encoded}, [], {}, has_a_finalizer)
    if error is not None:
        packed.fields["traceback"] = codec.encode(tracebacks.places(error))
    for cls in named:
        name, module = classes.name_of(cls), sys.modules.get(cls.__module__)
        is_new = cls.__module__ in new_modules
        is_own = is_new and is_users_source(getattr(module, "__file__", None))
        if is_own or cls.__module__ == "__main__" or "<locals>" in name:
            with contextlib.suppress(Exception):
                packed.classes[name] = _by_value(cls, new_modules)
        elif is_new:
            packed.libraries.append(name)
    return packed


def _by_value(cls: type, new_modules: set[str]) -> bytes:
    import cloudpickle

    for name in loaded_files().keys() & new_modules:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    pickled: bytes = cloudpickle.dumps(cls)
    return pickled
