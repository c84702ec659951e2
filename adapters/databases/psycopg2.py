"""Adapts psycopg2."""

from typing import Any
import types
from redrive.adapters.databases import native_drivers
from redrive.scheduler.patching.patch import Patch


def adapt(module: Any, patch: Patch) -> None:
    native_drivers.adapt_leaks(module, patch)
    native = patch.get(module.Error, "diag")

    def diag(error: Any) -> Any:
        logged = vars(error).get("diag")
        return types.SimpleNamespace(**logged) if logged else native.__get__(error)

    patch.set(module.Error, "diag", property(diag))
