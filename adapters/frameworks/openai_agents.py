"""openai-agents: a tool is a call. An agent's turn, a handoff and an agent as a tool are steps."""

import functools
import inspect
from operator import attrgetter
from typing import Any

from redrive.adapters.frameworks import (
    conversations,
    openai_agents_executors,
    openai_agents_tools,
    openai_agents_tracing,
)
from redrive.adapters.frameworks.seams import log_by_type
from redrive.engine.dispatch import in_step
from redrive.engine.reads import read
from redrive.scheduler.patching import Patch


def adapt(package: Any, patch: Patch) -> None:
    patch.need(package.RunContextWrapper, "context", "usage")
    log_by_type(patch, package.RunContextWrapper)
    openai_agents_tools.adapt(patch.module("agents.tool"), patch)
    openai_agents_tracing.adapt(patch)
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
    openai_agents_executors.adapt(actions, steps, patch)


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
    """When a tool fails, this looks into the frames of the others, to see whether they are about to end."""

    def reading(*args: Any, **options: Any) -> Any:
        return read("a tool's progress", lambda: deadline(*args, **options), lambda made_up: None)

    return reading
