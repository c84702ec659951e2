"""redrive's own warnings."""

import logging
import sys
from collections.abc import MutableMapping
from typing import Any

from redrive.scheduler.task import acting_as


def warn(message: str, **fields: object) -> None:
    """Logs to the standard logger `redrive`, so to standard error unless the program says otherwise."""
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


def keep_warnings_on_stderr() -> None:
    """Sends redrive's warnings to standard error, wherever the agent sends its own log."""
    logger = logging.getLogger("redrive")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.WARNING)
    logger.propagate = False
