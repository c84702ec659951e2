"""The adapter for dspy, which reaches models through an HTTP client of its own, behind a cache on disk."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from redrive.adapters.http.bodies import END, Body
from redrive.adapters.http.exchange import begin_exchange
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call, Effect, begin, current_run
from redrive.engine.run.isolation import Refused
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_HEAD = ("status", "reason", "headers", "http_version")


def adapt(package: Any, patch: Patch) -> None:
    patch.when_imported("dspy.clients.cache", _adapt_cache)
    # Earlier releases reach models through litellm.
    patch.when_imported("dspy._vendor.lm15.transports", _adapt_transports, since="3.5.1")


def _adapt_transports(module: Any, patch: Patch) -> None:
    response, aresponse = patch.get(module, "TransportResponse"), patch.get(module, "AsyncTransportResponse")
    patch.need(patch.get(module, "TransportRequest"), "method", "url", "headers", "body")
    for cls, *methods in [(response, "__iter__", "close"), (aresponse, "__aiter__", "aclose")]:
        patch.need(cls, *_HEAD, *methods)
        patch.need_parameters(cls, *_HEAD, "chunks", "release")

    def as_call(send: Any) -> Any:
        def stream(transport: Any, request: Any) -> Any:
            if (exchange := _begin(request)) is None:
                return send(transport, request)
            fields = exchange.call.ask(lambda: exchange.opened(send(transport, request))).value
            return response(**_head(fields), chunks=exchange.chunks(), release=exchange.release)

        return stream

    def as_async_call(send: Any) -> Any:
        async def stream(transport: Any, request: Any) -> Any:
            if (exchange := _begin(request)) is None:
                return await send(transport, request)

            async def body() -> Chunk:
                return exchange.opened(await send(transport, request))

            fields = (await exchange.call.aask(body)).value
            return aresponse(**_head(fields), chunks=exchange.achunks(), release=exchange.arelease)

        return stream

    patch.wrap(patch.get(module, "StdlibTransport"), "stream", as_call)
    patch.wrap(patch.get(module, "StdlibAsyncTransport"), "_do_stream", as_async_call)


def _begin(request: Any) -> "_Exchange | None":
    if (run := current_run()) is None:
        return None
    call = begin_exchange(run, request.method, request.url, request.headers, request.body)
    if call.sent:
        raise Refused("dspy's own transport cannot be changed on the wire: name the new model in the code")
    return _Exchange(call)


def _head(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in fields.items() if name not in ("decoded", "exact")}
    return kept | {"headers": [tuple(pair) for pair in fields["headers"]]}


class _Exchange:
    """One request through dspy's transport, whose response is read as the chunks of a call."""

    def __init__(self, call: Call) -> None:
        self.call, self._body = call, Body(call)
        self._real: Any = None
        self._pieces: Any = None

    def opened(self, real: Any) -> Chunk:
        self._real = real
        return self._body.head(real.status, real.headers, reason=real.reason, http_version=real.http_version)

    def chunks(self) -> Iterator[bytes]:
        while chunk := self.call.ask(self._pull):
            yield from self._texts(chunk)

    async def achunks(self) -> AsyncIterator[bytes]:
        while chunk := await self.call.aask(self._apull):
            for text in self._texts(chunk):
                yield text

    def _texts(self, chunk: Chunk) -> list[bytes]:
        return [piece for piece in self._body.pieces(chunk) if piece and isinstance(piece, bytes)]

    def release(self, consumed: bool) -> None:
        self._body.end()
        self.call.close(lambda: self._real.close())

    async def arelease(self, consumed: bool) -> None:
        self._body.end()
        await self.call.aclose(lambda: self._real.aclose())

    def _pull(self) -> Chunk | None:
        pieces = self._pieces = self._pieces or iter(self._real)
        return self._body.pull(lambda: [next(pieces, END)])

    async def _apull(self) -> Chunk | None:
        pieces = self._pieces = self._pieces or aiter(self._real)

        async def receive() -> list[Any]:
            return [await anext(pieces, END)]

        return await self._body.apull(receive)


def _adapt_cache(module: Any, patch: Patch) -> None:
    """Makes the cache's methods calls: a recording fills it, so its replay must not look there."""
    cls = patch.get(module, "Cache")
    patch.wrap(cls, "get", functools.partial(_cache_call, "read"))
    patch.wrap(cls, "put", functools.partial(_cache_call, "write"))
    # Later releases import the class as they need it, so they have no name of their own to replace.
    holder = module if "FanoutCache" in vars(module) else patch.module("diskcache")
    patch.need(holder, "FanoutCache")
    patch.wrap(cls, "__init__", functools.partial(_opening_late, holder))


def _opening_late(holder: Any, init: Any) -> Any:
    def __init__(cache: Any, /, *args: Any, **kwargs: Any) -> None:
        on_disk = holder.FanoutCache
        if here.task:
            holder.FanoutCache = lambda **options: _Unopened(functools.partial(on_disk, **options))
        try:
            init(cache, *args, **kwargs)
        finally:
            holder.FanoutCache = on_disk

    return __init__


class _Unopened:
    """A cache on disk that the first body to need it opens, since opening takes thousands of queries."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._opened = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened(), name)

    def __contains__(self, key: object) -> bool:
        return key in self._opened()


def _cache_call(effect: Effect, method: Any) -> Any:
    def as_call(*args: Any, **kwargs: Any) -> Any:
        call = begin("query", f"cache.{method.__name__}", effect, lambda: {"request": args[1:2]})
        body = functools.partial(method, *args, **kwargs)
        return call.ask(body) if call else body()

    return as_call
