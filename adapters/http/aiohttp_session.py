"""aiohttp's client, as the innermost of a request's middlewares."""

import functools
import types
from collections.abc import Callable
from typing import Any

import aiohttp
import multidict
from aiohttp.helpers import TimerNoop

from redrive.adapters.http.bodies import Chunks
from redrive.adapters.http.exchange import begin_exchange, head
from redrive.adapters.http.wire import as_text
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call, aside, current_run
from redrive.scheduler.task import acting_as


def _nothing(*args: Any, **kwargs: Any) -> None:
    """There is no socket on this side to pause or resume."""


class _Content(aiohttp.StreamReader):
    """Asks for a chunk where the stock reader would wait. Is also the response's connection."""

    protocol = None

    def __init__(self, call: Call, request: Any) -> None:
        protocol: Any = types.SimpleNamespace(connected=True, pause_reading=_nothing, resume_reading=_nothing)
        super().__init__(protocol, 1 << 16, timer=request._timer, loop=request.loop)
        self._call, self._chunks = call, Chunks(call)
        self.real: Any = None
        self._on_close: list[Callable[[], object]] = []
        self.add_callback = self._on_close.append

    async def _wait(self, func_name: str) -> None:
        with self._timer:
            chunk = await self._call.aask(self._pull)
        if chunk:
            self.feed_data(chunk.value)
        else:
            self.feed_eof()

    async def _pull(self) -> Chunk | None:
        async def read() -> bytes | None:
            return await self.real.content.readany() or None

        try:
            if chunk := await self._chunks.apull(read):
                return chunk
        except BaseException:
            self.real.close()
            raise
        self.real.release()
        return self._chunks.rest()

    def close(self) -> None:
        while self._on_close:
            self._on_close.pop()()
        self._call.close(lambda: self.real.release())
        with acting_as(None):
            self.real = None

    release = close


async def _as_call(request: Any, send: Any) -> Any:
    run = current_run()
    # A websocket is a leak, which the socket's own guard reports.
    if run is None or "upgrade" in request.headers:
        return await send(request)
    data = await request.body.as_bytes() if request.body else b""
    call = begin_exchange(run, request.method, str(request.url), as_text(request.headers.items()), data)
    call.broken = aiohttp.ServerTimeoutError
    content, timer = _Content(call, request), request._timer

    async def body() -> Chunk:
        if call.sent:
            request.url = type(request.url)(call.sent[0])
            await request.update_body(call.sent[1])
        # The total timeout is the agent's, and cancels the body from outside.
        request._timer = TimerNoop()
        try:
            real = content.real = await send(request)
        finally:
            request._timer = timer
        real.content._timer = TimerNoop()
        more = {"reason_phrase": real.reason, "version": list(real.version)}
        return head(run, real.status, as_text(real.raw_headers), **more)

    return _response(request, (await call.aask(body)).value, content)


def _response(request: Any, fields: dict[str, Any], content: _Content) -> Any:
    response = request.response_class(
        request.method,
        request.original_url,
        writer=None,
        continue100=None,
        timer=request._timer,
        request_info=request.request_info,
        traces=request._traces,
        loop=request.loop,
        session=request._session,
        stream_writer=types.SimpleNamespace(output_size=0),
    )
    raw = tuple((name.encode("latin-1"), value.encode("latin-1")) for name, value in fields["headers"])
    headers = multidict.CIMultiDict(
        [(name.decode(), value.decode(errors="surrogateescape")) for name, value in raw]
    )
    response.status, response.reason = fields["status"], fields["reason_phrase"]
    version = fields["version"]
    response.version = aiohttp.HttpVersion(*divmod(version, 10) if isinstance(version, int) else version)
    response._headers, response._raw_headers = multidict.CIMultiDictProxy(headers), raw
    response._raw_cookie_headers = tuple(headers.getall("set-cookie", ())) or None
    response._closed, response._connection, response.content = False, content, content
    content.on_eof(response._response_eof)
    return response


def adapt(module: Any) -> None:
    request, close = module.ClientSession._request, module.ClientSession.close

    @functools.wraps(request)
    def with_middleware(session: Any, *args: Any, middlewares: Any = None, **options: Any) -> Any:
        if current_run():
            middlewares = (*(session._middlewares if middlewares is None else middlewares), _as_call)
        return request(session, *args, middlewares=middlewares, **options)

    @functools.wraps(close)
    async def close_as_world(session: Any) -> None:
        await aside(lambda: close(session))

    module.ClientSession._request, module.ClientSession.close = with_middleware, close_as_world
