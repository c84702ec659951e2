"""What becomes of a signal for which the agent has set a handler.

One that comes while the agent waits is an admission, so a replay runs the handler at the same point.
"""

import atexit
import functools
import signal
from collections.abc import Callable
from types import FrameType

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import BODY
from redrive.scheduler import real
from redrive.scheduler.task import acting_as, here

Handler = Callable[[int, FrameType | None], object]


def register(run: ActiveRun, number: int, handler: Handler) -> None:
    """Tells the run of a handler that the agent has just set."""
    if number == signal.SIGALRM and not run.source.is_live:
        _disarm_at_exit()
    run.scheduler.signal_handlers[number] = functools.partial(handler, number, None)


def deliver(run: ActiveRun, number: int, handler: Handler, frame: FrameType | None) -> None:
    """Takes a signal that has really come. Its handler runs now, once it is admitted, or not at all."""
    source = run.source
    if number == signal.SIGALRM and not source.is_live and not source.wants_baton():
        # The log says when the alarm rang, unless it cut into a computation.
        return
    # It interrupted a body, as an alarm does, or came to a forked child.
    is_the_worlds = (here.task is None and BODY.get()) or real.getpid() != run.pid
    if run.scheduler.over or not source.is_live or is_the_worlds:
        handler(number, frame)
    elif task := here.task:
        with acting_as(None):
            run.inexact(task, f"{signal.Signals(number).name} came while it was computing")
        handler(number, frame)
    else:
        run.signalled(number)


@functools.cache
def _disarm_at_exit() -> None:
    """A replay ends sooner than its recording did, and Python drops its handlers as it exits."""
    with acting_as(None):
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
