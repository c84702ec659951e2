"""The run's place in the user's own log lines."""

from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any, cast

from redrive.scheduler.task import here

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun


def add_run_context(logger: object, method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor that adds `run`, `task` and `seq`, the last event that the agent was told.

    In a tool's body, `seq` is its call. A replay gives the same values as its recording.
    """
    # A program sets up its logging as it starts, and need not load the engine for that.
    from redrive.engine.run.calls import BODY

    if task := here.task:
        run = cast("ActiveRun", task.scheduler.world)
        event.update(run=run.id, task=task.path, seq=run.position)
    elif (call := BODY.get()) and not call.run.scheduler.over:
        event.update(run=call.run.id, task=call.task.path, seq=call.seq)
    return event
