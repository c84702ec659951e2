"""The adapter for LangGraph: graphs and nodes are steps, checkpoint ids are reads, and tools may stream."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Iterator
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.langchain.core import graph_classes
from redrive.adapters.frameworks.langchain.persistence import log_by_fields
from redrive.adapters.frameworks.langchain.tool_changes import learn_settings, outlet, running
from redrive.adapters.frameworks.tool_dispatch import after_init
from redrive.adapters.stdlib.entropy import made_up_uuid6
from redrive.engine.run.calls import BODY
from redrive.engine.run.reads import read
from redrive.engine.tools.dispatch import in_step
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here
from redrive.store import codec


def adapt_nodes(module: Any, patch: Patch) -> None:
    run, arun = patch.get(module, "run_with_retry"), patch.get(module, "arun_with_retry")
    start = patch.get(patch.module("langgraph.constants"), "START")
    patch.need(patch.get(patch.module("langgraph.types"), "PregelExecutableTask"), "name", "config")

    def step(task: Any) -> contextlib.AbstractContextManager[None]:
        conversations.join(task, "config.configurable.thread_id")
        return contextlib.nullcontext() if task.name == start else in_step(task.name)

    def node(task: Any, *args: Any, **kwargs: Any) -> Any:
        with step(task):
            return run(task, *args, **kwargs)

    async def anode(task: Any, *args: Any, **kwargs: Any) -> Any:
        with step(task):
            return await arun(task, *args, **kwargs)

    # Not `wrap`: tasks are named after these two in the log.
    patch.set(module, "run_with_retry", node)
    patch.set(module, "arun_with_retry", anode)
    _commit_in_body(patch.get(module, "PregelRunner"), patch)


def _commit_in_body(cls: Any, patch: Patch) -> None:
    """A node's writes are streamed from a future's callback, whose thread does not know of any body."""

    def remembering(init: Any) -> Any:
        def __init__(runner: Any, /, *args: Any, **kwargs: Any) -> None:
            init(runner, *args, **kwargs)
            runner._redrive_body = BODY.get()

        return __init__

    def in_body(commit: Any) -> Any:
        def committing(runner: Any, /, *args: Any, **kwargs: Any) -> Any:
            token = BODY.set(getattr(runner, "_redrive_body", None))
            try:
                return commit(runner, *args, **kwargs)
            finally:
                BODY.reset(token)

        return committing

    patch.wrap(cls, "commit", in_body)
    patch.wrap(cls, "__init__", remembering)


def adapt_graphs(module: Any, patch: Patch) -> None:
    """Makes steps of `stream` and `astream`, through which every way to run a graph comes."""
    cls = patch.get(module, "Pregel")
    patch.need(cls, "get_name")
    original, aoriginal = patch.get(cls, "stream"), patch.get(cls, "astream")

    @functools.wraps(original)
    def stream(graph: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        outer = here.task and here.task.step
        with in_step(graph.get_name()), contextlib.closing(original(graph, *args, **kwargs)) as items:
            for item in items:
                with _back_in(outer):
                    yield item

    @functools.wraps(aoriginal)
    async def astream(graph: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        outer = here.task and here.task.step
        with in_step(graph.get_name()):
            async with contextlib.aclosing(aoriginal(graph, *args, **kwargs)) as items:
                async for item in items:
                    with _back_in(outer):
                        yield item

    patch.set(cls, "stream", stream)
    patch.set(cls, "astream", astream)
    patch.then(graph_classes.append, cls)
    _patch_streams(module, patch)


@contextlib.contextmanager
def _back_in(step: Any) -> Iterator[None]:
    """Returns to the outer `step`, since what the consumer does with an item is no part of the graph."""
    if (task := here.task) is None:
        yield
        return
    inner, task.step = task.step, step
    try:
        yield
    finally:
        task.step = inner


def _patch_streams(module: Any, patch: Patch) -> None:
    def own_writer(runtime: Any) -> None:
        # LangGraph knows the default by its identity.
        if runtime.stream_writer is not silent:
            object.__setattr__(runtime, "stream_writer", outlet(runtime.stream_writer))

    def own_messages(handler: Any) -> None:
        put, seen = handler.stream, handler.seen

        def put_once(item: Any) -> None:
            # Or a message that the tool also returns would be streamed again, if the body has not run.
            if id := getattr(item[2][0], "id", None):
                seen.add(id)
            put(item)

        handler.stream = outlet(put_once)

    def own_stream(cls: Any, name: str) -> None:
        patch.need_parameters(cls.__init__, name)
        patch.need(cls, name)
        after_init(patch, cls, lambda self: setattr(self, name, outlet(getattr(self, name))))

    silent = patch.get(module, "DEFAULT_RUNTIME.stream_writer")
    after_init(patch, patch.get(module, "Runtime"), own_writer)
    messages = patch.get(module, "StreamMessagesHandler")
    patch.need(messages, "stream", "seen")
    after_init(patch, messages, own_messages)
    own_stream(patch.get(module, "StreamProtocol"), "__call__")
    if patch.has(module, "StreamToolCallHandler", since="1.2.7"):
        own_stream(module.StreamToolCallHandler, "stream")


def adapt_scratchpads(module: Any, patch: Patch) -> None:
    def noticed(original: Any) -> Any:
        def __call__(counter: Any) -> Any:
            count = original(counter)
            if changes := running():
                changes.scratchpad.counted(counter, count)
            return count

        return __call__

    learn_settings(module, patch)
    patch.wrap(patch.get(module, "LazyAtomicCounter"), "__call__", noticed)


def adapt_uuid6(module: Any, patch: Patch) -> None:
    """Logs each id as one read, since `uuid6` keeps its last timestamp for the whole process."""
    original = patch.get(module, "uuid6")
    cls = patch.get(patch.module(original.__module__), "UUID")

    @functools.wraps(original)
    def uuid6(*args: Any, **kwargs: Any) -> Any:
        return cls(hex=read("uuid6", lambda: original(*args, **kwargs).hex, made_up_uuid6))

    patch.set(module, "uuid6", uuid6)


def adapt_types(module: Any, patch: Patch) -> None:
    log_by_fields(patch, patch.get(module, "Send"))


def adapt_tool_runtime(module: Any, patch: Patch) -> None:
    """Logs a `ToolRuntime` by its id. Decorated tools get it as an argument, and it holds the whole graph."""
    cls = patch.get(module, "ToolRuntime")
    patch.need(cls, "tool_call_id", "state")
    parameters = inspect.signature(cls).parameters.values()
    absent = {each.name: None for each in parameters if each.default is each.empty}
    patch.then(
        codec.register,
        cls,
        lambda runtime: runtime.tool_call_id,
        lambda id: cls(**absent | {"tool_call_id": id}),
    )


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langgraph.pregel._algo", adapt_scratchpads)
    patch.when_imported("langgraph.pregel._checkpoint", adapt_uuid6)
    patch.when_imported("langgraph.pregel._runner", adapt_nodes)
    patch.when_imported("langgraph.pregel.main", adapt_graphs)


def adapt_prebuilt(package: Any, patch: Patch) -> None:
    patch.when_imported("langgraph.prebuilt.tool_node", adapt_tool_runtime)
