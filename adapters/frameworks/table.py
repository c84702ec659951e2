"""Frameworks that have no adapter of their own: where each dispatches a tool, one row a place."""

import functools
import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import attrs

from redrive.adapters.frameworks.watched_fields import WatchedFields
from redrive.engine import memory
from redrive.engine.calls import current_run
from redrive.engine.dispatch import marked_as, tool_call
from redrive.engine.tools import with_door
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
        ),
    ],
    "llama_index.core.tools.function_tool": [
        Row(
            f"FunctionTool.{method}",
            function,
            "metadata.name",
            own=("llama_index.core.agent.",),
            context="Context",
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
        ),
    ],
}


def patch(module: Any) -> None:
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
        vars(tool)[row.function] = _as_tool(row, fn, lambda args: label, skip=0)
    else:
        # On the class, or a copy of the tool would call the original's method.
        setattr(type(tool), row.function, _as_tool(row, fn.__func__, lambda args: name(args[0]), skip=1))


def _as_tool(row: Row, fn: Any, name: Callable[[tuple[Any, ...]], str], skip: int) -> Any:
    parameters = inspect.signature(fn).parameters.values()
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][skip:]

    def is_context(value: object) -> bool:
        return any(cls.__name__ == row.context and "." in cls.__module__ for cls in type(value).__mro__)

    def around(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = dict(zip(positional, args[skip:], strict=False)) | kwargs
        if rest := args[skip + len(positional) :]:
            given["args"] = rest
        task, label = here.task, name(args)
        with acting_as(None):
            contexts = {key: value for key, value in given.items() if is_context(value)}
            given |= {key: codec.by_type(value) for key, value in contexts.items()}
            changes = _Lent(row, [*contexts.values()]) if task else None
        return tool_call(label, "write", lambda: given, changes, memory.watch(label, fn, lambda: given))

    return with_door(fn, around)


class _Lent:
    """What a body changes in the contexts that it is given."""

    def __init__(self, row: Row, contexts: list[object]) -> None:
        self._settlers = [_follow(each, row.settle) for each in contexts]
        self._fields = WatchedFields(_follow(each, path) for each in contexts for path in row.state)
        self._body_ended = False

    def collect(self) -> Any:
        self._body_ended = True
        for settle in filter(None, self._settlers):
            settle()
        return self._fields.collect() or None

    def apply(self, changes: Any) -> None:
        # A body that ran has made these changes itself, and another may have added to them since.
        if not self._body_ended:
            self._fields.apply(changes)


def _follow(value: object, path: str) -> Any:
    return functools.reduce(lambda holder, name: getattr(holder, name, None), path.split("."), value)
