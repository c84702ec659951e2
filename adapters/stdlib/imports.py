"""Importing an installed package is the world's work. Importing the user's own file keeps its source."""

import contextlib
import importlib._bootstrap
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from redrive.adapters.stdlib import scratch, written_modules
from redrive.engine import named_tools, seal
from redrive.engine.calls import current_run
from redrive.engine.capture import Capture
from redrive.engine.diagnostics import warn
from redrive.engine.project import is_project_file
from redrive.engine.run import ActiveRun
from redrive.scheduler import registry
from redrive.scheduler.task import acting_as, here


def install() -> None:
    """Also patches each module in `adapters`, now or when it is imported."""
    bootstrap: Any = importlib._bootstrap
    load = bootstrap._load_unlocked

    def _load_unlocked(spec: ModuleSpec) -> Any:
        capture = _capture()
        is_own = is_project_file(spec.origin)
        if is_own and spec.origin and not written_modules.written(spec.origin) and (run := current_run()):
            with acting_as(None):
                run.keep_source(spec.name, spec.origin)
                named_tools.wrap_as_defined(spec, capture.tools)
        is_early = is_own and (run := current_run()) is not None and spec.name in run.loaded_before
        # A package may build a cache as it is imported, and then count on it.
        with (
            acting_as(here.task if is_own and not is_early and not capture.lists(spec.name) else None),
            seal.while_loading() if is_early else contextlib.nullcontext(),
            scratch.exempt(not is_own),
        ):
            module = load(spec)
        with acting_as(None):
            if not is_own and (misfit := registry.adapt(spec.name, module)):
                warn(str(misfit))
            capture.mute_if_listed(module)
            named_tools.wrap_in(module, capture.tools, just_imported=True)
        return module

    # Warnings skip importlib's frames by their file name when they look for the importer.
    _load_unlocked.__code__ = _load_unlocked.__code__.replace(co_filename=load.__code__.co_filename)
    loaded = {name: sys.modules[name] for name in registry.awaited_modules() if name in sys.modules}
    bootstrap._load_unlocked = _load_unlocked
    for name, module in loaded.items():
        if not is_project_file(getattr(module, "__file__", None)):
            registry.adapt(name, module)


def _capture() -> Capture:
    """By the thread, since what an installed package imports is imported as the world."""
    run = here.thread and here.thread.scheduler.world
    return run.capture if isinstance(run, ActiveRun) else Capture()
