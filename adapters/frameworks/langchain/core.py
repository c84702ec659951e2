"""The adapter for langchain-core: its tools are calls, and its run ids are reads."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from redrive.adapters.frameworks.langchain import langsmith, tool_changes
from redrive.adapters.frameworks.langchain.tool_changes import ToolChanges
from redrive.engine.run.calls import Call, current_run
from redrive.engine.tools.dispatch import in_step, marked_as, offering, tool_call
from redrive.engine.tools.mutations import watch_callable
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here

# The wrapper classes only pass the call on to a function, which they keep in these fields.
_FUNCTIONS = {"_run": "func", "_arun": "coroutine"}
_wrapper_classes: set[type] = set()
# The module whose closures make a tool of a runnable.
_CONVERT = "langchain_core.tools.convert"
# LangGraph's adapter adds its class.
graph_classes: list[type] = []

# Gives those of a method's keyword arguments that came from the model, not from the framework.
Given = Callable[[Any, Any, dict[str, Any]], dict[str, Any]]


def adapt_tools(module: Any, patch: Patch) -> None:
    """Makes `_run` and `_arun` calls. Validation, callbacks and error handlers stay agent code."""
    base = patch.get(module, "BaseTool")
    patch.need(base, *_FUNCTIONS, "name", "args")
    tool_changes.need_config(patch)
    given_by_model = _argument_filter(module, base, patch)

    def adapt(cls: type) -> None:
        for name in _FUNCTIONS:
            method = inspect.getattr_static(cls, name)
            inherited = any(
                issubclass(each, base) and getattr(each, name) is method for each in cls.__mro__[1:]
            )
            if inspect.isfunction(method) and not inherited:
                setattr(cls, name, _as_call(cls, name, method, given_by_model))

    patch.for_each_subclass(base, adapt)


def _argument_filter(module: Any, base: type, patch: Patch) -> Given:
    config_parameter = patch.get(module, "_get_runnable_config_param")
    patch.need(base, "_filter_injected_args")
    # Older filters go by the tool's schema alone, and a schema of the user's leaves out `ToolRuntime`.
    if by_schema_alone := patch.is_before("1.4.8"):
        patch.need(base, "_injected_args_keys")

    def given_by_model(tool: Any, method: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        injected = {config_parameter(method), *(tool._injected_args_keys if by_schema_alone else ())}
        return {key: each for key, each in tool._filter_injected_args(kwargs).items() if key not in injected}

    return given_by_model


def _add_wrapper_class(name: str, module: Any, patch: Patch) -> None:
    cls = patch.get(module, name)
    patch.need(cls, *_FUNCTIONS.values())
    patch.then(_wrapper_classes.add, cls)


def check_conversion(module: Any, patch: Patch) -> None:
    patch.need_parameters(patch.get(module, "convert_runnable_to_tool"), "runnable")
    patch.need(patch.get(patch.module("langchain_core.runnables.base"), "RunnableBinding"), "bound")


def _as_call(cls: type, name: str, method: Any, given_by_model: Given) -> Any:
    @contextlib.contextmanager
    def around(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Call | None]:
        fn = getattr(tool, _FUNCTIONS[name]) if cls in _wrapper_classes else method
        # Either way another wrapper has the call: that of `_run`, or that of an overriding method.
        if fn is None or getattr(type(tool), name) is not wrapper or not current_run():
            yield None
            return
        with acting_as(None):
            given = given_by_model(tool, method, kwargs)
            injected = [value for key, value in kwargs.items() if key not in given and key != "config"]
        changes = ToolChanges(tool.name, injected) if here.task else None
        if mark := marked_as(fn):
            with offering(None if mark == "step" else changes):
                yield None
        elif _is_graph(fn):
            with in_step(tool.name):
                yield None
        else:
            watched = watch_callable(tool.name, fn, given, tool if fn is method else None)
            with tool_call(tool.name, "write", lambda: _named(tool, args) | given, changes, watched) as call:
                yield call

    def plain(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(method, tool, *args, **kwargs)
        with around(tool, args, kwargs) as call:
            return call.ask(body) if call else body()

    async def coroutine(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(method, tool, *args, **kwargs)
        with around(tool, args, kwargs) as call:
            return await (call.aask(body) if call else body())

    # LangChain reads the signature and its hints to know what to pass.
    wrapper = functools.wraps(method)(plain if name == "_run" else coroutine)
    return wrapper


def _named(tool: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    """Names the positional arguments, which is how a tool gets a bare string."""
    if not args:
        return {}
    names = list(tool.args)
    return dict(zip(names, args, strict=False)) if len(names) >= len(args) else {"args": args}


def _is_graph(fn: Any) -> bool:
    """Whether `fn` is what `graph.as_tool()` makes, which does nothing but run that graph."""
    runnable = getattr(fn, "__self__", None)
    if getattr(fn, "__module__", None) == _CONVERT and inspect.isfunction(fn):
        runnable = inspect.getclosurevars(fn).nonlocals.get("runnable")
    runnable = getattr(runnable, "bound", runnable)
    return issubclass(type(runnable), tuple(graph_classes))


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langchain_core.callbacks.manager", tool_changes.adapt_callbacks)
    patch.when_imported("langchain_core.callbacks.usage", tool_changes.adapt_usage)
    patch.when_imported("langchain_core.tools.base", adapt_tools)
    patch.when_imported("langchain_core.tools.simple", functools.partial(_add_wrapper_class, "Tool"))
    patch.when_imported(
        "langchain_core.tools.structured", functools.partial(_add_wrapper_class, "StructuredTool")
    )
    patch.when_imported(_CONVERT, check_conversion)
    patch.when_imported("langchain_core.tracers.event_stream", tool_changes.adapt_event_stream)
    patch.when_imported("langchain_core.tracers.langchain", langsmith.adapt_tracer)
    patch.when_imported("langchain_core.utils.uuid", langsmith.adapt_uuid7)
