"""A schema may be built on first use, so only a cold process looks for pydantic's plugins."""

from typing import Any

from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("pydantic.plugin._loader", _adapt_loader, since="2.4")


def _adapt_loader(module: Any, patch: Patch) -> None:
    patch.wrap(module, "get_plugins", ambient)
