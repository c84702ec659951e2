"""Logs what a tool's body does to the graph around it: streaming, interrupts, usage, state and context."""

import contextlib
import copy
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from redrive.adapters.frameworks.tool_dispatch import after_init
from redrive.engine.run.calls import BODY, current_body
from redrive.engine.tools.mutations import ContextChanges
from redrive.scheduler.origins import is_users_class
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import Task, TaskScheduler, here
from redrive.store import codec

_CONFIG = "langchain_core.runnables.config"
_usage_classes: list[type] = []


@attrs.frozen
class _LangGraph:
    """The names of LangGraph's that this module needs, found when it is imported."""

    runtime_key: str
    scratchpad_key: str
    interrupt: Any
    current_config: Any


# None in a program without LangGraph.
_langgraph: _LangGraph | None = None


class _Outlet:
    """A way into one of the agent's streams. What a body puts in waits for that body's admission."""

    def __init__(self, task: Task, put: Callable[..., Any]) -> None:
        self.put, self.key = put, f"{task.path}:{task.ordinal('outlet', '')}"
        self._known = _outlets.setdefault(task.scheduler, weakref.WeakValueDictionary())
        self._known[self.key] = self

    def __call__(self, *args: Any) -> Any:
        changes, call = running(), BODY.get()
        if changes and call and _outlets.get(call.run.scheduler) is self._known:
            return changes.streamed.append((self.key, _namespace(), args))
        return self.put(*args)


_outlets: weakref.WeakKeyDictionary[TaskScheduler, weakref.WeakValueDictionary[str, _Outlet]] = (
    weakref.WeakKeyDictionary()
)


