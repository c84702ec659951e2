"""In a served run, structlog's lines are ambient, as those of `logging` always are.

How they look is set as the server starts, and by its middleware, and a replay runs neither.
"""

import functools
from collections.abc import Callable
from typing import Any

from redrive.engine.calls import current_run
from redrive.scheduler.task import acting_as, here


def adapt(module: Any) -> None:
    for logger in (module.PrintLogger, module.WriteLogger, module.BytesLogger):
        write = logger.msg
        for name in [name for name, method in vars(logger).items() if method is write]:
            setattr(logger, name, _ambient_if_served(write))


def _ambient_if_served(write: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(write)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        run = current_run()
        with acting_as(None if run and run.is_served else here.task):
            write(*args, **kwargs)

    return wrapper
