"""Adapts pydantic's search for plugins and its clock, and checks the private names of its URLs."""

from typing import Any

from redrive.adapters.libraries import pydantic_clock
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("pydantic.plugin._loader", _adapt_loader, since="2.4")
    patch.when_imported("pydantic.plugin._schema_validator", pydantic_clock.adapt, since="2.4")
    patch.when_imported("pydantic.networks", _adapt_urls)


def _adapt_loader(module: Any, patch: Patch) -> None:
    """Makes the search ambient. A schema may be built on first use, so only a cold process searches."""
    patch.wrap(module, "get_plugins", ambient)


def _adapt_urls(module: Any, patch: Patch) -> None:
    for name in ("_BaseUrl", "_BaseMultiHostUrl"):
        if patch.has(module, name, since="2.10"):
            patch.need(getattr(module, name), "_url")
