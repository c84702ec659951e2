"""Makes calls of openai-agents' local tools: functions, shells, patch editors, custom tools and computers.

A tool that stands for an agent is a step, and one that stands for an MCP server is left to the MCP adapter.
"""

import copy
import functools
import inspect
import json
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from redrive.adapters.frameworks.tool_dispatch import call_tool
from redrive.engine.run.calls import current_run
from redrive.engine.tools.dispatch import in_step
from redrive.scheduler.patching.patch import DoesNotFit, Patch

# Takes a tool, what invokes it, and the user's function. Gives what is to invoke it in a run.
WrapInvoker = Callable[[Any, Any, object], Any]
# Takes a tool's name, what executes it, and the run's context. Gives what is to execute it in a run.
WrapExecutor = Callable[[str, Any, Any], Any]
_EDITS = ("create_file", "update_file", "delete_file")
# Before 0.15 a tool has no origin, and the module that made its function tells.
_MAKERS = {"agents.agent": "AGENT_AS_TOOL", "agents.mcp.util": "MCP"}
# Before 0.10.4 the handler of errors is a closure, which knows by this name what it guards.
_GUARDED = "_on_invoke_tool_impl"


def adapt(module: Any, patch: Patch) -> None:
    """Adapts function tools, inside the handler that turns an error into text, so the log has the error."""
    patch.need(module.FunctionTool, "name", "on_invoke_tool")
    origin_of = None
    if patch.has(module, "get_function_tool_origin", since="0.15"):
        origin_of = module.get_function_tool_origin
        patch.need(module.ToolOrigin, "type")
        patch.need(module.ToolOriginType, *_MAKERS.values())
    wrap = functools.partial(_as_call, origin_of)
    handlers: tuple[type, ...] = ()
    if patch.has(module, "_FailureHandlingFunctionToolInvoker", since="0.10.4"):
        handler = module._FailureHandlingFunctionToolInvoker
        patch.need(handler, "_function_tool", "_invoke_tool_impl")
        patch.wrap(handler, "__call__", functools.partial(_inside_handler, wrap))
        handlers = (handler,)
    if not patch.has(module.FunctionTool, "__wrapped__", since="0.20"):
        _need_closures(module, handlers)
    patch.add(module.FunctionTool, "__getattribute__", _wrapping_on_lookup(wrap, handlers))


def _need_closures(module: Any, handlers: tuple[type, ...]) -> None:
    def probe() -> None: ...

    handler = module.function_tool(probe, use_docstring_info=False).on_invoke_tool
    invoke = handler._invoke_tool_impl if handlers else _captured(handler, _GUARDED)
    if _captured(invoke, "the_func") is not probe:
        raise DoesNotFit("a function tool does not hold its function")


def _inside_handler(wrap: WrapInvoker, call: Any) -> Any:
    async def dispatching(handler: Any, ctx: Any, input: str) -> Any:
        tool, invoke = handler._function_tool, handler._invoke_tool_impl
        if tool and current_run():
            function = getattr(tool, "__wrapped__", None) or _captured(invoke, "the_func")
            handler = copy.copy(handler)
            handler._invoke_tool_impl = wrap(tool, invoke, function)
        return await call(handler, ctx, input)

    return dispatching


