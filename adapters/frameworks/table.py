"""Frameworks that have no adapter of their own: where each dispatches a tool, one row a place."""

import functools
import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import attrs

from redrive.adapters.frameworks import conversations, table_crewai, table_dspy
from redrive.adapters.frameworks.table_contexts import Lent
from redrive.adapters.frameworks.unlogged import watch
from redrive.engine.calls import current_run
from redrive.engine.dispatch import marked_as, tool_call
from redrive.engine.tools import with_door
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, here
from redrive.store import codec


@attrs.frozen
class Row:
    # The method that dispatches. It stays agent code, and with it validation, limits and tracing.
    method: str
    # The tool's attribute that the method calls: the user's function, which becomes the call.
    function: str
    name: str = "name"
    # Prefixes of the framework's own tools, such as agents, which are re-driven.
    own: tuple[str, ...] = ()
    # The class of the context that a tool may ask for, and the paths to the state in that.
    context: str = ""
    state: tuple[str, ...] = ()
    # A method of the context that brings that state up to date.
    settle: str = ""
    # Methods of the context whose effects no result brings back.
    steering: tuple[str, ...] = ()


_AUTOGEN = ("autogen_core.tools._function_tool", "autogen_agentchat.")
_CREWAI = ("crewai.tools.base_tool", "crewai.tools.agent_tools")

TABLE = {
    "agent_framework._tools": [
        Row(
            "FunctionTool.__call__",
            "func",
            own=("agent_framework._agents",),
            context="FunctionInvocationContext",
            state=("session.state",),
        ),
    ],
    "autogen_core.tools._base": [Row("BaseTool.run_json", "run", own=_AUTOGEN)],
    "autogen_core.tools._function_tool": [Row("FunctionTool.run", "_func", own=_AUTOGEN)],
    "crewai.tools.base_tool": [
        Row("BaseTool.run", "_run", own=_CREWAI),
        Row("BaseTool.arun", "_arun", own=_CREWAI),
        *(Row(f"Tool.{method}", "func") for method in ("run", "_run", "_arun")),
    ],
    "crewai.tools.structured_tool": [
        Row(f"CrewStructuredTool.{method}", "func", own=_CREWAI) for method in ("invoke", "ainvoke")
    ],
    "dspy.adapters.types.tool": [
        Row(f"Tool.{method}", "func", own=("dspy.",)) for method in ("__call__", "acall")
    ],
    "google.adk.tools.function_tool": [
        Row(
            "FunctionTool.run_async",
            "func",
            context="Context",
            state=("actions", "state._value"),
            settle="state.has_delta",
            steering=("save_artifact",),
        ),
    ],
    "llama_index.core.tools.function_tool": [
        Row(
            f"FunctionTool.{method}",
            function,
            "metadata.name",
            own=("llama_index.core.agent.",),
            context="Context",
            steering=("store._write_state", "send_event", "wait_for_event", "write_event_to_stream"),
        )
        for method, function in [("call", "_fn"), ("acall", "_async_fn")]
    ],
    "smolagents.tools": [Row("Tool.__call__", "forward", own=("smolagents.default_tools.FinalAnswerTool",))],
    "strands.tools.decorator": [
        Row(
            "DecoratedFunctionTool.stream",
            "_tool_func",
            "tool_name",
            context="ToolContext",
            state=("agent.state._data",),
            steering=("interrupt",),
        ),
    ],
}


def _adapt_rows(module: Any) -> None:
    for row in TABLE[module.__name__]:
        cls, method = row.method.split(".")
        setattr(getattr(module, cls), method, _prepared(row, attrgetter(row.method)(module)))


def _prepared(row: Row, method: Any) -> Any:
    def prepare(tool: Any) -> None:
        if run := current_run():
            try:
                with acting_as(None):
                    _give_door(row, tool)
            except AttributeError as error:
                run.leak(
                    f"a tool that this version of {row.method} dispatches ({error})", "mark it @redrive.tool"
                )

    def plain(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        prepare(tool)
        return method(tool, *args, **kwargs)

    async def coroutine(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        prepare(tool)
        return await method(tool, *args, **kwargs)

    return functools.wraps(method)(coroutine if inspect.iscoroutinefunction(method) else plain)


def _give_door(row: Row, tool: Any) -> None:
    """For good, since outside a run the door does nothing."""
    fn = getattr(tool, row.function)
    # llama-index hides the user's function inside one that moves it to a thread.
    real = getattr(tool, "real_fn", fn)
    origin = f"{getattr(real, '__module__', '')}.{getattr(real, '__qualname__', '')}"
    if fn is None or marked_as(fn) or marked_as(real) or origin.startswith(row.own):
        return
    name = attrgetter(row.name)
    label = name(tool)
    if row.function in vars(tool) or not inspect.ismethod(fn):
        vars(tool)[row.function] = _as_tool(row, fn, real, lambda args: label, skip=0)
    else:
        # On the class, or a copy of the tool would call the original's method.
        setattr(
            type(tool), row.function, _as_tool(row, fn.__func__, None, lambda args: name(args[0]), skip=1)
        )


def _as_tool(row: Row, fn: Any, real: Any, name: Callable[[tuple[Any, ...]], str], skip: int) -> Any:
    parameters = inspect.signature(fn).parameters.values()
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][skip:]

    def is_context(value: object) -> bool:
        return any(cls.__name__ == row.context and "." in cls.__module__ for cls in type(value).__mro__)

    def around(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = dict(zip(positional, args[skip:], strict=False)) | kwargs
        if rest := args[skip + len(positional) :]:
            given["args"] = rest
        label, changes = name(args), None
        with acting_as(None):
            contexts = {key: value for key, value in given.items() if is_context(value)}
            given |= {key: codec.by_type(value) for key, value in contexts.items()}
        if here.task and contexts:
            changes = Lent(label, next(iter(contexts.values())), row.state, row.settle, row.steering)
        watched = watch(label, fn, given, args[0]) if skip else watch(label, real, given)
        return tool_call(label, "write", lambda: given, changes, watched)

    return with_door(fn, around)


_OTHERS: dict[str, Any] = {
    "agent_framework._agents": conversations.adapt_agent_framework,
    "crewai.events.event_bus": table_crewai.adapt_event_bus,
    "dspy._vendor.lm15.transports": table_dspy.adapt_transports,
    "dspy.clients.cache": table_dspy.adapt_cache,
    "google.adk.runners": conversations.adapt_adk,
    "strands.agent.agent": conversations.adapt_strands,
}


def adapt(package: Any, patch: Patch) -> None:
    for name, adapter in (dict.fromkeys(TABLE, _adapt_rows) | _OTHERS).items():
        if name.startswith(f"{package.__name__}."):
            patch.when_imported(name, adapter)
