"""Log handlers and exporters are ambient: their work is the world's, and is neither logged nor compared."""

import inspect
from typing import Any

from redrive.engine.capture import make_ambient
from redrive.scheduler.patching import Patch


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
    """These public modules only pass their classes on, from private ones that move."""
    adapt_whole(inspect.getmodule(patch.get(module, "PeriodicExportingMetricReader")), patch)


def _adapt_logs(module: Any, patch: Patch) -> None:
    adapt_whole(inspect.getmodule(patch.get(module, "BatchLogRecordProcessor")), patch)
