"""A signal that comes while the agent waits is an admission, and its handler runs as the agent."""

import _thread
import asyncio
import atexit
import functools
import os
import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import BODY, current_run
from redrive.scheduler import real
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent
from redrive.scheduler.task import acting_as, here

_set, _get, _mask = signal.signal, signal.getsignal, signal.pthread_sigmask
_forking = _thread._local()


class _Handler:
    def __init__(self, run: ActiveRun, handler: Any) -> None:
        self.run, self.handler = run, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        run = self.run
        if self.handler is signal.SIG_DFL:
            run.journal.commit()
            _set(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
        elif number == signal.SIGALRM and not run.source.is_live and not run.source.wants_baton():
            # The log says when the alarm rang, unless it cut into a computation.
            return
        elif run.scheduler.over or not run.source.is_live or self._is_the_worlds():
            self.handler(number, frame)
        elif task := here.task:
            with acting_as(None):
                run.inexact(task, f"{signal.Signals(number).name} came while it was computing")
            self.handler(number, frame)
        else:
            run.signalled(number)

    def _is_the_worlds(self) -> bool:
        """It interrupted a body, as an alarm does, or came to a forked child."""
        return bool(here.task is None and BODY.get()) or real.getpid() != self.run.pid


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Handler) else handler


@functools.cache
def _disarm_at_exit() -> None:
    """A replay ends sooner than its recording did, and Python drops its handlers as it exits."""
    with acting_as(None):
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)


def _signal(original: Callable[..., Any], number: int, handler: Any) -> Any:
    run = current_run()
    # Python's and asyncio's own handlers for Ctrl-C have their way into the scheduler.
    is_runners = isinstance(getattr(getattr(handler, "func", None), "__self__", None), asyncio.Runner)
    is_own = (
        is_runners
        or handler is signal.default_int_handler
        or getattr(handler, "__module__", "") == "asyncio.unix_events"
    )
    if run is None or not callable(handler) or is_own:
        return _unwrapped(original(number, handler))
    before = original(number, _Handler(run, handler))
    if number == signal.SIGALRM and not run.source.is_live:
        _disarm_at_exit()
    run.scheduler.signal_handlers[number] = functools.partial(handler, number, None)
    return _unwrapped(before)


def commit_on_sigterm(run: ActiveRun) -> None:
    """For a process that is the run's own. It still dies by the signal, but loses no event."""
    if _get(signal.SIGTERM) is signal.SIG_DFL:
        _set(signal.SIGTERM, _Handler(run, signal.SIG_DFL))
        os.register_at_fork(before=_hold_sigterm, after_in_parent=_let_sigterm, after_in_child=_drop_handler)


def _hold_sigterm() -> None:
    """Python forgets a signal that reaches a child before it is under way."""
    _forking.mask = _mask(signal.SIG_BLOCK, [signal.SIGTERM])


def _let_sigterm() -> None:
    _mask(signal.SIG_SETMASK, _forking.mask)


def _drop_handler() -> None:
    """A child has no log, and a handler in Python would not end one that is in native code."""
    if _unwrapped(_get(signal.SIGTERM)) is signal.SIG_DFL:
        _set(signal.SIGTERM, signal.SIG_DFL)
    _let_sigterm()


def _getsignal(original: Callable[[int], Any], number: int) -> Any:
    return _unwrapped(original(number))


def adapt(patch: Patch) -> None:
    patch.rebind(*for_agent({signal.signal: _signal, signal.getsignal: _getsignal}))
