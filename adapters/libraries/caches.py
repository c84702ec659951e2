"""Adapts libraries that cache what they read from disk, so that a warm and a cold process log the same."""

import weakref
from typing import Any

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import current_run
from redrive.engine.run.fills import Cache
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient, here

_MOST_TEMPLATES = 4096
_caches: weakref.WeakKeyDictionary[ActiveRun, dict[int, tuple[Any, Any]]] = weakref.WeakKeyDictionary()


def adapt_jinja(package: Any, patch: Patch) -> None:
    """Gives each run a template cache of its own, so that it reads its templates itself."""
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
    """Makes importlib_metadata's search ambient, since it lists a folder again only once that has changed.

    OpenTelemetry looks for its plugins with it, in releases that many frameworks still bring.
    """
    patch.wrap(patch.get(module, "FastPath"), "search", ambient)


def adapt_django(module: Any, patch: Patch) -> None:
    """A run that finds a template in the cache logs the reading of it too."""
    fills = Cache("a Django template", _MOST_TEMPLATES)

    def watching(get_template: Any) -> Any:
        def got(loader: Any, template_name: Any, skip: Any = None) -> Any:
            def get() -> Any:
                # That a template is missing is cached too.
                try:
                    return get_template(loader, template_name, skip)
                except module.TemplateDoesNotExist as error:
                    missing.append(error)
                    return None

            missing: list[Exception] = []
            found = fills.look_up((id(loader), loader.cache_key(template_name, skip)), get)
            if missing:
                raise missing.pop()
            return found

        return got

    patch.need(module, "TemplateDoesNotExist")
    patch.need(module.Loader, "cache_key")
    patch.wrap(module.Loader, "get_template", watching)


def adapt_django_catalogs(module: Any, patch: Patch) -> None:
    fills = Cache("a Django catalog of translations", _MOST_TEMPLATES)
    patch.wrap(
        module, "translation", lambda get: lambda language: fills.look_up(language, lambda: get(language))
    )
