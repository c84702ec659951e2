"""What becomes of a signal for which the agent has set a handler.

One that comes while the agent waits is an admission, so a replay runs the handler at the same point.
"""

import atexit
import functools
import signal
from collections.abc import Callable
from types import FrameType

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import BODY, Call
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
    body = BODY.get() if here.task is None else None
    is_brief = body is not None and _is_in_brief_body(frame)
    is_the_worlds = (body and not is_brief) or real.getpid() != run.pid
    if run.scheduler.over or not source.is_live or is_the_worlds:
        handler(number, frame)
    # With no loop, an agent that goes from one brief call to the next may never wait to be told.
    elif task := here.task or (body.task if body and not (here.thread and here.thread.loop) else None):
        with acting_as(None):
            run.inexact(task, f"{signal.Signals(number).name} came while it was computing")
        handler(number, frame)
    else:
        run.signalled(number)


def _is_in_brief_body(frame: FrameType | None) -> bool:
    """Whether the agent is in the middle of a step, in a call such as a write to a file or a socket."""
    while frame and frame.f_code not in (Call.ask.__code__, Call.ask_at_once.__code__):
        frame = frame.f_back
    return frame is not None and frame.f_code is Call.ask_at_once.__code__


@functools.cache
def _disarm_at_exit() -> None:
    """A replay ends sooner than its recording did, and Python drops its handlers as it exits."""
    with acting_as(None):
        atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
