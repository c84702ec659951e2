"""Adapts what Django keeps from one request to the next, a connection and a template, as caches."""

from typing import Any

from redrive.engine.run.fills import Cache
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_MOST = 4096


def adapt_connections(module: Any, patch: Patch) -> None:
    """With `CONN_MAX_AGE` a request may find its connection open, where its replay must open one."""
    fills = Cache("Django's database connection", _MOST, is_watched_outside=False)

    def watching(ensure: Any) -> Any:
        def ensured(wrapper: Any) -> None:
            if here.task is None:
                return ensure(wrapper)  # type: ignore[no-any-return]
            fills.look_up(id(wrapper), lambda: ensure(wrapper) or wrapper.connection)
            return None

        return ensured

    patch.wrap(module.BaseDatabaseWrapper, "ensure_connection", watching)


def adapt_templates(module: Any, patch: Patch) -> None:
    fills = Cache("a Django template", _MOST)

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
