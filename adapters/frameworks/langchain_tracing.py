"""LangSmith's tracing is ambient: it is not logged, and a replay exports nothing."""

import functools
from typing import Any

from redrive.adapters.frameworks.made_up_ids import made_up_uuid7
from redrive.engine import seal
from redrive.engine.calls import current_run
from redrive.engine.reads import read
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, ambient, here


def adapt_tracer(module: Any) -> None:
    cls = module.LangChainTracer
    for name in ("__init__", *(name for name in dir(cls) if name.startswith("on_"))):
        setattr(cls, name, _traced_apart(getattr(cls, name)))


def _traced_apart(method: Any) -> Any:
    @functools.wraps(method)
    def apart(*args: Any, **kwargs: Any) -> Any:
        # Exporting adds this machine's settings to the metadata, which the graph streams as well.
        if current_run() and kwargs.get("metadata"):
            kwargs["metadata"] = dict(kwargs["metadata"])
        with acting_as(None):
            return method(*args, **kwargs)

    return apart


def adapt_settings(module: Any) -> None:
    """Past its cache, so that whether tracing is on is in the log of a warm process too."""
    cached = module.get_env_var
    uncached = cached.__wrapped__

    @functools.wraps(cached)
    def get_env_var(*args: Any, **kwargs: Any) -> Any:
        return (uncached if here.task else cached)(*args, **kwargs)

    vars(get_env_var).update(cache_clear=cached.cache_clear, cache_info=cached.cache_info)
    module.get_env_var = get_env_var


def adapt_client(module: Any) -> None:
    cls = module.Client
    original = cls.__init__

    @functools.wraps(original)
    def __init__(client: Any, /, *args: Any, **kwargs: Any) -> None:
        # The thread that batches runs starts by asking the server about itself.
        if seal.is_sealed():
            kwargs["auto_batch_tracing"] = False
        with acting_as(None):
            original(client, *args, **kwargs)

    cls.__init__ = __init__
    for name in ("create_run", "update_run", "flush"):
        setattr(cls, name, _export(getattr(cls, name)))


def adapt_shared_client(module: Any) -> None:
    """The process keeps the first client that it makes, which must not be one with no thread."""
    shared = ambient(module.get_cached_client)
    idle = ambient(functools.cache(lambda: module.Client(api_key="unused")))
    module.get_cached_client = lambda **options: idle() if seal.is_sealed() else shared(**options)


def _export(method: Any) -> Any:
    @functools.wraps(method)
    def export(*args: Any, **kwargs: Any) -> Any:
        with acting_as(None):
            return None if seal.is_sealed() else method(*args, **kwargs)

    return export


def adapt_uuid7(module: Any) -> None:
    """It is written in Rust, so no hook sees its clock or its entropy."""
    original = module._uuid_utils_uuid7

    @functools.wraps(original)
    def uuid7(*args: Any, **kwargs: Any) -> Any:
        return read("uuid7", lambda: original(*args, **kwargs), made_up_uuid7)

    module._uuid_utils_uuid7 = uuid7


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langsmith._internal._uuid", adapt_uuid7)
    patch.when_imported("langsmith.client", adapt_client)
    patch.when_imported("langsmith.run_trees", adapt_shared_client)
    patch.when_imported("langsmith.utils", adapt_settings)
