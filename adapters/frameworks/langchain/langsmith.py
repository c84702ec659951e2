"""The adapter for LangSmith: its tracing is not logged, and a replay exports nothing."""

import functools
from typing import Any

from redrive.adapters.stdlib.entropy import made_up_uuid7
from redrive.engine.run.calls import current_run
from redrive.engine.run.isolation import unless_sealed
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import DoesNotFit, Patch
from redrive.scheduler.task import acting_as, ambient, here


def adapt_tracer(module: Any, patch: Patch) -> None:
    cls = patch.get(module, "LangChainTracer")
    for name in ("__init__", *(name for name in dir(cls) if name.startswith("on_"))):
        patch.wrap(cls, name, _traced_apart)


def _traced_apart(method: Any) -> Any:
    def apart(*args: Any, **kwargs: Any) -> Any:
        # Exporting adds this machine's settings to the metadata, which the graph streams as well.
        if current_run() and kwargs.get("metadata"):
            kwargs["metadata"] = dict(kwargs["metadata"])
        with acting_as(None):
            return method(*args, **kwargs)

    return apart


def adapt_settings(module: Any, patch: Patch) -> None:
    # The project only says where to export. Logged, it would be in some runs and not others, by the cache.
    for name, make in (("get_env_var", _past_cache), ("get_tracer_project", ambient)):
        cached = patch.get(module, name)
        patch.need(cached, "__wrapped__")
        patch.wrap(module, name, make)
        for method in ("cache_clear", "cache_info"):
            patch.add(patch.get(module, name), method, patch.get(cached, method))


def _past_cache(cached: Any) -> Any:
    """Bypasses the cache for the agent, so that a warm process also logs whether tracing is on."""
    return lambda *args, **kwargs: (cached.__wrapped__ if here.task else cached)(*args, **kwargs)


def adapt_client(module: Any, patch: Patch) -> None:
    cls = patch.get(module, "Client")
    patch.need_parameters(cls.__init__, "auto_batch_tracing")
    patch.wrap(cls, "__init__", _made_apart)
    for name in ("create_run", "update_run", "flush"):
        patch.wrap(cls, name, lambda method: ambient(unless_sealed(method)))


def _made_apart(init: Any) -> Any:
    def unbatched(client: Any, /, *args: Any, **kwargs: Any) -> None:
        # The thread that batches runs starts by asking the server about itself.
        init(client, *args, **kwargs | {"auto_batch_tracing": False})

    return unless_sealed(ambient(init), instead=ambient(unbatched))


def adapt_shared_client(module: Any, patch: Patch) -> None:
    """The process keeps the first client that it makes, which must not be one with no thread."""
    cls = patch.get(module, "Client")
    patch.need_parameters(cls.__init__, "api_key")
    idle = functools.cache(lambda: cls(api_key="unused"))
    patch.wrap(module, "get_cached_client", lambda shared: ambient(unless_sealed(shared, lambda **_: idle())))


def adapt_uuid7(module: Any, patch: Patch) -> None:
    """Logs each id as a read. `uuid7` is written in Rust, so no hook sees its clock or its entropy."""
    original = patch.get(patch.module("uuid_utils.compat"), "uuid7")

    @functools.wraps(original)
    def uuid7(*args: Any, **kwargs: Any) -> Any:
        return read("uuid7", lambda: original(*args, **kwargs), made_up_uuid7)

    # The module imports it under a private name.
    name = next((name for name, value in vars(module).items() if value is original), None)
    if name is None:
        raise DoesNotFit(f"{module.__name__} does not take uuid7 from uuid_utils.compat")
    patch.add(module, name, uuid7)


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langsmith._internal._uuid", adapt_uuid7)
    patch.when_imported("langsmith.client", adapt_client)
    patch.when_imported("langsmith.run_trees", adapt_shared_client)
    patch.when_imported("langsmith.utils", adapt_settings)
