"""Hooks `signal.signal`, so that the run decides when a handler of the agent's is called."""

import _thread
import asyncio
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from redrive.adapters.seams import agents_run
from redrive.engine.run import signals
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, ambient

_set, _get, _mask = signal.signal, signal.getsignal, signal.pthread_sigmask
_FATAL = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_forking = _thread._local()


class _Handler:
    """A signal handler that passes the signal to the run. For `SIG_DFL`, it commits the log and then dies."""

    def __init__(self, run: ActiveRun, handler: Any) -> None:
        self.run, self.handler = run, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        run = self.run
        if self.handler is signal.SIG_DFL:
            run.journal.commit()
            _set(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        else:
            signals.deliver(run, number, self.handler, frame)


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Handler) else handler


def _runner_of(handler: Any) -> asyncio.Runner | None:
    owner = getattr(getattr(handler, "func", None), "__self__", None)
    return owner if isinstance(owner, asyncio.Runner) else None


def _raise_signal(original: Callable[[int], None], number: int, /) -> None:
    """A signal that the agent raises is no input: its handler runs at once. uvicorn does so as it stops."""
    run, handler = agents_run(), ambient(_get)(number)
    is_main = threading.current_thread() is threading.main_thread()
    if not (run and is_main) or number in _mask(signal.SIG_BLOCK, []):
        original(number)
    elif _unwrapped(handler) is signal.SIG_DFL and number in _FATAL:
        with acting_as(None):
            run.output.flush(whole=True)
            run.journal.commit()
        run.refuse_in_replay(f"ending the process by {signal.Signals(number).name}", "use sys.exit")
        original(number)
    elif runner := _runner_of(handler):
        inspect.unwrap(handler.func)(runner, number, sys._getframe(2), **handler.keywords)  # type: ignore[union-attr]
    elif isinstance(handler, _Handler) and callable(handler.handler):
        handler.handler(number, sys._getframe(2))
    else:
        original(number)


def _signal(original: Callable[..., Any], number: int, handler: Any) -> Any:
    run = current_run()
    # Python's and asyncio's own handlers for Ctrl-C have their way into the scheduler.
    is_own = (
        _runner_of(handler)
        or handler is signal.default_int_handler
        or getattr(handler, "__module__", "") == "asyncio.unix_events"
    )
    if run is None or not callable(handler) or is_own:
        return _unwrapped(original(number, handler))
    before = original(number, _Handler(run, handler))
    signals.register(run, number, handler)
    return _unwrapped(before)


def commit_on_sigterm(run: ActiveRun) -> None:
    """Makes a process that exists for this run commit its log before it dies of SIGTERM."""
    if _get(signal.SIGTERM) is signal.SIG_DFL:
        _set(signal.SIGTERM, _Handler(run, signal.SIG_DFL))
        os.register_at_fork(before=_hold_sigterm, after_in_parent=_let_sigterm, after_in_child=_drop_handler)


def _hold_sigterm() -> None:
    """Blocks SIGTERM across a fork, since Python forgets a signal that reaches a child too early."""
    _forking.mask = _mask(signal.SIG_BLOCK, [signal.SIGTERM])


def _let_sigterm() -> None:
    _mask(signal.SIG_SETMASK, _forking.mask)


def _drop_handler() -> None:
    """Restores the default in a child, which has no log. A Python handler would not end native code."""
    if _unwrapped(_get(signal.SIGTERM)) is signal.SIG_DFL:
        _set(signal.SIGTERM, signal.SIG_DFL)
    _let_sigterm()


def _getsignal(original: Callable[[int], Any], number: int) -> Any:
    return _unwrapped(original(number))


def adapt(patch: Patch) -> None:
    patch.rebind(
        *for_agent({signal.signal: _signal, signal.getsignal: _getsignal, signal.raise_signal: _raise_signal})
    )
