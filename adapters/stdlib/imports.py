"""Importing an installed package is the world's work. Importing the user's own file keeps its source."""

import importlib._bootstrap
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from redrive.engine.calls import current_run
from redrive.engine.project import is_project_file
from redrive.scheduler.task import acting_as


def install(after_import: Mapping[str, Callable[[ModuleType], None]]) -> None:
    """Also patches each module in `after_import`, now or when it is imported."""
    bootstrap: Any = importlib._bootstrap
    load = bootstrap._load_unlocked

    def _load_unlocked(spec: ModuleSpec) -> Any:
        if spec.origin and is_project_file(spec.origin) and spec.name not in after_import:
            if run := current_run():
                with acting_as(None):
                    run.keep_source(spec.name, spec.origin)
            return load(spec)
        with acting_as(None):
            module = load(spec)
            if spec.name in after_import:
                after_import[spec.name](module)
        return module

    # Warnings skip importlib's frames by their file name when they look for the importer.
    _load_unlocked.__code__ = _load_unlocked.__code__.replace(co_filename=load.__code__.co_filename)
    bootstrap._load_unlocked = _load_unlocked
    for name, patch in after_import.items():
        if name in sys.modules:
            patch(sys.modules[name])
