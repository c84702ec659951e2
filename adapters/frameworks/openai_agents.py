"""openai-agents: a function tool is a call. An agent's turn, a handoff and an agent as a tool are steps."""

import copy
import functools
import importlib
import json
from typing import Any

from redrive.adapters.frameworks import conversations, openai_agents_executors, openai_agents_tracing
from redrive.adapters.frameworks.seams import call_tool, log_by_type, replace, require
from redrive.engine.calls import current_run
from redrive.engine.dispatch import in_step
from redrive.engine.reads import read
from redrive.scheduler.patching import Patch


def adapt(package: Any, patch: Patch) -> None:
    """Tools come first, so that they stay opaque in a version that lacks one of the lesser seams."""
    tools = importlib.import_module("agents.tool")
    log_by_type(patch, package.RunContextWrapper)
    require(tools.FunctionTool, "_is_agent_tool", "_tool_origin")
    require(tools._FailureHandlingFunctionToolInvoker, "_get_wrapped_callable")
    replace(tools._FailureHandlingFunctionToolInvoker, "__call__", _as_call)
    replace(tools, "_invoke_function_tool_with_metadata", functools.partial(_as_call_if_handmade, tools))
    loop, turns, progress, actions = (
        importlib.import_module(f"agents.run_internal.{name}")
        for name in ("run_loop", "turn_resolution", "_asyncio_progress", "tool_actions")
    )
    replace(loop, "run_single_turn", _as_turn)
    replace(loop, "run_single_turn_streamed", _as_turn)
    replace(turns, "resolve_interrupted_turn", _as_turn)
    replace(turns, "execute_handoffs", _as_handoff)
    replace(progress, "get_function_tool_task_progress_deadline", _as_read)
    openai_agents_executors.adapt(actions)
    openai_agents_tracing.adapt(package.tracing, patch)
    for method in ("run", "run_streamed"):
        ids = "conversation_id", "session.session_id", "run_config.group_id"
        conversations.join_on(patch, importlib.import_module("agents.run").AgentRunner, method, *ids)


def _is_mcp(tool: Any) -> bool:
    """The session's `call_tool` is its door."""
    return bool(tool._tool_origin and tool._tool_origin.type.value == "mcp")


def _through_door(tool: Any, invoke: Any, function: object) -> Any:
    @functools.wraps(invoke)
    async def through_door(ctx: Any, text: str) -> Any:
        if tool._is_agent_tool:
            with in_step(tool.name):
                return await invoke(ctx, text)
        body = functools.partial(invoke, ctx, text)
        context = {"context": ctx.context, "usage": ctx.usage}
        return await call_tool(tool.name, function, _arguments(text), body, **context)

    return through_door


def _arguments(text: str) -> Any:
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"input": text}


def _as_call(call: Any) -> Any:
    """Goes inside the handler that turns an error into text, so that the log has the error."""

    async def dispatching(invoker: Any, ctx: Any, input: str) -> Any:
        tool = invoker._function_tool
        if tool and current_run() and not _is_mcp(tool):
            function, invoker = invoker._get_wrapped_callable(), copy.copy(invoker)
            invoker._invoke_tool_impl = _through_door(tool, invoker._invoke_tool_impl, function)
        return await call(invoker, ctx, input)

    return dispatching


def _as_call_if_handmade(tools: Any, invoke: Any) -> Any:
    """`FunctionTool(on_invoke_tool=...)` has no such handler."""

    async def dispatching(*, function_tool: Any, **options: Any) -> Any:
        function = function_tool.on_invoke_tool
        is_handmade = not isinstance(function, tools._FailureHandlingFunctionToolInvoker)
        if is_handmade and current_run() and not _is_mcp(function_tool):
            function_tool = copy.copy(function_tool)
            function_tool.on_invoke_tool = _through_door(function_tool, function, function)
        return await invoke(function_tool=function_tool, **options)

    return dispatching


def _as_turn(take_turn: Any) -> Any:
    async def in_agent(*args: Any, **options: Any) -> Any:
        bindings = options.get("bindings") or args[1]
        with in_step(bindings.public_agent.name):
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
    return lambda **options: read("a tool's progress", lambda: deadline(**options), lambda made_up: None)