def outlet(put: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the `put` of a stream that the agent opens. One that a body opens for itself is left alone."""
    return _Outlet(here.task, put) if here.task and not isinstance(put, _Outlet) else put


def running() -> "ToolChanges | None":
    """The changes of the tool whose body the caller is part of."""
    call = current_body()
    changes = call and call.outermost.changes
    return changes if isinstance(changes, ToolChanges) and not changes.body_ended else None


class ToolChanges:
    """The `Changes` of one call of a LangChain tool."""

    def __init__(self, tool: str, injected: list[Any]) -> None:
        self._config = _config().get() or {}
        settings = self._config.get("configurable", {})
        self.scratchpad = WatchedScratchpad(settings)
        self.handlers = list(getattr(self._config.get("callbacks"), "handlers", ()))
        states = {f"state {n}": getattr(each, "state", each) for n, each in enumerate(injected, 1)}
        self._fields = ContextChanges(tool, context=_context_in(settings), **states)
        own = [each for each in self.handlers if is_users_class(type(each))]
        self._listeners = ContextChanges(tool, **{f"handler {n}": each for n, each in enumerate(own, 1)})
        # Handlers hear of the rest of the graph meanwhile, which is no change of this tool's.
        self.was_heard = False
        self.streamed: list[tuple[str, str | None, tuple[Any, ...]]] = []
        self.usage: list[tuple[int, Any]] = []
        self.body_ended = False

    def collect(self) -> Any:
        self.body_ended = True
        changes = {
            "streamed": [_loggable(each) for each in self.streamed],
            "usage": [_loggable(each) for each in self.usage],
            "interrupts": self.scratchpad.collect(),
            "fields": self._fields.collect(),
            "handlers": self.was_heard and self._listeners.collect(),
        }
        return {name: change for name, change in changes.items() if change} or None

    def apply(self, changes: Any) -> None:
        # A body that ran has made these changes itself, and another may have added to them since.
        if not self.body_ended:
            self.scratchpad.apply(changes.get("interrupts", {}))
            self._fields.apply(changes.get("fields", []))
            self._listeners.apply(changes.get("handlers", []))
        for index, response in self.usage or changes.get("usage", ()):
            if index < len(counters := _usage_counters(self.handlers)):
                counters[index].on_llm_end(response)
        known: Any = _outlets.get(here.task.scheduler, {}) if here.task else {}
        for key, namespace, args in self.streamed or changes.get("streamed", ()):
            if found := known.get(key):
                with self._inside(namespace):
                    found.put(*args)

    @contextlib.contextmanager
    def _inside(self, namespace: str | None) -> Iterator[None]:
        """Enters `namespace`, since a stream writer labels each item with the graph that calls it."""
        settings = {**self._config.get("configurable", {}), "checkpoint_ns": namespace or ""}
        token = _config().set({**self._config, "configurable": settings})
        try:
            yield
        finally:
            _config().reset(token)


def learn_settings(module: Any, patch: Patch) -> None:
    """Takes the private keys of a node's settings from `module`, which makes those settings."""
    pad = patch.get(module, "PregelScratchpad")
    patch.need(pad, "get_null_resume", "interrupt_counter", "resume", "subgraph_counter")
    patch.need(patch.get(module, "Runtime"), "context")
    found = _LangGraph(
        patch.get(module, "CONFIG_KEY_RUNTIME"),
        patch.get(module, "CONFIG_KEY_SCRATCHPAD"),
        patch.get(patch.module("langgraph.types"), "interrupt"),
        patch.get(patch.module("langchain_core.runnables.config"), "var_child_runnable_config"),
    )
    patch.then(_learn, found)


def _learn(found: _LangGraph) -> None:
    global _langgraph
    _langgraph = found


def _context_in(settings: Mapping[str, Any]) -> Any:
    return _langgraph and getattr(settings.get(_langgraph.runtime_key), "context", None)


class WatchedScratchpad:
    """What a tool's body does to its node's scratchpad, where `interrupt` and sub-graphs keep count."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._pad: Any = _langgraph and settings.get(_langgraph.scratchpad_key)
        self._interrupts: list[int] = []
        self._subgraphs = 0
        self._had_answer = self._has_answer()

    def _has_answer(self) -> bool:
        """An answer that names no interrupt goes to the first that asks."""
        return self._pad is not None and self._pad.get_null_resume(False) is not None

    def counted(self, counter: Any, count: int) -> None:
        if self._pad and counter is self._pad.interrupt_counter:
            self._interrupts.append(count)
        elif self._pad and counter is self._pad.subgraph_counter:
            self._subgraphs += 1

    def collect(self) -> dict[str, Any]:
        if not (self._interrupts or self._subgraphs):
            return {}
        return {
            "asked": self._interrupts,
            "answers": self._pad.resume[: max(self._interrupts, default=-1) + 1],
            "took_answer": self._had_answer and not self._has_answer(),
            "subgraphs": self._subgraphs,
        }

    def apply(self, changes: Mapping[str, Any]) -> None:
        if not changes:
            return
        pad, answers = self._pad, changes["answers"]
        for _ in range(changes["subgraphs"]):
            pad.subgraph_counter()
        if changes["took_answer"]:
            pad.get_null_resume(True)
        pad.resume.extend(answers[len(pad.resume) :])
        for index in changes["asked"]:
            pad.interrupt_counter()
            if index < len(answers):
                self._ask_again(index)

    def _ask_again(self, index: int) -> None:
        """An answered interrupt writes answers for the node's next attempt. Releases differ in which."""
        assert _langgraph
        pad = copy.copy(self._pad)
        object.__setattr__(pad, "interrupt_counter", lambda: index)
        settings = {**self._settings, _langgraph.scratchpad_key: pad}
        token = _langgraph.current_config.set({"configurable": settings})
        try:
            _langgraph.interrupt(None)
        finally:
            _langgraph.current_config.reset(token)


def need_config(patch: Patch) -> None:
    """Checks the names that `ToolChanges` relies on."""
    patch.need(patch.module(_CONFIG), "var_child_runnable_config")
    patch.need(patch.get(patch.module("langchain_core.callbacks.base"), "BaseCallbackManager"), "handlers")


def _config() -> Any:
    return sys.modules[_CONFIG].var_child_runnable_config


def _namespace() -> Any:
    return (_config().get() or {}).get("configurable", {}).get("checkpoint_ns")


def _loggable(value: Any) -> Any:
    try:
        return codec.snapshot(value, lenient=True)
    except MemoryError:
        # The engine will fail on it too, and report the gap.
        return value


def _usage_counters(handlers: list[Any]) -> list[Any]:
    return [each for each in handlers if isinstance(each, tuple(_usage_classes))]


def adapt_usage(module: Any, patch: Patch) -> None:
    def deferred(original: Any) -> Any:
        def on_llm_end(self: Any, response: Any, **kwargs: Any) -> Any:
            changes = running()
            if changes and self in (counters := _usage_counters(changes.handlers)):
                return changes.usage.append((counters.index(self), response))
            return original(self, response, **kwargs)

        return on_llm_end

    cls = patch.get(module, "UsageMetadataCallbackHandler")
    patch.wrap(cls, "on_llm_end", deferred)
    patch.then(_usage_classes.append, cls)


def adapt_callbacks(module: Any, patch: Patch) -> None:
    def noticed(handle: Any) -> Any:
        def handling(*args: Any, **kwargs: Any) -> Any:
            if changes := running():
                changes.was_heard = True
            return handle(*args, **kwargs)

        return handling

    patch.wrap(module, "handle_event", noticed)
    patch.wrap(module, "ahandle_event", noticed)


def adapt_event_stream(module: Any, patch: Patch) -> None:
    cls = patch.get(module, "_AstreamEventsCallbackHandler")
    send = patch.get(cls, "_send")
    after_init(patch, cls, lambda self: setattr(self, "_send", outlet(send.__get__(self))))
