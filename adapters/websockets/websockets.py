"""Adapts the clients of `websockets`, for asyncio and for threads."""

import asyncio
import functools
import operator
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

from redrive.adapters import seams
from redrive.adapters.proxies import Method, Remote, real_of
from redrive.adapters.websockets.messages import Websocket, as_data, connecting, method, receiving
from redrive.scheduler.patching.patch import Patch

_ATTRIBUTES = (
    *("close_code", "close_reason", "id", "latency", "local_address", "remote_address", "request"),
    *("response", "state", "subprotocol", "ping_interval", "ping_timeout", "close_timeout"),
)
_WHOLE = (str, bytes, bytearray, memoryview, Mapping)
_INTERNAL_ERROR = 1011


def _closing(code: int = 1000, reason: str = "") -> dict[str, Any]:
    return {"code": int(code), "reason": reason}


def _is_a_clean_end(error: Exception) -> bool:
    return type(error).__name__ == "ConnectionClosedOK"


class _Transport(Remote):
    """A proxy for a connection's transport, by which programs drop it."""

    _type = "message"
    abort = Method("instant")
    is_closing = Method("instant")


class _Pong(Remote):
    """A proxy for what `ping` gives: a future, or on threads an event."""

    _type = "message"
    wait = Method("blocks")
    is_set = Method("instant")

    async def latency(self) -> Any:
        return await Method("awaited", name="pong").start(self, lambda: lambda: real_of(self), (), {})


class _OnAsyncio(Websocket):
    """A proxy for an asyncio connection."""

    _attributes = _ATTRIBUTES
    recv = receiving("recv", is_async=True)
    close = method("close", "close", "write", _closing, is_async=True)
    wait_closed = method("wait_closed", "wait for the end", "read", dict, is_async=True)
    pong = method("pong", "pong", "read", as_data, is_async=True)
    _send = method("send", "send", "write", as_data, is_async=True)
    _ping = Method("awaited", gives=_Pong, name="ping")

    async def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
        """Fragments are gathered first, since the agent's own code makes them."""
        if isinstance(message, AsyncIterable):
            message = [each async for each in message]
        await self._send(_gathered(message), *args, **kwargs)

    async def ping(self, *args: Any, **kwargs: Any) -> Any:
        pong = await self._ping(*args, **kwargs)
        if not isinstance(pong, _Pong):
            return pong
        waiting = asyncio.ensure_future(pong.latency())
        # Nobody need wait for a pong.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        return waiting

    @property
    def transport(self) -> Any:
        return _Transport(f"{self._label} transport", self._real and self._real.transport)

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, error: Any, *_: object) -> None:
        await (self.close(_INTERNAL_ERROR) if error else self.close())

    async def __aiter__(self) -> Any:
        try:
            while True:
                yield await self.recv()
        except Exception as error:
            if not _is_a_clean_end(error):
                raise


class _OnThreads(Websocket):
    """A proxy for a blocking connection."""

    _attributes = _ATTRIBUTES
    recv = receiving("recv", is_async=False)
    close = method("close", "close", "write", _closing, is_async=False)
    wait_closed = method("wait_closed", "wait for the end", "read", lambda *a, **k: {}, is_async=False)
    pong = method("pong", "pong", "read", as_data, is_async=False)
    ping = Method("blocks", gives=_Pong)
    _send = method("send", "send", "write", as_data, is_async=False)

    def send(self, message: Any, *args: Any, **kwargs: Any) -> None:
        self._send(_gathered(message), *args, **kwargs)

    def __enter__(self) -> Any:
        self.pending_legacy_warning = False
        return self

    def __exit__(self, error: Any, *_: object) -> None:
        self.close(_INTERNAL_ERROR) if error else self.close()

    def __iter__(self) -> Any:
        try:
            while True:
                yield self.recv()
        except Exception as error:
            if not _is_a_clean_end(error):
                raise


def _gathered(message: Any) -> Any:
    return list(message) if isinstance(message, Iterable) and not isinstance(message, _WHOLE) else message


def _pairs(headers: Any) -> Any:
    return getattr(headers, "raw_items", getattr(headers, "items", lambda: headers or ()))()


def _connecting_later(connect: Any) -> Any:
    async def connected(connector: Any) -> Any:
        async def body() -> Any:
            return await _Awaiting(functools.partial(connect, connector))

        if not (run := seams.agents_run()):
            return await body()
        headers = _pairs(getattr(connector, "additional_headers", None))
        request, proxy, attach = connecting(_OnAsyncio, run, connector.uri, headers)
        await seams.aask(request, body, attach)
        return proxy

    return lambda connector: connected(connector).__await__()


def _entering(enter: Any) -> Any:
    async def entered(connector: Any) -> Any:
        # This is what the block closes at its end, and older releases leave the real connection there.
        connector.connection = await enter(connector)
        return connector.connection

    return entered


class _Awaiting:
    """Makes an awaitable of a bound `__await__`."""

    def __init__(self, steps: Any) -> None:
        self._steps = steps

    def __await__(self) -> Any:
        return self._steps()


def _connecting_now(connect: Any) -> Any:
    def connected(*args: Any, **kwargs: Any) -> Any:
        if not (run := seams.agents_run()):
            return connect(*args, **kwargs)
        # The arguments of the function, or the attributes of the class that later releases have.
        given = vars(args[0]) if args and not isinstance(args[0], str) else dict(zip(["uri"], args), **kwargs)  # noqa: B905
        request, proxy, attach = connecting(
            _OnThreads, run, given["uri"], _pairs(given.get("additional_headers"))
        )
        seams.ask(request, lambda: connect(*args, **kwargs), attach)
        return proxy

    return connected


def _register_types(patch: Patch) -> None:
    """Headers are text, in which the search for secrets knows a cookie."""
    response = patch.module("websockets.http11").Response
    headers = patch.module("websockets.datastructures").Headers

    def parse(text: str) -> Any:
        return headers(line.split(": ", 1) for line in text.split("\r\n") if line)

    seams.register_type(patch, headers, str, parse)
    # Without its error, which holds it in turn.
    fields = operator.attrgetter("status_code", "reason_phrase", "headers", "body")
    seams.register_type(patch, response, fields, lambda values: response(*values))


def adapt_asyncio(client: Any, patch: Patch) -> None:
    _register_types(patch)
    patch.need(client.connect, "uri")
    patch.wrap(client.connect, "__await__", _connecting_later)
    patch.wrap(client.connect, "__aenter__", _entering)
    patch.then(setattr, _OnAsyncio, "_poses_as", client.ClientConnection)


def adapt_threads(client: Any, patch: Patch) -> None:
    _register_types(patch)
    if hasattr(client, "reconnect"):
        patch.need(client.reconnect, "uri")
    patch.wrap(getattr(client, "reconnect", client), "connect", _connecting_now)
    patch.then(setattr, _OnThreads, "_poses_as", client.ClientConnection)
