"""The tracing of openai-agents: spans are the agent's, and where they go is the world's business."""

import importlib
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.seams import replace
from redrive.engine import seal
from redrive.engine.reads import Kind, read
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient


def adapt(tracing: Any, patch: Patch) -> None:
    setup, provider = (importlib.import_module(f"agents.tracing.{name}") for name in ("setup", "provider"))
    processors = importlib.import_module("agents.tracing.processors")
    # The first use makes the exporter.
    replace(setup, "get_trace_provider", ambient)
    replace(processors.BackendSpanExporter, "__init__", ambient)
    replace(processors.BatchTraceProcessor, "__init__", ambient)
    replace(provider.DefaultTraceProvider, "_refresh_disabled_flag", _as_setting)
    for name in ("on_trace_start", "on_trace_end", "on_span_start", "on_span_end", "force_flush", "shutdown"):
        replace(provider.SynchronousMultiTracingProcessor, name, ambient)
        replace(processors.BatchTraceProcessor, name, _unless_sealed)
    conversations.join_on(patch, provider.DefaultTraceProvider, "create_trace", "group_id")


def _as_setting(refresh: Any) -> Any:
    """The variable is looked up once a process, and decides whether spans draw ids."""

    def refreshing(provider: Any) -> None:
        def is_disabled() -> Any:
            refresh(provider)
            return provider._disabled

        provider._disabled = read("tracing disabled", is_disabled, kind=Kind.SETTING)

    return refreshing


def _unless_sealed(method: Any) -> Any:
    """A span that a replay left in the queue would be sent once the replay is over."""
    in_world = ambient(method)
    return lambda *args, **options: None if seal.is_sealed() else in_world(*args, **options)
