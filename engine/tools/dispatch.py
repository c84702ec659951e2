"""Turns each use of a function into a tool's call or a step, for the decorators and the framework adapters.

An adapter that finds a tool being dispatched uses `tool_call`. One that replaces the function uses `wrap`.
"""

import contextlib
import contextvars
import fnmatch
import functools
import inspect
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from typing import Any

from redrive.engine.run import tracebacks
from redrive.engine.run.active_run import run_of
from redrive.engine.run.calls import Call, Changes, Effect, begin
from redrive.engine.tools.generators import AsyncRelay, relay
from redrive.engine.tools.mutations import MutationWatch, MutationWatcher
from redrive.engine.values.object_state import MARK
from redrive.scheduler.runtimes.loop import current_loop
from redrive.scheduler.task import acting_as, here
from redrive.store import codec
from redrive.store.events import MarkType

# Takes a function's arguments. Gives a context manager that lasts while it runs, and has its call, if any.
Around = Callable[[tuple[Any, ...], dict[str, Any]], contextlib.AbstractContextManager[Call | None]]

_PLAIN = ("str", "bytes", "int", "float", "bool", "Decimal", "UUID", "NoneType")
_used_globs: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()
_offered: contextvars.ContextVar[Changes | None] = contextvars.ContextVar("redrive.changes", default=None)


def tool_call(
    name: str,
    effect: Effect,
    args: Callable[[], Any],
    changes: Changes | None = None,
    watch: MutationWatch | None = None,
    *,
    is_declared: bool = False,
) -> contextlib.AbstractContextManager[Call | None]:
    """Begins a tool's call. Enter it at once: it gives the call, or None if the caller is to run the tool."""
    if _is_open(name):
        return _opened(name, args if is_declared and effect == "write" else None)
    if call := begin("tool", name, effect, args):
        call.changes = changes or (None if call.inner else _offered.get())
        call.after_body = functools.partial(watch.report, call.changes) if watch else None
    return contextlib.nullcontext(call)


@contextlib.contextmanager
def _opened(name: str, args: Callable[[], Any] | None) -> Iterator[None]:
    task = here.task
    run = task and run_of(task)
    assert task and run
    with in_step(name, args), offering(None):
        run.open_tools[step := task.step] = name
        try:
            yield
        finally:
            run.open_tools.pop(step, None)


@contextlib.contextmanager
def in_step(name: str, args: Callable[[], Any] | None = None) -> Iterator[None]:
    """Logs the block as a step: a named stretch of agent code, which a replay runs again.

    Of `args` only numbers and texts are logged. The state of an object follows the order of its users.
    """
    task = here.task
    run = task and run_of(task)
    if not (task and run):
        yield
        return
    with acting_as(None):
        name = run.secrets.scrub_text(name)
        plain = args and {key: each for key, each in args().items() if type(each).__name__ in _PLAIN}
        fields = {} if plain is None else {"args": run.encoder.to_show(plain)}
        outer, entered = task.step, run.mark(task, MarkType.ENTER, name=name, **fields)
    task.step = entered
    try:
        yield
    finally:
        task.step = outer
        with acting_as(None):
            run.mark(task, MarkType.LEAVE, name=name, step=entered)


def marked_as(fn: object) -> str | None:
    """The effect that the user gave `fn` with a decorator, or "step". Such a function logs itself."""
    mark = getattr(fn, MARK, None)
    return mark if isinstance(mark, str) else None


@contextlib.contextmanager
def offering(changes: Changes | None) -> Iterator[None]:
    """Hands `changes` to the call that a decorated function is about to make."""
    token = _offered.set(changes)
    try:
        yield
    finally:
        _offered.reset(token)


def _is_open(name: str) -> bool:
    """Whether `--open` names this tool, which makes it a step."""
    run = run_of(here.task) if here.task else None
    if not (run and run.capture.open):
        return False
    globs = [glob for glob in run.capture.open if fnmatch.fnmatchcase(name, glob)]
    _used_globs.setdefault(run, set()).update(globs)
    return bool(globs)


def never_opened(run: object, globs: Iterable[str]) -> list[str]:
    """Those of the globs that matched no tool which the run's agent called."""
    return [glob for glob in globs if glob not in _used_globs.get(run, ()) and glob != "*"]


class Parameters:
    """Names a function's arguments as the log keeps them: in the signature's order, with defaults."""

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


def function_name(fn: object) -> str:
    return (
        function_name(fn.func)
        if isinstance(fn, functools.partial)
        else getattr(fn, "__name__", type(fn).__name__)
    )


def as_call(fn: Any, type: str, name: str | None, effect: Effect, details: Any = None) -> Around:
    """The `Around` that makes each use of `fn` a call of this `type`: "tool" or "model"."""
    label, parameters = name or function_name(fn), Parameters(fn)
    watcher = MutationWatcher(label, fn)

    def as_tool(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        watch = watcher.watch(parameters.given(args, kwargs)) if here.task else None
        return tool_call(
            label, effect, lambda: parameters.logged(args, kwargs), None, watch, is_declared=True
        )

    if type == "tool":
        return as_tool
    return lambda args, kwargs: contextlib.nullcontext(
        begin(type, label, effect, lambda: parameters.logged(args, kwargs), details)
    )


def wrap(fn: Any, mark: str, make_around: Callable[[Any], Around]) -> Any:
    """A function of the same kind as `fn`, which runs it inside `make_around(fn)`. It carries `mark`."""
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(wrap(fn.__func__, mark, make_around))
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
