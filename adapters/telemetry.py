"""Log handlers and exporters are ambient: their work is the world's, and is neither logged nor compared."""

from typing import Any

from redrive.engine.capture import make_ambient
from redrive.scheduler.patching import Patch


def adapt_whole(module: Any, patch: Patch) -> None:
    patch.then(make_ambient, module)


def adapt_loguru(package: Any, patch: Patch) -> None:
    for name in ("_handler", "_file_sink"):
        patch.when_imported(f"loguru.{name}", adapt_whole)


def adapt_opentelemetry(package: Any, patch: Patch) -> None:
    for name in ("trace.export", "metrics._internal.export", "_logs._internal.export"):
        patch.when_imported(f"opentelemetry.sdk.{name}", adapt_whole)
    patch.when_imported("opentelemetry.sdk._shared_internal", adapt_whole, since="1.34")
