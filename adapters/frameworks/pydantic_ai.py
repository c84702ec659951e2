"""pydantic-ai: a function tool is a call, and an agent's run is a step."""

import contextlib
import contextvars
import dataclasses
import importlib
from collections.abc import AsyncIterator
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.made_up_ids import made_up_uuid7
from redrive.adapters.frameworks.seams import call_tool, log_by_type, replace, require
from redrive.adapters.frameworks.unlogged import report_use
from redrive.engine.dispatch import in_step
from redrive.engine.reads import read
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient, here

# With these a tool steers the run that called it, which no result brings back.
_STEERING = (
    "emit",
    "enqueue",
    "dequeue",
    "cancel",
    "load_capability",
    "request_compaction",
    "submit_output",
)
# The id of the agent's run whose tool this is, as against a run that the tool has started.
_CALLER: contextvars.ContextVar[str | None] = contextvars.ContextVar("redrive.caller", default=None)


def adapt(package: Any, patch: Patch) -> None:
    """Tools come first, so that they stay opaque in a version that lacks one of the lesser seams."""
    toolsets = _module("toolsets.function")
    require(toolsets.FunctionToolsetTool, "call_func")
    require(package.RunContext, "deps", "usage", "metadata", "run_id", "tool_name")
    replace(toolsets.FunctionToolset, "call_tool", _as_call)
    log_by_type(patch, package.RunContext)
    for name in _STEERING:
        if hasattr(package.RunContext, name):
            replace(package.RunContext, name, _reported)
    replace(_module("_uuid"), "uuid7", _as_read)
    prepared = _module("agent")._PreparedAgentRun
    require(prepared, "agent_name")
    replace(prepared, "open", _as_step)
    # Each is done once a process. The banner starts the version check.
    replace(_module("_agent_graph"), "_build_agent_graph", ambient)
    replace(_module("_display"), "banner_pending", ambient)
    replace(_module("_display"), "display_agent_banner", ambient)


def _module(name: str) -> Any:
    return importlib.import_module(f"pydantic_ai.{name}")


def adapt_prices(snapshots: Any) -> None:
    """The table of prices is loaded once a process, and stamped with the time."""
    replace(snapshots, "_bundled_snapshot", ambient)


def _as_call(original: Any) -> Any:
    async def dispatching(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        call_func = tool.call_func
        function = getattr(getattr(call_func, "__self__", None), "function", None)

        async def through_door(args: dict[str, Any], ctx: Any) -> Any:
            context = {"deps": ctx.deps, "usage": ctx.usage, "metadata": ctx.metadata}
            token = _CALLER.set(ctx.run_id if here.task else _CALLER.get())
            try:
                return await call_tool(name, function, args, lambda: call_func(args, ctx), **context)
            finally:
                _CALLER.reset(token)

        return await original(
            toolset, name, tool_args, ctx, dataclasses.replace(tool, call_func=through_door)
        )

    return dispatching


def _as_step(open_run: Any) -> Any:
    @contextlib.asynccontextmanager
    async def in_agent(prepared: Any) -> AsyncIterator[Any]:
        conversations.join(prepared, "state.conversation_id")
        with in_step(prepared.agent_name):
            async with open_run(prepared) as run:
                yield run

    return in_agent


def _as_read(uuid7: Any) -> Any:
    """It keeps a counter for the whole process."""
    return lambda: read("uuid7", uuid7, made_up_uuid7)


def _reported(method: Any) -> Any:
    def steering(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if ctx.run_id == _CALLER.get():
            report_use(f"ctx.{method.__name__}")
        return method(ctx, *args, **kwargs)

    return steering
