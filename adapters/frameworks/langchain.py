"""LangChain's tools are calls, and its run ids are reads."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.frameworks import langchain_changes, langchain_tracing
from redrive.adapters.frameworks.langchain_changes import ToolChanges
from redrive.adapters.frameworks.seams import for_each_subclass, require
from redrive.adapters.frameworks.unlogged import watch
from redrive.engine.calls import Call, current_run
from redrive.engine.dispatch import in_step, marked_as, offering, tool_call
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, here

# Tools that only pass the call on to a function, which they keep in these fields.
_FUNCTIONS = {"_run": "func", "_arun": "coroutine"}
_WRAPPERS = ("langchain_core.tools.structured", "langchain_core.tools.simple")


def adapt_tools(module: Any, patch: Patch) -> None:
    """`run` and `arun` stay agent code, and with them validation, callbacks and error handlers."""
    base = module.BaseTool
    require(base, *_FUNCTIONS, "_filter_injected_args")
    config_parameter = module._get_runnable_config_param

    def adapt(cls: type) -> None:
        for name in _FUNCTIONS:
            method = inspect.getattr_static(cls, name)
            inherited = any(
                issubclass(each, base) and getattr(each, name) is method for each in cls.__mro__[1:]
            )
            if inspect.isfunction(method) and not inherited:
                setattr(cls, name, _as_call(name, method, config_parameter))

    for_each_subclass(patch, base, adapt)


def _as_call(name: str, method: Any, config_parameter: Callable[[Any], str | None]) -> Any:
    @contextlib.contextmanager
    def door(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Call | None]:
        fn = getattr(tool, _FUNCTIONS[name]) if method.__module__ in _WRAPPERS else method
        # Either way another wrapper has the call: that of `_run`, or that of an overriding method.
        if fn is None or getattr(type(tool), name) is not wrapper or not current_run():
            yield None
            return
        with acting_as(None):
            given = tool._filter_injected_args(kwargs)
            given.pop(config_parameter(method), None)
            injected = [value for key, value in kwargs.items() if key not in given and key != "config"]
        changes = ToolChanges(tool.name, injected) if here.task else None
        if mark := marked_as(fn):
            with offering(None if mark == "step" else changes):
                yield None
        elif _is_graph(fn):
            with in_step(tool.name):
                yield None
        else:
            watched = watch(tool.name, fn, given, tool if fn is method else None)
            with tool_call(tool.name, "write", lambda: _named(tool, args) | given, changes, watched) as call:
                yield call

    def plain(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(method, tool, *args, **kwargs)
        with door(tool, args, kwargs) as call:
            return call.ask(body) if call else body()

    async def coroutine(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(method, tool, *args, **kwargs)
        with door(tool, args, kwargs) as call:
            return await (call.aask(body) if call else body())

    # LangChain reads the signature and its hints to know what to pass.
    wrapper = functools.wraps(method)(plain if name == "_run" else coroutine)
    return wrapper


def _named(tool: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    """A tool that is given a bare string gets it by position."""
    if not args:
        return {}
    names = list(tool.args)
    return dict(zip(names, args, strict=False)) if len(names) >= len(args) else {"args": args}


def _is_graph(fn: Any) -> bool:
    """Whether `fn` is what `graph.as_tool()` makes, which does nothing but run that graph."""
    runnable = getattr(fn, "__self__", None)
    if getattr(fn, "__module__", None) == "langchain_core.tools.convert" and inspect.isfunction(fn):
        runnable = inspect.getclosurevars(fn).nonlocals.get("runnable")
    runnable = getattr(runnable, "bound", runnable)
    return any(cls.__module__ == "langgraph.pregel.main" for cls in type(runnable).__mro__)


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langchain_core.callbacks.manager", langchain_changes.adapt_callbacks)
    patch.when_imported("langchain_core.callbacks.usage", langchain_changes.adapt_usage)
    patch.when_imported("langchain_core.tools.base", adapt_tools)
    patch.when_imported("langchain_core.tracers.event_stream", langchain_changes.adapt_event_stream)
    patch.when_imported("langchain_core.tracers.langchain", langchain_tracing.adapt_tracer)
    patch.when_imported("langchain_core.utils.uuid", langchain_tracing.adapt_uuid7)
