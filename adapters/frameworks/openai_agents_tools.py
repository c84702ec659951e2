"""The function tools of openai-agents: each is a call, unless it stands for an agent or an MCP server."""

import copy
import functools
import inspect
import json
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.frameworks.seams import call_tool
from redrive.engine.calls import current_run
from redrive.engine.dispatch import in_step
from redrive.scheduler.patching import DoesNotFit, Patch

# Takes a tool, what invokes it, and the user's function. Gives what is to invoke it in a run.
Door = Callable[[Any, Any, object], Any]
# Before 0.15 a tool has no origin, and the module that made its function tells.
_MAKERS = {"agents.agent": "AGENT_AS_TOOL", "agents.mcp.util": "MCP"}
# Before 0.10.4 the handler of errors is a closure, which knows by this name what it guards.
_GUARDED = "_on_invoke_tool_impl"


def adapt(module: Any, patch: Patch) -> None:
    """The door goes inside the handler that turns an error into text, so that the log has the error."""
    patch.need(module.FunctionTool, "name", "on_invoke_tool")
    origin_of = None
    if patch.has(module, "get_function_tool_origin", since="0.15"):
        origin_of = module.get_function_tool_origin
        patch.need(module.ToolOrigin, "type")
        patch.need(module.ToolOriginType, *_MAKERS.values())
    door = functools.partial(_through_door, origin_of)
    handlers: tuple[type, ...] = ()
    if patch.has(module, "_FailureHandlingFunctionToolInvoker", since="0.10.4"):
        handler = module._FailureHandlingFunctionToolInvoker
        patch.need(handler, "_function_tool", "_invoke_tool_impl")
        patch.wrap(handler, "__call__", functools.partial(_inside_handler, door))
        handlers = (handler,)
    if not patch.has(module.FunctionTool, "__wrapped__", since="0.20"):
        _need_closures(module, handlers)
    patch.add(module.FunctionTool, "__getattribute__", _lending_doors(door, handlers))


def _need_closures(module: Any, handlers: tuple[type, ...]) -> None:
    def probe() -> None: ...

    handler = module.function_tool(probe, use_docstring_info=False).on_invoke_tool
    invoke = handler._invoke_tool_impl if handlers else _captured(handler, _GUARDED)
    if _captured(invoke, "the_func") is not probe:
        raise DoesNotFit("a function tool does not hold its function")


def _inside_handler(door: Door, call: Any) -> Any:
    async def dispatching(handler: Any, ctx: Any, input: str) -> Any:
        tool, invoke = handler._function_tool, handler._invoke_tool_impl
        if tool and current_run():
            function = getattr(tool, "__wrapped__", None) or _captured(invoke, "the_func")
            handler = copy.copy(handler)
            handler._invoke_tool_impl = door(tool, invoke, function)
        return await call(handler, ctx, input)

    return dispatching


def _lending_doors(door: Door, handlers: tuple[type, ...]) -> Any:
    """For tools with no such handler. However the framework dispatches one, it asks for `on_invoke_tool`.

    The user's code sees the tool as it made it.
    """
    # The framework checks that it invokes the very object that was approved.
    lent: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()

    def __getattribute__(tool: Any, name: str) -> Any:
        value = object.__getattribute__(tool, name)
        if name != "on_invoke_tool" or isinstance(value, handlers) or not current_run():
            return value
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("agents."):
            return value
        if invoke := _captured(value, _GUARDED):
            return _recaptured(value, _GUARDED, door(tool, invoke, _captured(invoke, "the_func")))
        doored = door(tool, value, value)
        return value if doored is value else lent.setdefault((id(tool), id(value)), doored)

    return __getattribute__


def _through_door(origin_of: Any, tool: Any, invoke: Any, function: object) -> Any:
    if origin_of:
        origin = getattr(origin_of(tool), "type", None)
        kind = origin and origin.name
    else:
        made = function or invoke
        kind = _MAKERS.get(getattr(getattr(made, "func", made), "__module__", ""))
    if kind == "MCP":
        # The session's `call_tool` is its door.
        return invoke

    @functools.wraps(invoke)
    async def through_door(ctx: Any, text: str) -> Any:
        if kind == "AGENT_AS_TOOL":
            with in_step(tool.name):
                return await invoke(ctx, text)
        body = functools.partial(invoke, ctx, text)
        # A user who invokes a tool directly may have no context to give.
        context = {"context": ctx.context, "usage": ctx.usage} if ctx else {}
        return await call_tool(tool.name, function, _arguments(text), body, **context)

    return through_door


def _arguments(text: str) -> Any:
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"input": text}


def _cells(fn: Any) -> dict[str, Any]:
    if not inspect.isfunction(fn) or fn.__globals__.get("__name__") != "agents.tool":
        return {}
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))


def _captured(fn: Any, name: str) -> Any:
    """A variable of one of the closures that `function_tool` makes, or None."""
    cell = _cells(fn).get(name)
    return cell and cell.cell_contents


def _recaptured(fn: Any, name: str, value: object) -> Any:
    """A copy of the closure in which that variable has another value."""
    cells = _cells(fn) | {name: types.CellType(value)}
    return functools.wraps(fn)(types.FunctionType(fn.__code__, fn.__globals__, closure=(*cells.values(),)))
