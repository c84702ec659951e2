"""Makes log handlers and exporters ambient: their work is the world's, and is neither logged nor compared."""

import inspect
from collections.abc import Callable
from typing import Any

from redrive.engine.run.calls import current_run
from redrive.engine.run.capture_options import make_ambient
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here


def adapt_whole(module: Any, patch: Patch) -> None:
    patch.then(make_ambient, module)


def adapt_loguru(package: Any, patch: Patch) -> None:
    for name in ("_handler", "_file_sink"):
        patch.when_imported(f"loguru.{name}", adapt_whole)


def adapt_opentelemetry(package: Any, patch: Patch) -> None:
    patch.when_imported("opentelemetry.sdk.trace.export", adapt_whole)
    patch.when_imported("opentelemetry.sdk._shared_internal", adapt_whole, since="1.34")
    patch.when_imported("opentelemetry.sdk.metrics.export", _adapt_metrics)
    patch.when_imported("opentelemetry.sdk.logs.export", _adapt_logs, since="1.46")
    if patch.is_before("1.46"):
        patch.when_imported("opentelemetry.sdk._logs.export", _adapt_logs)


def _adapt_metrics(module: Any, patch: Patch) -> None:
    """Finds the private module behind a public one, since it moves between releases."""
    adapt_whole(inspect.getmodule(patch.get(module, "PeriodicExportingMetricReader")), patch)


def _adapt_logs(module: Any, patch: Patch) -> None:
    adapt_whole(inspect.getmodule(patch.get(module, "BatchLogRecordProcessor")), patch)


def adapt_structlog(module: Any, patch: Patch) -> None:
    """Makes structlog's lines ambient in a served run, as those of `logging` always are.

    How they look is set as the server starts, and by its middleware, and a replay runs neither.
    """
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
