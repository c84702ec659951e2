"""The adapter for openai-agents' runner and tracing: an agent's turn and a handoff are steps.

A run's conversation id is that of an enclosing `trace(...)`, else `conversation_id`, else the session's id,
else `group_id`.
"""

import functools
import inspect
from operator import attrgetter
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.openai_agents import tools
from redrive.adapters.frameworks.tool_dispatch import log_by_type
from redrive.engine.run.isolation import unless_sealed
from redrive.engine.run.reads import Kind, read
from redrive.engine.tools.dispatch import in_step
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient

# The methods by which spans reach the tracing processors.
_PASSED_ON = ("on_trace_start", "on_trace_end", "on_span_start", "on_span_end", "force_flush", "shutdown")


def adapt(package: Any, patch: Patch) -> None:
    patch.need(package.RunContextWrapper, "context", "usage")
    log_by_type(patch, package.RunContextWrapper)
    tools.adapt(patch.module("agents.tool"), patch)
    _adapt_tracing(patch)
    runner = patch.module("agents.run").AgentRunner
    for method in ("run", "run_streamed"):
        ids = "conversation_id", "session.session_id", "run_config.group_id"
        conversations.join_on(patch, runner, method, *ids)
    if patch.is_before("0.8"):
        actions = patch.module("agents._run_impl")
        turns = [(runner, "_run_single_turn"), (runner, "_run_single_turn_streamed")]
        resolution, steps = actions.RunImpl, actions
    else:
        loop, resolution, steps, execution, actions = (
            patch.module(f"agents.run_internal.{name}")
            for name in ("run_loop", "turn_resolution", "run_steps", "tool_execution", "tool_actions")
        )
        turns = [(loop, "run_single_turn"), (loop, "run_single_turn_streamed")]
        turns.append((resolution, "resolve_interrupted_turn"))
        if patch.has(execution, "get_function_tool_task_progress_deadline", since="0.10.5"):
            patch.wrap(execution, "get_function_tool_task_progress_deadline", _as_read)
    for owner, name in turns:
        patch.wrap(owner, name, functools.partial(_as_turn, patch))
    patch.need_parameters(resolution.execute_handoffs, "run_handoffs")
    patch.need(steps.ToolRunHandoff, "handoff")
    patch.need(package.Handoff, "agent_name")
    patch.wrap(resolution, "execute_handoffs", _as_handoff)
    tools.adapt_executors(actions, steps, patch)


def _as_turn(patch: Patch, take_turn: Any) -> Any:
    parameters = list(inspect.signature(take_turn).parameters)
    if patch.is_before("0.14"):
        parameter, name_of = "agent", attrgetter("name")
    else:
        parameter, name_of = "bindings", attrgetter("public_agent.name")
        patch.need(patch.module("agents.run_internal.agent_bindings").AgentBindings, "public_agent")
    patch.need_parameters(take_turn, parameter)

    async def in_agent(*args: Any, **options: Any) -> Any:
        given = dict(zip(parameters, args, strict=False)) | options
        with in_step(name_of(given[parameter])):
            return await take_turn(*args, **options)

    return in_agent


def _as_handoff(hand_off: Any) -> Any:
    async def in_handoff(**options: Any) -> Any:
        # Of several, the first is taken.
        with in_step(f"handoff to {options['run_handoffs'][0].handoff.agent_name}"):
            return await hand_off(**options)

    return in_handoff


def _as_read(deadline: Any) -> Any:
    """Logs as a read whether the other tools are about to end, which the SDK tells from their frames."""

    def reading(*args: Any, **options: Any) -> Any:
        return read("a tool's progress", lambda: deadline(*args, **options), lambda made_up: None)

    return reading


def _adapt_tracing(patch: Patch) -> None:
    """The agent makes the spans, and exporting them is the world's business."""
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
        # A span that a replay left in the queue would be sent once the replay is over.
        patch.wrap(processors.BatchTraceProcessor, name, lambda method: unless_sealed(ambient(method)))
    _adapt_other_callbacks(processors.TracingProcessor, patch)
    patch.need_parameters(provider.create_trace, "group_id")
    conversations.join_on(patch, provider, "create_trace", "group_id")


def _adapt_other_callbacks(base: Any, patch: Patch) -> None:
    """Gives the world the callbacks that the runner calls on each processor directly."""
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

    patch.for_each_subclass(base, adapt_processor)


def _is_disabled(provider: Any) -> Any:
    """Logs whether tracing is off. That is looked up once a process, and decides whether spans draw ids."""
    return read("tracing disabled", lambda: provider._disabled, kind=Kind.SETTING)


def _refreshing_setting(refresh: Any) -> Any:
    in_world = ambient(refresh)

    def refreshing(provider: Any) -> None:
        in_world(provider)
        provider._disabled = _is_disabled(provider)

    return refreshing


def _under_setting(create: Any) -> Any:
    """Runs `create` under the logged flag, then puts the flag back, since nothing would refresh it."""

    def creating(provider: Any, /, *args: Any, **options: Any) -> Any:
        own, provider._disabled = provider._disabled, _is_disabled(provider)
        try:
            return create(provider, *args, **options)
        finally:
            provider._disabled = own

    return creating
