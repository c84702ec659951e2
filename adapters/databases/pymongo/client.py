"""Adapts pymongo's clients. Their monitors, pools and logins are the world's, and a replay starts none."""

import contextvars
import functools
import inspect
import re
import urllib.parse
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases.pymongo import cursors, operations, sessions, steps
from redrive.adapters.databases.pymongo.bson_types import register_by_state
from redrive.adapters.proxies import leak
from redrive.adapters.seams import agents_run, as_world, ask, hide_login
from redrive.engine.run import isolation
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch

# The properties that tell what the monitors have found.
_FINDINGS = ("address", "primary", "secondaries", "arbiters", "is_primary", "is_mongos", "nodes")
_PASSWORD_IN_URI = re.compile(r"[\w+]+://[^:/@]*:([^/]*)@")
# While a client is being made: what it would do to connect, which is put off until it has been.
_put_off: contextvars.ContextVar[list[Callable[[], object]]] = contextvars.ContextVar("redrive.mongo_client")


def _hide_passwords(host: object, options: dict[str, Any]) -> None:
    for uri in host if isinstance(host, list | tuple) else [host]:
        if isinstance(uri, str) and (found := _PASSWORD_IN_URI.match(uri)):
            hide_login(urllib.parse.unquote_plus(found[1]), "password")
    for name, value in options.items():
        if name.lower().endswith("password"):
            hide_login(value, "password")


def _making(init: Callable[..., None]) -> Callable[..., None]:
    def __init__(*args: Any, **kwargs: Any) -> None:
        _hide_passwords(args[1] if len(args) > 1 else kwargs.get("host"), kwargs)
        connecting: list[Callable[[], object]] = []
        token = _put_off.set(connecting)
        try:
            as_world(init)(*args, **kwargs)
        finally:
            _put_off.reset(token)
        # It may look up a name, and fail. A client that does not connect now does so at its first live call.
        for connect in connecting:
            if agents_run():
                ask(steps.request("connect", "read", {}), connect, lambda topology: None)
            else:
                isolation.unless_sealed(connect)()

    return __init__


def _guarding(get_topology: Any) -> Any:
    """Whatever needs a server comes this way first, and the first to come starts the monitors."""

    def check() -> None:
        if agents_run():
            leak("a use of MongoDB that has no adapter")
        isolation.refuse_if_sealed("a connection to MongoDB")

    def plain(client: Any) -> Any:
        if (put_off := _put_off.get(None)) is not None:
            return put_off.append(functools.partial(get_topology, client))
        check()
        return get_topology(client)

    async def awaited(client: Any) -> Any:
        check()
        return await get_topology(client)

    return awaited if inspect.iscoroutinefunction(get_topology) else plain


def _asking(name: str, client: Any) -> steps.Step:
    return steps.Step(steps.request(name, "read", {}))


def _leaking(get: Callable[[Any], Any], client: Any) -> Any:
    if agents_run():
        leak("reading a MongoDB client's topology_description")
    return get(client)


def _adapt_client(patch: Patch, cls: Any) -> None:
    patch.wrap(cls, "__init__", _making)
    # It warns of a client that has connected, as a replay's never has.
    patch.wrap(cls, "__del__", as_world)
    patch.wrap(cls, "_get_topology", _guarding)
    for name in _FINDINGS:
        asked = steps.as_call(functools.partial(_asking, name), patch.get(cls, name).fget)
        patch.set(cls, name, property(asked))
    describe = patch.get(cls, "topology_description").fget
    patch.set(cls, "topology_description", property(functools.partial(_leaking, describe)))


def _adapt_timeouts(patch: Patch) -> None:
    """Keeps the deadline of `pymongo.timeout` on the world's clock, which a resumed agent's lags behind."""
    timeouts = patch.module("pymongo._csot")
    patch.wrap(patch.get(timeouts, "_TimeoutContext"), "__enter__", as_world)
    get_timeout = patch.get(timeouts, "get_timeout")

    def as_read(remaining: Callable[[], Any]) -> Callable[[], Any]:
        def logged() -> Any:
            if timeout := agents_run() and get_timeout():
                return read("mongo time left", remaining, lambda _: timeout)
            return remaining()

        return logged

    patch.wrap(timeouts, "remaining", as_read)


def adapt(module: Any, patch: Patch) -> None:
    def find(is_async: bool, file: str, name: str) -> Any:
        folder, prefix = ("asynchronous", "Async") if is_async else ("synchronous", "")
        return patch.get(patch.module(f"pymongo.{folder}.{file}"), prefix + name)

    for is_async in (False, True):
        its = functools.partial(find, is_async)
        client = its("mongo_client", "MongoClient")
        given = [its("command_cursor", name) for name in ("CommandCursor", "RawBatchCommandCursor")]
        for place in (
            ("mongo_client", "MongoClient"),
            ("database", "Database"),
            ("collection", "Collection"),
        ):
            operations.adapt(patch, its(*place), find(True, *place), given)
        _adapt_client(patch, client)
        sessions.adapt(patch, client, its("client_session", "ClientSession"))
        cursors.adapt(patch, its("cursor", "Cursor"), given[0], its("change_stream", "ChangeStream"))
    _adapt_timeouts(patch)
    for name, cls in vars(patch.module("pymongo.results")).items():
        if name.endswith("Result") and not name.startswith("_"):
            register_by_state(patch, cls)
