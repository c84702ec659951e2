"""openai-agents' other tools that run in this process: shells, patch editors, custom tools, computers."""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from redrive.adapters.frameworks.seams import call_tool
from redrive.engine.calls import current_run
from redrive.scheduler.patching import Patch

# Takes a tool's name, what executes it, and the run's context. Gives what is to execute it in a run.
Door = Callable[[str, Any, Any], Any]
_EDITS = ("create_file", "update_file", "delete_file")


def adapt(actions: Any, steps: Any, patch: Patch) -> None:
    """One module has what executes each kind of tool, and the other what it is asked with."""
    tools = patch.module("agents.tool")

    def give_door(action: Any, call: Any, field: str, tool: Any, attribute: str, door: Door) -> None:
        patch.need(call, field)
        patch.need(tool, "name", attribute)
        patch.need_parameters(action.execute, "call", "context_wrapper")
        patch.wrap(action, "execute", functools.partial(_with_door, field, attribute, door))

    give_door(actions.ShellAction, steps.ToolRunShellCall, "shell_tool", tools.ShellTool, "executor", _shell)
    local = actions.LocalShellAction, steps.ToolRunLocalShellCall
    give_door(*local, "local_shell_tool", tools.LocalShellTool, "executor", _shell)
    patches = actions.ApplyPatchAction, steps.ToolRunApplyPatchCall
    give_door(*patches, "apply_patch_tool", tools.ApplyPatchTool, "editor", _editor)
    if patch.has(tools, "CustomTool", since="0.14"):
        custom = actions.CustomToolAction, steps.ToolRunCustom
        give_door(*custom, "custom_tool", tools.CustomTool, "on_invoke_tool", _custom)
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


def _with_door(field: str, attribute: str, door: Door, execute: Any) -> Any:
    """Approvals, hooks and tracing stay agent code."""

    async def executing(*, call: Any, context_wrapper: Any, **options: Any) -> Any:
        if current_run() and (own := getattr(getattr(call, field), attribute)) is not None:
            call, tool = copy.copy(call), copy.copy(getattr(call, field))
            setattr(tool, attribute, door(tool.name, own, context_wrapper))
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
