"""The import hook. It applies each library's adapter, and stores the source of the user's own modules.

An installed package is imported as the world, and `engine/run/import_reads.py` logs what it reads meanwhile.
"""

import contextlib
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from redrive.adapters.isolation import write_overlay
from redrive.adapters.isolation.outside_tasks import adapt_or_refuse
from redrive.adapters.stdlib.environment.environ import run_of_thread
from redrive.adapters.stdlib.files import written_modules
from redrive.engine.events.rules import Since
from redrive.engine.run import import_reads, isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.capture_options import Capture
from redrive.engine.tools import named_tools
from redrive.scheduler.modules import imported
from redrive.scheduler.origins import Origin, is_users_source, origin_of
from redrive.scheduler.patching import registry
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here


def adapt(patch: Patch) -> None:
    bootstrap = sys.modules[ModuleSpec.__module__]
    load = patch.get(bootstrap, "_load_unlocked")
    patch.need(load, "_initializing")

    def _load_unlocked(spec: ModuleSpec) -> Any:
        capture = _capture()
        is_own = is_users_source(spec.origin)
        if is_own and spec.origin and not written_modules.written(spec.origin) and (run := current_run()):
            with acting_as(None):
                run.keep_source(spec.name, spec.origin)
                named_tools.wrap_as_defined(spec, capture.tools)
        is_early = is_own and (run := current_run()) is not None and spec.name in run.loaded_before
        # A package may build a cache as it is imported, and then count on it.
        with (
            acting_as(here.task if is_own and not is_early and not capture.lists(spec.name) else None),
            isolation.while_loading() if is_early else contextlib.nullcontext(),
            write_overlay.exempt(not is_own),
            import_reads.importing(None if capture.lists(spec.name) else _logged_import(spec)),
        ):
            module = load(spec)
        with acting_as(None):
            adapt_or_refuse(spec.name, module)
            capture.mute_if_listed(module)
            named_tools.wrap_in(module, capture.tools, just_imported=True)
        return module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        """`LazyLoader`, and code that loads a file by hand, come only this way."""
        execute(loader, module)
        if imported(loader.name) is module:
            with acting_as(None):
                adapt_or_refuse(loader.name, module)

    execute = SourceFileLoader.exec_module
    for owner, hook in ((bootstrap, _load_unlocked), (SourceFileLoader, exec_module)):
        # Warnings skip importlib's frames by their file name when they look for the importer.
        hook.__code__ = hook.__code__.replace(co_filename=load.__code__.co_filename)
        patch.set(owner, hook.__name__, hook)
    _resolve_lazy_imports()


def _logged_import(spec: ModuleSpec) -> import_reads.Import | None:
    """Covers a library's module, and one of the user's that a library imports. Also within a body."""
    origin = origin_of(spec.origin) if spec.has_location and spec.origin else Origin.PLUMBING
    if origin is Origin.PLUMBING or (origin is Origin.PROJECT and not import_reads.current_import()):
        return None
    reads = import_reads.without_a_run()
    if run := current_run() or run_of_thread() or isolation.loading_for.get():
        reads = run.import_reads if run.capture_rules >= Since.REAL_STACKS else None
    return import_reads.Import(reads, spec.name) if reads else None


def _resolve_lazy_imports() -> None:
    """Resolves our own imports now. With `-X lazy_imports=all`, the hook would import from within itself."""
    seen: set[str] = set()
    while getattr(sys, "get_lazy_imports", str)() == "all" and (
        names := {name for name in sys.modules.copy() if name.startswith("redrive.")} - seen
    ):
        seen |= names
        for module in map(sys.modules.__getitem__, names):
            for name in list(vars(module)):
                getattr(module, name)


def adapt_loaded() -> None:
    """Adapts the libraries that were imported, or half imported, before the hook went in."""
    for module in sys.modules.copy().values():
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        if type(spec) is ModuleSpec and vars(spec).get("_initializing"):
            spec.__class__ = _StillLoading
    for name in registry.awaited_modules():
        if (module := imported(name)) is not None:
            registry.adapt(name, module)


class _StillLoading(ModuleSpec):
    """The spec of a module that was half imported when the hook went in. It adapts the module once loaded."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            self.__class__ = ModuleSpec  # type: ignore[assignment]
            if (module := sys.modules.get(self.name)) is not None:
                with acting_as(None):
                    registry.adapt(self.name, module)


def _capture() -> Capture:
    """Returns the capture options of this thread's run. There is no task while a package is imported."""
    run = here.thread and here.thread.scheduler.world
    return run.capture if isinstance(run, ActiveRun) else Capture()
