"""The adapter for pydantic-ai: a function tool is a call, and an agent's run is a step."""

import contextlib
import contextvars
import dataclasses
from collections.abc import AsyncIterator
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.tool_dispatch import call_tool, log_by_type, report_use
from redrive.adapters.stdlib.entropy import made_up_uuid7
from redrive.engine.run.reads import read
from redrive.engine.tools.dispatch import in_step
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient, here

# With these a tool steers the run that called it, which no result brings back. Each with a version
# that has it.
_STEERING = {
    "enqueue": "2.2",
    "emit": "2.52",
    "cancel": "2.52",
    "dequeue": "2.82",
    "set_enqueue_priority": "2.82",
    "load_capability": "2.82",
    "request_compaction": "2.82",
    "submit_output": "2.82",
    "unload_capability": "2.85",
}
# The id of the agent's run whose tool this is, as against a run that the tool has started.
_CALLER: contextvars.ContextVar[str | None] = contextvars.ContextVar("redrive.caller", default=None)


def adapt(package: Any, patch: Patch) -> None:
    toolsets = patch.module("pydantic_ai.toolsets.function")
    patch.need(toolsets.FunctionToolsetTool, "call_func")
    schema = patch.module("pydantic_ai._function_schema").FunctionSchema
    patch.need(schema, "call", "function", "single_arg_name")
    patch.need(package.RunContext, "deps", "usage", "metadata", "run_id")
    patch.need_parameters(package.FunctionToolset.call_tool, "name", "tool_args", "ctx", "tool")
    patch.wrap(package.FunctionToolset, "call_tool", _as_call)
    log_by_type(patch, package.RunContext)
    for name, since in _STEERING.items():
        if patch.has(package.RunContext, name, since=since):
            patch.wrap(package.RunContext, name, _reported)
    patch.need(package.Agent, "name")
    patch.has(package.AgentRun, "conversation_id", since="1.90")
    patch.wrap(package.Agent, "iter", _as_step)
    # Recent versions build it once a process.
    patch.wrap(patch.module("pydantic_ai._agent_graph"), "build_agent_graph", ambient)
    if patch.is_before("1.90"):
        # Providers share a client, which reads the environment once a process.
        patch.wrap(patch.module("pydantic_ai.models"), "cached_async_http_client", ambient)
    patch.when_imported("pydantic_ai._uuid", adapt_ids, since="1.75")
    patch.when_imported("pydantic_ai._display", adapt_banner, since="2.44")


def adapt_ids(module: Any, patch: Patch) -> None:
    patch.wrap(module, "uuid7", _as_read)


def adapt_banner(module: Any, patch: Patch) -> None:
    """The banner is shown once a process, and starts the version check."""
    for name in ("banner_pending", "display_agent_banner"):
        if patch.has(module, name, since="2.44"):
            patch.wrap(module, name, ambient)


def adapt_prices(snapshots: Any, patch: Patch) -> None:
    """The table of prices is loaded once a process, and stamped with the time."""
    patch.wrap(snapshots, "_bundled_snapshot", ambient)


def _as_call(original: Any) -> Any:
    async def dispatching(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        call_func = tool.call_func
        # A toolset of the user's own may give a plain function, with no schema behind it.
        schema = getattr(call_func, "__self__", None)
        function, only = getattr(schema, "function", None), getattr(schema, "single_arg_name", None)

        # A task that runs this is named after it in the log, so the name must stay.
        async def through_door(args: Any, ctx: Any) -> Any:
            # Early releases give a tool's only argument bare, if it is a model or the like.
            named = {only: args} if only and not (isinstance(args, dict) and only in args) else args
            context = {"deps": ctx.deps, "usage": ctx.usage, "metadata": ctx.metadata}
            token = _CALLER.set(ctx.run_id if here.task else _CALLER.get())
            try:
                return await call_tool(name, function, named, lambda: call_func(args, ctx), **context)
            finally:
                _CALLER.reset(token)

        return await original(
            toolset, name, tool_args, ctx, dataclasses.replace(tool, call_func=through_door)
        )

    return dispatching


def _as_step(iterate: Any) -> Any:
    # An agent with no name takes that of the caller's variable, and knows its own methods by `self`.
    @contextlib.asynccontextmanager
    async def in_agent(self: Any, /, *args: Any, **options: Any) -> AsyncIterator[Any]:
        with contextlib.ExitStack() as step:
            if name := self.name:
                step.enter_context(in_step(name))
            async with iterate(self, *args, **options) as run:
                conversations.join(run, "conversation_id")
                if not name:
                    step.enter_context(in_step(self.name or "agent"))
                yield run

    return lambda *args, **options: (in_agent if here.task else iterate)(*args, **options)


def _as_read(uuid7: Any) -> Any:
    """Logs each id as one read, since `uuid7` keeps a counter for the whole process."""
    return lambda: read("uuid7", uuid7, made_up_uuid7)


def _reported(method: Any) -> Any:
    def steering(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if ctx.run_id == _CALLER.get():
            report_use(f"ctx.{method.__name__}")
        return method(ctx, *args, **kwargs)

    return steering
