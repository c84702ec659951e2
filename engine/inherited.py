"""The project's context variables that were set as a run began, such as its tenant or its user."""

import contextvars
import functools
import sys
from collections.abc import Mapping
from typing import Any

from redrive.engine.project import loaded_files


def current() -> dict[str, Any]:
    """By the module and the name that each is found under."""
    context = contextvars.copy_context()
    return {place: value for variable, value in context.items() if (place := _place_of(variable))}


@functools.lru_cache(1024)
def _place_of(variable: contextvars.ContextVar[Any]) -> str | None:
    for module in loaded_files():
        for name, value in list(vars(sys.modules[module]).items()):
            if value is variable:
                return f"{module}:{name}"
    return None


def restore(values: Mapping[str, Any]) -> None:
    """One whose module a replay has not loaded is one that its agent has no way to read yet."""
    for place, value in values.items():
        module, _, name = place.partition(":")
        if isinstance(variable := getattr(sys.modules.get(module), name, None), contextvars.ContextVar):
            variable.set(value)
