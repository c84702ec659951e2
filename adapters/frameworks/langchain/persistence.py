"""Makes calls of the methods of LangGraph's checkpointers and stores, whose contents outlive a run."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from redrive.engine.run.calls import Call, Effect, begin, current_body, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient
from redrive.store import codec

# Each has an async twin, whose name starts with an "a".
_METHODS: Mapping[str, Mapping[Effect, tuple[str, ...]]] = {
    "checkpointer": {
        "read": ("get_tuple", "list", "get_transcript", "get_delta_channel_history"),
        "write": ("setup", "put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune"),
    },
    "store": {
        "read": ("get", "search", "list_namespaces"),
        "write": ("setup", "put", "delete", "batch", "sweep_ttl"),
    },
}
_IN_SUBCLASSES = ("setup", "sweep_ttl")
_NEWER = ("get_transcript", "get_delta_channel_history", "delete_for_runs", "copy_thread", "prune")
# The rest of a config is the graph's machinery.
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def adapt_checkpointers(module: Any, patch: Patch) -> None:
    base = patch.get(module, "BaseCheckpointSaver")
    patch.need(patch.get(module, "CheckpointTuple"), "checkpoint", "config")
    patch.need_parameters(patch.get(base, "list"), "config", "before")
    for name in ("get_tuple", "put", "put_writes"):
        patch.need_parameters(patch.get(base, name), "config")
    _patch(patch, base, "checkpointer")


def adapt_stores(module: Any, patch: Patch) -> None:
    patch.when_imported("langgraph.store.base.batch", adapt_batching)
    base = patch.get(module, "BaseStore")
    patch.need_parameters(patch.get(base, "batch"), "ops")
    _patch(patch, base, "store")
    for name in ("Item", "SearchItem"):
        log_by_fields(patch, patch.get(module, name))


def adapt_batching(module: Any, patch: Patch) -> None:
    """The task that batches a store's requests serves bodies, so it is the world's."""
    patch.wrap(patch.get(module, "AsyncBatchedBaseStore"), "_ensure_task", ambient)


def log_by_fields(patch: Patch, cls: Any) -> None:
    """Registers with the codec a class that keeps each of its arguments under that argument's name."""
    names = list(inspect.signature(cls).parameters)
    patch.need(cls, *names)
    patch.then(
        codec.register,
        cls,
        lambda value: {name: getattr(value, name) for name in names},
        lambda kept: cls(**kept),
    )


def _patch(patch: Patch, base: Any, kind: str) -> None:
    methods = [
        (twin, name, effect)
        for effect, names in _METHODS[kind].items()
        for name in names
        for twin in (name, f"a{name}")
    ]
    for twin, name, _ in methods:
        if name not in _IN_SUBCLASSES:
            patch.has(base, twin, since="4.4.2" if name in _NEWER else "0")

    def adapt(cls: type) -> None:
        for twin, name, effect in methods:
            method = inspect.getattr_static(cls, twin, None)
            if inspect.isfunction(method) and method.__code__.co_filename != __file__:
                setattr(cls, twin, _as_call(method, f"{kind}.{name}", effect))

    patch.then(adapt, base)
    patch.for_each_subclass(base, adapt)


def _as_call(method: Any, name: str, effect: Effect) -> Any:
    signature = inspect.signature(method)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Request | None":
        outer = current_body()
        # One method often does its work through another.
        if not current_run() or (outer and outer.name.partition(".")[0] == name.partition(".")[0]):
            return None
        bound = signature.bind(*args, **kwargs)
        if isinstance(bound.arguments.get("ops"), Iterator):
            bound.arguments["ops"] = list(bound.arguments["ops"])
        call = begin("query", name, effect, lambda: _arguments(bound))
        return _Request(call, method, bound) if call else None

    def plain(*args: Any, **kwargs: Any) -> Any:
        request = start(args, kwargs)
        return request.ask() if request else method(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        request = start(args, kwargs)
        return await (request.aask() if request else method(*args, **kwargs))

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from plain(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if request := start(args, kwargs):
            for item in await request.aask():
                yield item
            return
        async with contextlib.aclosing(method(*args, **kwargs)) as items:
            async for item in items:
                yield item

    if inspect.isasyncgenfunction(method):
        return functools.wraps(method)(async_generator)
    if inspect.isgeneratorfunction(method):
        return functools.wraps(method)(generator)
    return functools.wraps(method)(coroutine if inspect.iscoroutinefunction(method) else plain)


class _Request:
    """One call of such a method. A listing is read whole, since a saver holds its lock until the last row."""

    def __init__(self, call: Call, method: Any, bound: inspect.BoundArguments) -> None:
        self._call, self._config = call, bound.arguments.get("config")
        self._perform = functools.partial(method, *bound.args, **bound.kwargs)

    def ask(self) -> Any:
        return self._with_config(self._call.ask(lambda: self._as_value(self._perform())))

    async def aask(self) -> Any:
        async def body() -> Any:
            pending = self._perform()
            if isinstance(pending, AsyncIterator):
                return [item async for item in pending]
            return self._as_value(await pending)

        return self._with_config(await self._call.aask(body))

    def _as_value(self, result: Any) -> Any:
        if isinstance(result, Iterator):
            return list(result)
        # A saver may hand the caller's own config back, live objects and all.
        echoed = hasattr(result, "checkpoint") and result.config is self._config
        return result._replace(config=None) if echoed else result

    def _with_config(self, result: Any) -> Any:
        echoed = hasattr(result, "checkpoint") and result.config is None
        return result._replace(config=self._config) if echoed else result


def _arguments(bound: inspect.BoundArguments) -> dict[str, Any]:
    _, *named = bound.arguments.items()
    return {name: _address(value) if name in ("config", "before") else value for name, value in named}


def _address(config: Any) -> Any:
    settings = (config or {}).get("configurable", {})
    return {key: settings[key] for key in _ADDRESS if key in settings}
