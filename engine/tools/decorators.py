"""The decorators. Outside a run they change nothing."""

import contextlib
import functools
import hashlib
import inspect
import uuid
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, overload

from redrive.engine.run import tracebacks
from redrive.engine.run.calls import BODY, Call, Effect, begin, current_run
from redrive.engine.tools import mutations
from redrive.engine.tools.dispatch import in_step, tool_call
from redrive.engine.tools.generators import AsyncRelay, relay
from redrive.engine.values.object_state import MARK
from redrive.scheduler.runtimes.loop import current_loop
from redrive.scheduler.task import acting_as, here
from redrive.store import codec

# MERGED: A function's arguments as the log keeps them: by name, in the signature's order, with defaults.


class Parameters:
    def __init__(self, fn: Any) -> None:
        try:
            self._signature = inspect.signature(fn)
        except ValueError:
            self._signature = inspect.Signature()
        each = self._signature.parameters.values()
        self._defaults = {one.name: one.default for one in each}
        self._required = {one.name for one in each if one.default is one.empty}
        self._is_simple = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in each)
        self._owner = next((name for name in list(self._defaults)[:1] if name in ("self", "cls")), None)

    def given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._defaults, args), **kwargs)  # noqa: B905

    def logged(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = self.given(args, kwargs)
        named = self._defaults | given
        fits = len(given) == len(args) + len(kwargs) and len(named) == len(self._defaults)
        # `bind` takes as long as the rest of a call, so it is kept for what needs it.
        if not (self._is_simple and fits and given.keys() >= self._required):
            try:
                bound = self._signature.bind(*args, **kwargs)
            except TypeError:
                # The body will say what is wrong, or is wrapped in something that supplies the rest.
                return {"args": args, "kwargs": kwargs}
            bound.apply_defaults()
            named = dict(bound.arguments)
        # The body may change its own object, and on replay it does not run.
        if self._owner:
            named[self._owner] = codec.as_owner(named[self._owner])
        return named


F = TypeVar("F", bound=Callable[..., Any])
# Gives the call to make, if any, and lasts for as long as the function runs.
Around = Callable[[tuple[Any, ...], dict[str, Any]], contextlib.AbstractContextManager[Call | None]]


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
    return _wrap(fn, effect, lambda inner: _as_call(inner, "tool", name, effect, None))


def tool_for_runs(fn: Any, is_wanted: Callable[[], bool]) -> Any:
    """A tool in some runs, and the plain function in the others."""

    def make_around(inner: Any) -> Around:
        as_tool = _as_call(inner, "tool", None, "write", None)
        return lambda args, kwargs: as_tool(args, kwargs) if is_wanted() else contextlib.nullcontext()

    return _wrap(fn, "write", make_around)


def model(name: str, /) -> Callable[[F], F]:
    """Like `tool`, for a model that is not reached over HTTP. `name` is its snapshot."""
    if not isinstance(name, str):
        raise TypeError('redrive.model needs the name of the model, as in @redrive.model("local-7b")')
    return lambda fn: _wrap(fn, "read", lambda inner: _as_call(inner, "model", None, "read", {"model": name}))


@overload
def step(fn: F, /, *, name: str | None = ...) -> F: ...
@overload
def step(*, name: str | None = ...) -> Callable[[F], F]: ...
def step(fn: Any = None, /, *, name: str | None = None) -> Any:
    """Names a stretch of agent code, such as a sub-agent. A replay runs it again."""
    if fn is None:
        return functools.partial(step, name=name)
    return _wrap(fn, "step", lambda inner: lambda args, kwargs: in_step(name or _name(inner)))


def tag(key: str, value: object) -> None:
    """Tags the current run, from the agent or from a tool."""
    if run := current_run():
        task = here.task or run.scheduler.main.task
        with acting_as(None):
            run.mark(task, "tag", tags={run.secrets.scrub_text(str(key)): run.secrets.scrub_text(str(value))})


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


def with_door(fn: Any, around: Around) -> Any:
    """`fn`, of whatever kind, as a tool whose call an adapter describes."""
    return _wrap(fn, "write", lambda inner: around)


def _name(fn: object) -> str:
    return _name(fn.func) if isinstance(fn, functools.partial) else getattr(fn, "__name__", type(fn).__name__)


def _as_call(fn: Any, type: str, name: str | None, effect: Effect, details: Any) -> Around:
    label, parameters = name or _name(fn), Parameters(fn)
    watcher = mutations.Watcher(label, fn)

    def as_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        watch = watcher.watch(parameters.given(args, kwargs)) if here.task else None
        return tool_call(label, effect, lambda: parameters.logged(args, kwargs), None, watch)

    if type == "tool":
        return as_tool
    return lambda args, kwargs: contextlib.nullcontext(
        begin(type, label, effect, lambda: parameters.logged(args, kwargs), details)
    )


def _wrap(fn: Any, mark: str, make_around: Callable[[Any], Around]) -> Any:
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(_wrap(fn.__func__, mark, make_around))
    if not callable(fn):
        raise TypeError(f"expected a function to decorate, not {fn!r}; give options by keyword")
    around = make_around(fn)

    is_async_inside = inspect.iscoroutinefunction(inspect.unwrap(fn))

    # Each drops redrive's frames from an error, or an agent that shows its model a traceback would send
    # another prompt when it is recorded. A bare `raise` adds none.

    def plain(*args: Any, **kwargs: Any) -> Any:
        # Within a loop, a plain decorator can only hand the coroutine on. Elsewhere it may run it.
        if is_async_inside and current_loop():
            return coroutine(*args, **kwargs)
        try:
            with around(args, kwargs) as call:
                return call.ask(lambda: fn(*args, **kwargs)) if call else fn(*args, **kwargs)
        except BaseException as error:
            tracebacks.trim(error)
            raise

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        try:
            with around(args, kwargs) as call:
                return await (call.aask(lambda: fn(*args, **kwargs)) if call else fn(*args, **kwargs))
        except BaseException as error:
            tracebacks.trim(error)
            raise

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        try:
            with around(args, kwargs) as call:
                return (yield from relay(call, lambda: fn(*args, **kwargs)))
        except BaseException as error:
            tracebacks.trim(error)
            raise

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        try:
            with around(args, kwargs) as call:
                items, sent, thrown = AsyncRelay(call, lambda: fn(*args, **kwargs)), None, None
                while chunk := await items.next(sent, thrown):
                    try:
                        sent, thrown = (yield chunk.value), None
                    except GeneratorExit:
                        await items.close()
                        raise
                    except BaseException as error:
                        thrown = error
        except BaseException as error:
            tracebacks.trim(error)
            raise

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.isasyncgenfunction, async_generator),
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isgeneratorfunction, generator),
    ]
    wrapper = next((each for is_kind, each in kinds if is_kind(fn) or is_kind(type(fn).__call__)), plain)
    setattr(functools.wraps(fn)(wrapper), MARK, mark)
    return wrapper
