"""`breakpoint()` in an agent that is being recorded or replayed."""

import bdb
from types import FrameType

from redrive.engine.debug.evaluation import Evaluator
from redrive.engine.debug.stepper import Stepper, callers
from redrive.engine.debug.ticks import Tick, Ticks
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.sources.replay.source import Replay
from redrive.scheduler.task import Task, acting_as


def pause(run: ActiveRun, task: Task, frame: FrameType) -> None:
    """Opens pdb at `frame`, unless the run is a debugger's or an explored schedule. Called as the world."""
    source = run.source
    if type(source) is Replay:
        stepper = Stepper(Evaluator(*source.made_up_and_settings(), run.secrets).apart)
    elif source.is_live:
        stepper = Stepper(lambda: acting_as(None))
    else:
        return

    def on_tick(tick: Tick) -> None:
        stepper.on_tick(tick)
        leave_if_done()

    def leave_if_done() -> None:
        if stepper.is_done:
            ticks.turn_off()
        if stepper.has_quit and source.is_live:
            raise bdb.BdbQuit
        if stepper.has_quit:
            # As for Ctrl-C: a replay that the user has left has no verdict.
            run.scheduler.stop(KeyboardInterrupt())
            run.raise_if_stopped()

    ticks = Ticks(run.scheduler, on_tick)
    ticks.turn_on()
    stack = callers(frame)
    stepper.begin(task, stack, len(stack) - 1)
    leave_if_done()
