"""Graphs and their nodes are steps, checkpoint ids are reads, and streams take items from tools."""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from redrive.adapters.frameworks import conversations
from redrive.adapters.frameworks.langchain_changes import outlet, running
from redrive.adapters.frameworks.made_up_ids import made_up_uuid6
from redrive.adapters.frameworks.seams import after_init, replace
from redrive.engine.calls import BODY
from redrive.engine.dispatch import in_step
from redrive.engine.reads import read
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import here
from redrive.store import codec


def adapt_nodes(module: Any) -> None:
    run, arun = module.run_with_retry, module.arun_with_retry

    def step(task: Any) -> contextlib.AbstractContextManager[None]:
        conversations.join(task, "config.configurable.thread_id")
        return contextlib.nullcontext() if task.name == "__start__" else in_step(task.name)

    def node(task: Any, *args: Any, **kwargs: Any) -> Any:
        with step(task):
            return run(task, *args, **kwargs)

    async def anode(task: Any, *args: Any, **kwargs: Any) -> Any:
        with step(task):
            return await arun(task, *args, **kwargs)

    module.run_with_retry, module.arun_with_retry = node, anode
    _commit_in_body(module.PregelRunner)


def _commit_in_body(cls: Any) -> None:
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

    replace(cls, "commit", in_body)
    replace(cls, "__init__", remembering)


def adapt_graphs(module: Any, patch: Patch) -> None:
    """`invoke` and the other ways to run a graph all come through these two."""
    cls = module.Pregel
    original, aoriginal = cls.stream, cls.astream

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

    cls.stream, cls.astream = stream, astream
    _patch_streams(module, patch)


@contextlib.contextmanager
def _back_in(step: Any) -> Iterator[None]:
    """What the consumer does with an item is no part of the graph."""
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

    silent = module.DEFAULT_RUNTIME.stream_writer
    after_init(patch, module.Runtime, own_writer)
    after_init(patch, module.StreamMessagesHandler, own_messages)
    after_init(patch, module.StreamToolCallHandler, lambda self: setattr(self, "stream", outlet(self.stream)))
    after_init(patch, module.StreamProtocol, lambda self: setattr(self, "__call__", outlet(self.__call__)))


def adapt_counters(module: Any) -> None:
    original = module.LazyAtomicCounter.__call__

    def __call__(counter: Any) -> Any:
        count = original(counter)
        if changes := running():
            changes.scratchpad.counted(counter, count)
        return count

    module.LazyAtomicCounter.__call__ = __call__


def adapt_uuid6(module: Any) -> None:
    """One read, since it keeps its last timestamp for the whole process."""
    original = module.uuid6
    cls = original.__globals__["UUID"]

    @functools.wraps(original)
    def uuid6(*args: Any, **kwargs: Any) -> Any:
        return cls(hex=read("uuid6", lambda: original(*args, **kwargs).hex, made_up_uuid6))

    module.uuid6 = uuid6


def adapt_types(module: Any) -> None:
    send = module.Send
    codec.register(
        send,
        lambda each: {name: getattr(each, name) for name in send.__slots__},
        lambda fields: send(**fields),
    )


def adapt_tool_runtime(module: Any) -> None:
    """It is an argument of tools that the user has decorated, and holds the whole graph."""
    cls = module.ToolRuntime
    absent = dict.fromkeys(("state", "context", "config", "stream_writer", "store"))
    codec.register(cls, lambda runtime: runtime.tool_call_id, lambda id: cls(tool_call_id=id, **absent))


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("langgraph.pregel._algo", adapt_counters)
    patch.when_imported("langgraph.pregel._checkpoint", adapt_uuid6)
    patch.when_imported("langgraph.pregel._runner", adapt_nodes)
    patch.when_imported("langgraph.pregel.main", adapt_graphs)


def adapt_prebuilt(package: Any, patch: Patch) -> None:
    patch.when_imported("langgraph.prebuilt.tool_node", adapt_tool_runtime)
