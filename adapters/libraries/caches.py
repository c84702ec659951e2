"""Jinja keeps the templates that it has read. Each run has a cache of its own, so reads them itself."""

import weakref
from typing import Any

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient, here

_caches: weakref.WeakKeyDictionary[ActiveRun, dict[int, tuple[Any, Any]]] = weakref.WeakKeyDictionary()


def adapt_jinja(package: Any, patch: Patch) -> None:
    module = package.environment
    copy_cache = patch.get(module, "copy_cache")

    def get(environment: Any) -> Any:
        shared = vars(environment)["cache"]
        if not (run := here.task and current_run()):
            return shared
        own = _caches.setdefault(run, {})
        if id(shared) not in own:
            # Holding the shared one keeps its address from being used again.
            own[id(shared)] = shared, copy_cache(shared)
        return own[id(shared)][1]

    def put(environment: Any, cache: Any) -> None:
        vars(environment)["cache"] = cache

    patch.set(module.Environment, "cache", property(get, put))


def adapt_metadata(module: Any, patch: Patch) -> None:
    patch.wrap(patch.get(module, "FastPath"), "search", ambient)
