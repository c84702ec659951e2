"""The public decorators `tool`, `model` and `step`, with `tag` and `idempotency_key`.

Outside a run they change nothing.
"""

import functools
import hashlib
import uuid
from collections.abc import Callable
from typing import Any, TypeVar, overload

from redrive.engine.run.calls import BODY, Effect, current_run
from redrive.engine.tools.dispatch import as_call, function_name, in_step, wrap
from redrive.scheduler.task import acting_as, here
from redrive.store.events import MarkType

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(fn: F, /, *, effect: Effect = ..., name: str | None = ...) -> F: ...
@overload
def tool(*, effect: Effect = ..., name: str | None = ...) -> Callable[[F], F]: ...
def tool(fn: Any = None, /, *, effect: Effect = "write", name: str | None = None) -> Any:
    """Makes a function opaque: it runs once, and a replay serves its result and what it printed.

    A `"write"` is on disk before it starts and is never repeated. Say `"read"` if it changes nothing.
    """
    if effect not in ("read", "write"):
        raise ValueError(f"effect must be 'read' or 'write', not {effect!r}")
    if fn is None:
        return functools.partial(tool, effect=effect, name=name)
    return wrap(fn, effect, lambda inner: as_call(inner, "tool", name, effect))


def model(name: str, /) -> Callable[[F], F]:
    """Like `tool`, for a model that is not reached over HTTP. `name` is its snapshot."""
    if not isinstance(name, str):
        raise TypeError('redrive.model needs the name of the model, as in @redrive.model("local-7b")')
    return lambda fn: wrap(fn, "read", lambda inner: as_call(inner, "model", None, "read", {"model": name}))


@overload
def step(fn: F, /, *, name: str | None = ...) -> F: ...
@overload
def step(*, name: str | None = ...) -> Callable[[F], F]: ...
def step(fn: Any = None, /, *, name: str | None = None) -> Any:
    """Names a stretch of agent code, such as a sub-agent. A replay runs it again."""
    if fn is None:
        return functools.partial(step, name=name)
    return wrap(fn, "step", lambda inner: lambda args, kwargs: in_step(name or function_name(inner)))


def tag(key: str, value: object) -> None:
    """Tags the current run, from the agent or from a tool."""
    if run := current_run():
        task = here.task or run.scheduler.main.task
        with acting_as(None):
            run.mark(task, MarkType.TAG, tags=run.add_tags({key: value}))


def idempotency_key() -> str:
    """In a tool's body: a key for this one call, the same when `resume` tries the call again."""
    run, place = current_run(), list[object]()
    if task := here.task:
        place = [task.path, task.ordinal("key", "")]
    elif body := BODY.get():
        # Calls inside a body are numbered by task, and a resumed run has not made the earlier ones.
        call = body.outermost
        place = [call.task.path, call.name, call.ordinal, call.args.hex()]
    if not (run and run.seed):
        return str(uuid.uuid4())
    return str(uuid.UUID(bytes=hashlib.sha256(repr([run.seed, *place]).encode()).digest()[:16], version=4))
