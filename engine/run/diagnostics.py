"""redrive's own warnings, and the run's place in the user's log lines."""

import logging
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any, cast

from redrive.scheduler.task import acting_as, here

if TYPE_CHECKING:
    from redrive.engine.run.active_run import ActiveRun


def warn(message: str, **fields: object) -> None:
    """Goes to the standard logger `redrive`, so to standard error unless the program says otherwise."""
    with acting_as(None):
        # As slow to import as trio, and most runs have nothing to say.
        import structlog

        logger = structlog.wrap_logger(
            logging.getLogger("redrive"), processors=[_render], wrapper_class=structlog.stdlib.BoundLogger
        )
        logger.warning(message, **fields)


def _render(logger: object, method: str, event: MutableMapping[str, Any]) -> Any:
    message = event.pop("event")
    return (f"redrive: {message}",), {"extra": {"redrive": dict(event)}}


def add_run_context(logger: object, method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """A structlog processor that adds `run`, `task` and `seq`, the last event that the agent was told.

    In a tool's body, `seq` is its call. A replay gives the same values as its recording.
    """
    # Imported here because calls warn through this module.
    from redrive.engine.run.calls import BODY

    if task := here.task:
        run = cast("ActiveRun", task.scheduler.world)
        event.update(run=run.id, task=task.path, seq=run.position)
    elif (call := BODY.get()) and not call.run.scheduler.over:
        event.update(run=call.run.id, task=call.task.path, seq=call.seq)
    return event
