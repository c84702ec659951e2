"""The tracing of openai-agents: spans are the agent's, and where they go is the world's business."""

import inspect
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.seams import for_each_subclass
from redrive.engine import seal
from redrive.engine.reads import Kind, read
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient

_PASSED_ON = ("on_trace_start", "on_trace_end", "on_span_start", "on_span_end", "force_flush", "shutdown")


def adapt(patch: Patch) -> None:
    setup, providers, processors = (
        patch.module(f"agents.tracing.{name}") for name in ("setup", "provider", "processors")
    )
    provider = providers.DefaultTraceProvider
    # The first use makes the exporter.
    patch.wrap(setup, "get_trace_provider", ambient)
    patch.wrap(processors.BackendSpanExporter, "__init__", ambient)
    patch.wrap(processors.BatchTraceProcessor, "__init__", ambient)
    patch.need(provider, "_disabled")
    if patch.has(provider, "_refresh_disabled_flag", since="0.6.9"):
        patch.wrap(provider, "_refresh_disabled_flag", _refreshing_setting)
    else:
        patch.wrap(provider, "create_trace", _under_setting)
        patch.wrap(provider, "create_span", _under_setting)
    for name in _PASSED_ON:
        patch.wrap(providers.SynchronousMultiTracingProcessor, name, ambient)
        patch.wrap(processors.BatchTraceProcessor, name, _unless_sealed)
    _adapt_other_callbacks(processors.TracingProcessor, patch)
    patch.need_parameters(provider.create_trace, "group_id")
    conversations.join_on(patch, provider, "create_trace", "group_id")


def _adapt_other_callbacks(base: Any, patch: Patch) -> None:
    """The runner calls these on each processor directly."""
    # Existing recordings hold what `on_function_tool_call_id` did as the agent's own work.
    names = {name for name in vars(base) if name.startswith("on_")} - {
        *_PASSED_ON,
        "on_function_tool_call_id",
    }

    def adapt_processor(cls: type) -> None:
        for name in names:
            method = inspect.getattr_static(cls, name)
            if inspect.isfunction(method) and method is not vars(base)[name]:
                setattr(cls, name, ambient(method))

    for_each_subclass(patch, base, adapt_processor)


def _is_disabled(provider: Any) -> Any:
    """The variable is looked up once a process, and decides whether spans draw ids."""
    return read("tracing disabled", lambda: provider._disabled, kind=Kind.SETTING)


def _refreshing_setting(refresh: Any) -> Any:
    in_world = ambient(refresh)

    def refreshing(provider: Any) -> None:
        in_world(provider)
        provider._disabled = _is_disabled(provider)

    return refreshing


def _under_setting(create: Any) -> Any:
    """Nothing would refresh the flag after a replay, so it is put back."""

    def creating(provider: Any, /, *args: Any, **options: Any) -> Any:
        own, provider._disabled = provider._disabled, _is_disabled(provider)
        try:
            return create(provider, *args, **options)
        finally:
            provider._disabled = own

    return creating


def _unless_sealed(method: Any) -> Any:
    """A span that a replay left in the queue would be sent once the replay is over."""
    in_world = ambient(method)
    return lambda *args, **options: None if seal.is_sealed() else in_world(*args, **options)
