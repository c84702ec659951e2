"""What the framework adapters share: running a framework's tool as a call, and small patching helpers."""

from collections.abc import Callable
from typing import Any

from redrive.engine.run.calls import AsyncBody, current_body
from redrive.engine.tools.dispatch import marked_as, offering, tool_call
from redrive.engine.tools.mutations import ContextChanges, watch_callable
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here
from redrive.store import codec
from redrive.store.events import MarkType


async def call_tool(
    name: str, function: object, args: dict[str, Any], body: AsyncBody, **context: object
) -> Any:
    """Runs `body` as a tool's call. It runs the user's `function`, which may change objects in `context`."""
    mark = marked_as(function)
    if mark == "step":
        return await body()
    changes = ContextChanges(name, **context)
    if mark:
        with offering(changes):
            return await body()
    with tool_call(name, "write", lambda: args, changes, watch_callable(name, function, args)) as call:
        return await (call.aask(body) if call else body())


def report_use(what: str) -> None:
    """Warns that the running tool has steered the framework in a way that no result brings back."""
    body = current_body()
    if body and not body.run.scheduler.over:
        call = body.outermost
        text = f"the tool {call.name} used {what}, which a replay will not do again"
        call.run.warn_of(call.task, MarkType.MEMORY, f"{text}; use --open {call.name}")


def after_init(patch: Patch, cls: type, then: Callable[[Any], None]) -> None:
    """Calls `then` with each instance of `cls` that the agent makes."""

    def followed(init: Any) -> Any:
        def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
            init(self, *args, **kwargs)
            if here.task:
                then(self)

        return __init__

    patch.wrap(cls, "__init__", followed)


def log_by_type(patch: Patch, cls: type) -> None:
    """Logs a context by its type: it reaches all of the framework, and is no part of a tool's request."""
    patch.then(codec.register, cls, codec.by_type, lambda stand_in: stand_in)
