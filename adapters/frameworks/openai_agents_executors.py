"""openai-agents' other tools that run in this process: shells, patch editors, custom tools, computers."""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from redrive.adapters.frameworks.seams import call_tool, replace
from redrive.engine.calls import current_run

_EDITS = ("create_file", "update_file", "delete_file")


def adapt(module: Any) -> None:
    for cls, field, attribute, door in [
        (module.ShellAction, "shell_tool", "executor", _shell),
        (module.LocalShellAction, "local_shell_tool", "executor", _shell),
        (module.CustomToolAction, "custom_tool", "on_invoke_tool", _custom),
        (module.ApplyPatchAction, "apply_patch_tool", "editor", _editor),
    ]:
        replace(cls, "execute", functools.partial(_with_door, field, attribute, door))
    replace(module.ComputerAction, "_execute_action_and_capture", _computer)


def _with_door(field: str, attribute: str, door: Callable[[str, Any, Any], Any], execute: Any) -> Any:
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
    async def acting(computer: Any, tool_call: Any) -> Any:
        args = tool_call.model_dump(include={"action", "actions"}, exclude_none=True)
        return await call_tool("computer", None, args, lambda: act(computer, tool_call))

    return acting
