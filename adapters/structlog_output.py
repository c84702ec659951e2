"""In a served run, structlog's lines are ambient, as those of `logging` always are.

How they look is set as the server starts, and by its middleware, and a replay runs neither.
"""

from collections.abc import Callable
from typing import Any

from redrive.engine.calls import current_run
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, here


def adapt(module: Any, patch: Patch) -> None:
    for logger in (module.PrintLogger, module.WriteLogger, module.BytesLogger):
        write = patch.get(logger, "msg")
        for name in [name for name, method in vars(logger).items() if method is write]:
            patch.wrap(logger, name, _ambient_if_served)


def _ambient_if_served(write: Callable[..., None]) -> Callable[..., None]:
    def wrapper(*args: Any, **kwargs: Any) -> None:
        run = current_run()
        with acting_as(None if run and run.is_served else here.task):
            write(*args, **kwargs)

    return wrapper
