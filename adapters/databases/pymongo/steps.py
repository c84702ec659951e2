"""What every pymongo call shares: its request, and one wrapper for the sync and the async client."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo.errors import AutoReconnect

from redrive.adapters import seams
from redrive.engine.run.calls import Effect
from redrive.scheduler.patching.patch import Patch

# The channel of change streams and tailable cursors, which any write may feed.
CHANGES = "mongo changes"
_LEAVES = frozenset({str, int, float, bool, type(None), bytes, bson.ObjectId})


def request(name: str, effect: Effect, args: dict[str, Any], channel: str | None = None) -> seams.Request:
    feeds = CHANGES if effect == "write" else None
    return seams.Request(
        "query", f"mongo {name}", effect, args, channel=channel, feeds=feeds, broken=AutoReconnect
    )


def as_data(value: Any) -> Any:
    """An argument as the log compares it. pymongo takes any mapping for a document."""
    cls = type(value)
    if cls in _LEAVES or cls is RawBSONDocument:
        return value
    if isinstance(value, Mapping):
        return {key: as_data(each) for key, each in value.items()}
    if cls is list or cls is tuple:
        return list(map(as_data, value))
    if cls is re.Pattern:
        return bson.Regex.from_native(value)
    if not cls.__module__.startswith("pymongo."):
        return value
    if hasattr(cls, "document"):
        # An index's model, a collation, a concern or a read preference.
        return as_data(value.document)
    if cls.__module__ == "pymongo.operations":
        slots = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
        given = {name.lstrip("_"): as_data(getattr(value, name, None)) for name in slots}
        return {cls.__name__: {name: each for name, each in given.items() if each is not None}}
    return value.name if cls.__name__.endswith(("Collection", "Database")) else value


class Step:
    """One use of a method of pymongo's. A subclass does for a replay what the method does to its objects."""

    def __init__(self, request: seams.Request) -> None:
        self.request = request

    def run(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The call's body."""
        return method(*args, **kwargs)

    def pack(self, result: Any) -> Any:
        return result

    def unpack(self, logged: Any) -> Any:
        return logged

    def finish(self, has_failed: bool) -> None:
        """Called as the agent, whether or not the body ran."""


def capture(patch: Patch, owner: Any, name: str, plan: Callable[..., Step | None]) -> None:
    """`plan` is passed the method's arguments, and gives None for a use that needs no server."""
    patch.wrap(owner, name, functools.partial(as_call, plan))


def as_call(plan: Callable[..., Step | None], method: Any) -> Any:
    def plain(*args: Any, **kwargs: Any) -> Any:
        if not (step := seams.agents_run() and plan(*args, **kwargs)):
            return method(*args, **kwargs)
        body = functools.partial(step.run, method, *args, **kwargs)
        with _Finishing(step):
            return seams.ask(step.request, body, step.pack, step.unpack)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if not (step := seams.agents_run() and plan(*args, **kwargs)):
            return await method(*args, **kwargs)
        body = functools.partial(step.run, method, *args, **kwargs)
        with _Finishing(step):
            return await seams.aask(step.request, body, step.pack, step.unpack)

    return awaited if inspect.iscoroutinefunction(method) else plain


class _Finishing:
    """Finishes a step, unless its coroutine is only being thrown away."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is not GeneratorExit:
            self._step.finish(kind is not None)
