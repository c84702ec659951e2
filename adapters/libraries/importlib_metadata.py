"""importlib_metadata lists a folder again only once that has changed, so a replay would list other folders.

OpenTelemetry looks for its plugins with it, in releases that many frameworks still bring.
"""

from typing import Any

from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient


def adapt(module: Any, patch: Patch) -> None:
    patch.wrap(patch.get(module, "FastPath"), "search", ambient)