def _wrapping_on_lookup(wrap: WrapInvoker, handlers: tuple[type, ...]) -> Any:
    """Wraps `on_invoke_tool` as the framework looks it up, for tools with no such handler.

    Every way to dispatch a tool looks it up. The user's code sees the tool as it made it.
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
            return _recaptured(value, _GUARDED, wrap(tool, invoke, _captured(invoke, "the_func")))
        wrapped = wrap(tool, value, value)
        return value if wrapped is value else lent.setdefault((id(tool), id(value)), wrapped)

    return __getattribute__


def _as_call(origin_of: Any, tool: Any, invoke: Any, function: object) -> Any:
    if origin_of:
        origin = getattr(origin_of(tool), "type", None)
        kind = origin and origin.name
    else:
        made = function or invoke
        kind = _MAKERS.get(getattr(getattr(made, "func", made), "__module__", ""))
    if kind == "MCP":
        # The MCP adapter logs the session's `call_tool`.
        return invoke

    @functools.wraps(invoke)
    async def invoking(ctx: Any, text: str) -> Any:
        if kind == "AGENT_AS_TOOL":
            with in_step(tool.name):
                return await invoke(ctx, text)
        body = functools.partial(invoke, ctx, text)
        # A user who invokes a tool directly may have no context to give.
        context = {"context": ctx.context, "usage": ctx.usage} if ctx else {}
        return await call_tool(tool.name, function, _arguments(text), body, **context)

    return invoking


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


def adapt_executors(actions: Any, steps: Any, patch: Patch) -> None:
    """Adapts the other local tools. `actions` has what executes each kind, and `steps` its request."""
    tools = patch.module("agents.tool")

    def adapt_kind(action: Any, call: Any, field: str, tool: Any, attribute: str, wrap: WrapExecutor) -> None:
        patch.need(call, field)
        patch.need(tool, "name", attribute)
        patch.need_parameters(action.execute, "call", "context_wrapper")
        patch.wrap(action, "execute", functools.partial(_with_executor, field, attribute, wrap))

    adapt_kind(actions.ShellAction, steps.ToolRunShellCall, "shell_tool", tools.ShellTool, "executor", _shell)
    local = actions.LocalShellAction, steps.ToolRunLocalShellCall
    adapt_kind(*local, "local_shell_tool", tools.LocalShellTool, "executor", _shell)
    patches = actions.ApplyPatchAction, steps.ToolRunApplyPatchCall
    adapt_kind(*patches, "apply_patch_tool", tools.ApplyPatchTool, "editor", _editor)
    if patch.has(tools, "CustomTool", since="0.14"):
        custom = actions.CustomToolAction, steps.ToolRunCustom
        adapt_kind(*custom, "custom_tool", tools.CustomTool, "on_invoke_tool", _custom)
    patch.need(tools.ShellCommandRequest, "data")
    patch.need(tools.LocalShellCommandRequest, "data")
    patch.need(tools.ShellCallData, "action")
    patch.need(patch.module("agents.editor").ApplyPatchEditor, *_EDITS)
    acts = (
        ["_get_screenshot_sync", "_get_screenshot_async"]
        if patch.is_before("0.8")
        else ["_execute_action_and_capture"]
    )
    for name in acts:
        patch.need_parameters(patch.get(actions.ComputerAction, name), "computer", "tool_call")
        patch.wrap(actions.ComputerAction, name, _computer)


def _with_executor(field: str, attribute: str, wrap: WrapExecutor, execute: Any) -> Any:
    """Wraps only the executor, so that approvals, hooks and tracing stay agent code."""

    async def executing(*, call: Any, context_wrapper: Any, **options: Any) -> Any:
        if current_run() and (own := getattr(getattr(call, field), attribute)) is not None:
            call, tool = copy.copy(call), copy.copy(getattr(call, field))
            setattr(tool, attribute, wrap(tool.name, own, context_wrapper))
            setattr(call, field, tool)
        return await execute(call=call, context_wrapper=context_wrapper, **options)

    return executing


async def _call(name: str, function: Any, ctx: Any, args: dict[str, Any], *given: Any) -> Any:
    async def body() -> Any:
        result = function(*given)
        return await result if inspect.isawaitable(result) else result

    return await call_tool(name, function, args, body, context=ctx.context, usage=ctx.usage)


def _shell(name: str, executor: Any, ctx: Any) -> Any:
    return lambda request: _call(name, executor, ctx, {"action": request.data.action}, request)


def _custom(name: str, function: Any, ctx: Any) -> Any:
    return lambda tool_context, text: _call(name, function, ctx, {"input": text}, tool_context, text)


def _editor(name: str, editor: Any, ctx: Any) -> Any:
    def edit(method: str, operation: Any) -> Any:
        args = {key: getattr(operation, key, None) for key in ("type", "path", "diff", "move_to")}
        return _call(name, getattr(editor, method), ctx, args, operation)

    return types.SimpleNamespace(**{method: functools.partial(edit, method) for method in _EDITS})


def _computer(act: Any) -> Any:
    async def acting(computer: Any, tool_call: Any, *rest: Any, **options: Any) -> Any:
        args = tool_call.model_dump(include={"action", "actions"}, exclude_none=True)
        return await call_tool("computer", None, args, lambda: act(computer, tool_call, *rest, **options))

    return acting
