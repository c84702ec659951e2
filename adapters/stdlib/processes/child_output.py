"""Captures what a child process prints on the agent's own standard output and error.

It comes through a pipe, and is logged as the output of the call that started the child, so that a replay
prints it again.
"""

import _thread
import atexit
import contextlib
import os
import pty
import selectors
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any

from redrive.engine.run.calls import BODY, Call
from redrive.engine.run.output import Printer
from redrive.scheduler.patching.patch import Patch

_NUMBERS = {"stdout": 1, "stderr": 2}
_BLOCK = 1 << 16
# More blocks than a pipe holds, so that a child which never stops printing holds nobody up.
_MOST_BLOCKS = 64


class _Pump:
    """A pipe or pseudo-terminal, and a thread that copies from it to the real stream and the log."""

    def __init__(self, name: str, call: Call) -> None:
        self.name, self._call, self._lock = name, call, _thread.allocate_lock()
        if os.isatty(_NUMBERS[name]):
            # A child chooses its colours, buffering and prompts by whether it has a terminal.
            self.ours, self.theirs = pty.openpty()
            tty.setraw(self.theirs)
            termios.tcsetwinsize(self.theirs, termios.tcgetwinsize(_NUMBERS[name]))
        else:
            self.ours, self.theirs = os.pipe()
        os.set_blocking(self.ours, False)
        _pumps.add(self)
        call.run.output.children.add(call.seq)
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        # Not `poll`, which macOS does not do on a terminal.
        with selectors.DefaultSelector() as selector:
            selector.register(self.ours, selectors.EVENT_READ)
            while self in _pumps:
                selector.select()
                self.drain()
        os.close(self.ours)

    def drain(self) -> None:
        with self._lock:
            for _ in range(_MOST_BLOCKS if self in _pumps else 0):
                try:
                    if not (data := os.read(self.ours, _BLOCK)):
                        raise BrokenPipeError
                    self._print(data)
                except BlockingIOError:
                    return
                except (OSError, ValueError):
                    _pumps.discard(self)
                    return

    def _print(self, data: bytes) -> None:
        """Writes past `sys.stdout` and what waits in its buffer, as the child itself would."""
        call, run = self._call, self._call.run
        with run.output.lock:
            written = 0
            while written < len(data):
                written += os.write(_NUMBERS[self.name], data[written:])
            if not run.scheduler.over:
                run.output.add(Printer(self.name, call.task.path, call.seq, run.output.agent_writes), data)

    def hand_over(self) -> None:
        """Leaves the pipe to `cat`.

        A child that outlives this process would otherwise die at its next print.
        """
        self.drain()
        with self._lock:
            if self in _pumps:
                os.set_blocking(self.ours, True)
                moves = [(os.POSIX_SPAWN_DUP2, self.ours, 0), (os.POSIX_SPAWN_DUP2, _NUMBERS[self.name], 1)]
                os.posix_spawnp("cat", ["cat"], os.environ, file_actions=moves)
                _pumps.discard(self)


_pumps: set[_Pump] = set()


def drain() -> None:
    """Before the agent hears that a child has ended, all that it printed must be out."""
    for pump in list(_pumps):
        pump.drain()


def _destination(name: str, given: Any) -> str | None:
    if given is None:
        return name
    for each, number in _NUMBERS.items():
        if given is getattr(sys, each) or given is getattr(sys, f"__{each}__") or given == number:
            return each
    return None


def _shared(target: str, pumps: dict[str, _Pump]) -> str:
    """Picks one pump if both streams go to one place, where two would lose the order of what was printed."""
    with contextlib.suppress(OSError):
        if pumps and os.path.sameopenfile(1, 2):
            return next(iter(pumps))
    return target


@contextlib.contextmanager
def captured(options: dict[str, Any], default: int | None = None) -> Iterator[dict[str, Any]]:
    """Yields `Popen`'s options with our pipes in them. Only for the body of a call."""
    call, pumps, options = BODY.get(), dict[str, _Pump](), dict(options)
    assert call
    try:
        for name in () if options.get("capture_output") else _NUMBERS:
            if target := _destination(name, options.get(name, default)):
                target = _shared(target, pumps)
                pumps[target] = pumps.get(target) or _Pump(target, call)
                options[name] = pumps[target].theirs
        yield options
    finally:
        for pump in pumps.values():
            os.close(pump.theirs)
        drain()


def _hand_over() -> None:
    for pump in list(_pumps):
        with contextlib.suppress(OSError):
            pump.hand_over()


def adapt(patch: Patch) -> None:
    patch.then(atexit.register, _hand_over)
    patch.then(os.register_at_fork, after_in_child=_pumps.clear)
