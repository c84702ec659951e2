"""dspy reaches models through an HTTP client of its own, behind a cache on disk."""

import functools
import importlib
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from redrive.adapters.http.bodies import Chunks
from redrive.adapters.http.exchange import begin_exchange, head
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call, Effect, begin, current_run
from redrive.engine.seal import Refused
from redrive.scheduler.task import here


def adapt_transports(module: Any) -> None:
    sync, asynchronous = module.StdlibTransport, module.StdlibAsyncTransport
    send, asend = sync.stream, asynchronous._do_stream
    types = sys.modules[f"{module.__name__}._types"]
    response, aresponse = types.TransportResponse, types.AsyncTransportResponse

    @functools.wraps(send)
    def stream(transport: Any, request: Any) -> Any:
        if (exchange := _begin(request)) is None:
            return send(transport, request)
        fields = exchange.call.ask(lambda: exchange.opened(send(transport, request))).value
        return response(**_head(fields), chunks=exchange.chunks(), release=exchange.release)

    @functools.wraps(asend)
    async def _do_stream(transport: Any, request: Any) -> Any:
        if (exchange := _begin(request)) is None:
            return await asend(transport, request)

        async def body() -> Chunk:
            return exchange.opened(await asend(transport, request))

        fields = (await exchange.call.aask(body)).value
        return aresponse(**_head(fields), chunks=exchange.achunks(), release=exchange.arelease)

    sync.stream, asynchronous._do_stream = stream, _do_stream


def _begin(request: Any) -> "_Exchange | None":
    if (run := current_run()) is None:
        return None
    call = begin_exchange(run, request.method, request.url, request.headers, request.body)
    if call.sent:
        raise Refused("dspy's own transport cannot be changed on the wire: name the new model in the code")
    return _Exchange(call)


def _head(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"headers": [tuple(pair) for pair in fields["headers"]]}


class _Exchange:
    def __init__(self, call: Call) -> None:
        self.call, self._chunks = call, Chunks(call)
        self._real: Any = None
        self._pieces: Any = None

    def opened(self, real: Any) -> Chunk:
        self._real = real
        return head(
            self.call.run, real.status, real.headers, reason=real.reason, http_version=real.http_version
        )

    def chunks(self) -> Iterator[bytes]:
        while chunk := self.call.ask(self._pull):
            yield chunk.value

    async def achunks(self) -> AsyncIterator[bytes]:
        while chunk := await self.call.aask(self._apull):
            yield chunk.value

    def release(self, consumed: bool) -> None:
        self.call.close(lambda: self._real.close())

    async def arelease(self, consumed: bool) -> None:
        await self.call.aclose(lambda: self._real.aclose())

    def _pull(self) -> Chunk | None:
        pieces = self._pieces = self._pieces or iter(self._real)
        return self._chunks.pull(lambda: next(pieces, None)) or self._chunks.rest()

    async def _apull(self) -> Chunk | None:
        pieces = self._pieces = self._pieces or aiter(self._real)
        return await self._chunks.apull(lambda: anext(pieces, None)) or self._chunks.rest()


def adapt_cache(module: Any) -> None:
    """A recording fills the cache, so its replay must not look there."""
    cls = module.Cache
    cls.get, cls.put = _cache_call(cls.get, "read"), _cache_call(cls.put, "write")
    original = cls.__init__

    @functools.wraps(original)
    def __init__(cache: Any, /, *args: Any, **kwargs: Any) -> None:
        diskcache: Any = importlib.import_module("diskcache")
        on_disk = diskcache.FanoutCache
        # dspy imports the class as it needs it, so there is no name of its own to replace.
        if here.task:
            diskcache.FanoutCache = lambda **options: _Unopened(functools.partial(on_disk, **options))
        try:
            original(cache, *args, **kwargs)
        finally:
            diskcache.FanoutCache = on_disk

    cls.__init__ = __init__


class _Unopened:
    """Opening takes thousands of queries, which are then left to the first body that needs it."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._opened = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened(), name)

    def __contains__(self, key: object) -> bool:
        return key in self._opened()


def _cache_call(method: Any, effect: Effect) -> Any:
    @functools.wraps(method)
    def as_call(*args: Any, **kwargs: Any) -> Any:
        call = begin("query", f"cache.{method.__name__}", effect, lambda: {"request": args[1:2]})
        body = functools.partial(method, *args, **kwargs)
        return call.ask(body) if call else body()

    return as_call
