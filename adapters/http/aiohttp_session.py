"""aiohttp's client, at the connection: below middlewares, redirects, cookies and retries.

For each attempt a session takes a connection from its connector, has the request send itself over it,
and has the response start from it. In a run the connection is a stand-in, and sending is the call.
"""

import asyncio
import contextvars
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import aiohttp
import attrs
import multidict
from aiohttp.helpers import TimerNoop, ceil_timeout
from aiohttp.http import RawResponseMessage

from redrive.adapters.frameworks.seams import for_each_subclass
from redrive.adapters.http.aiohttp_body import Content, StandInProtocol, replace_body, whole_body
from redrive.adapters.http.exchange import begin_exchange, head
from redrive.adapters.http.wire import as_text
from redrive.engine.answers import Chunk
from redrive.engine.calls import aside, current_run
from redrive.engine.run import ActiveRun
from redrive.scheduler.patching import Patch

_RESPONSE_OPTIONS = ("writer", "continue100", "timer", "request_info", "traces", "loop", "session")
# The request that is being connected for real, perhaps through a subclass's `super().connect`.
_connecting: contextvars.ContextVar[Any] = contextvars.ContextVar("redrive.aiohttp.connecting", default=None)
# A failure to connect, with the traces of its request, which all attempts at that request share.
_refused: contextvars.ContextVar[Any] = contextvars.ContextVar("redrive.aiohttp.refused", default=None)


@attrs.frozen
class _Release:
    """How the installed version differs from others."""

    has_reusable_bodies: bool
    # The limit on connecting is the session's to keep, and not the connector's.
    session_times_connecting: bool
    # Its session tries again after any `ClientOSError` from sending, though not from connecting.
    retries_any_error: bool
    connect_timeout: type[Exception]
    more_response_options: dict[str, Any]


class _Connection:
    """The agent's side. The real one is made by the call's body."""

    def __init__(
        self, run: ActiveRun, release: _Release, connect: Any, request: Any, traces: Any, timeout: Any
    ) -> None:
        self._run, self._release, self._traces, self._timeout = run, release, traces, timeout
        self._connect = functools.partial(connect, request, traces=traces, timeout=timeout)
        self.protocol, self.transport = StandInProtocol(request.loop), asyncio.Transport()
        self._content: Content | None = None
        self._on_close: list[Callable[[], object]] = []
        self.add_callback = self._on_close.append

    async def send(self, request: Any, connection: object) -> Any:
        del request.send
        run, is_reusable, options = self._run, self._release.has_reusable_bodies, self.protocol.options
        data = await whole_body(request, is_reusable)
        call = begin_exchange(run, request.method, str(request.url), as_text(request.headers.items()), data)
        call.broken = aiohttp.ServerTimeoutError
        content = Content(call, request.loop, options["read_bufsize"], options["timer"])

        async def body() -> Chunk:
            if call.sent:
                request.url = type(request.url)(call.sent[0])
                await replace_body(request, call.sent[1], is_reusable)
            real = content.real = await self._exchange(request)
            more = {"reason_phrase": real.reason, "version": list(real.version)}
            return head(run, real.status, as_text(real.raw_headers), **more)

        try:
            fields = (await call.aask(body)).value
        except aiohttp.ClientConnectorError as error:
            if self._release.retries_any_error:
                _refused.set((self._traces, error))
            raise
        finally:
            # It holds the request, and so the real response.
            del self._connect
        self._content, self.protocol.answer = content, (_message(fields), content)
        return request.response_class(
            request.method,
            request.original_url,
            writer=None,
            continue100=None,
            timer=options["timer"],
            request_info=request.request_info,
            traces=self._traces,
            loop=request.loop,
            session=request._session,
            **self._release.more_response_options,
        )

    async def _exchange(self, request: Any) -> Any:
        """As the session would. The total timeout is the agent's, and cancels this from outside."""
        connection, response = await self._connect_for_real(request), None
        request._timer = TimerNoop()
        try:
            connection.protocol.set_response_params(**self.protocol.options | {"timer": None})
            response = await request.send(connection)
            await response.start(connection)
        except BaseException:
            if response is not None:
                response.close()
            connection.close()
            raise
        finally:
            request._timer = self.protocol.options["timer"]
        return response

    async def _connect_for_real(self, request: Any) -> Any:
        limit = self._timeout.connect if self._release.session_times_connecting else None
        token = _connecting.set(request)
        try:
            async with ceil_timeout(limit, self._timeout.ceil_threshold):
                return await self._connect()
        except TimeoutError as error:
            raise self._release.connect_timeout(f"Connection timeout to host {request.url}") from error
        finally:
            _connecting.reset(token)

    def close(self) -> None:
        while self._on_close:
            self._on_close.pop()()
        if self._content:
            self._content.close()

    release = close


def _message(fields: dict[str, Any]) -> RawResponseMessage:
    raw = tuple((name.encode("latin-1"), value.encode("latin-1")) for name, value in fields["headers"])
    headers = multidict.CIMultiDict(
        [(name.decode(), value.decode(errors="surrogateescape")) for name, value in raw]
    )
    version = fields["version"]
    return RawResponseMessage(
        version=aiohttp.HttpVersion(*divmod(version, 10) if isinstance(version, int) else version),
        code=fields["status"],
        reason=fields["reason_phrase"],
        headers=multidict.CIMultiDictProxy(headers),
        raw_headers=raw,
        should_close=False,
        compression=None,
        upgrade=False,
        chunked=False,
    )


def _standing_in(release: _Release, connect: Any) -> Any:
    @functools.wraps(connect)
    async def connecting(connector: Any, req: Any, *args: Any, **options: Any) -> Any:
        run = current_run()
        # A websocket is a leak, which the socket's own guard reports. So is a connection for no session.
        if run is None or _connecting.get() is req or "upgrade" in req.headers or req._session is None:
            return await connect(connector, req, *args, **options)
        if (refused := _refused.get()) and refused[0] is options.get("traces"):
            _refused.set(None)
            raise refused[1]
        connection = _Connection(run, release, functools.partial(connect, connector), req, *args, **options)
        # On the request itself, so that a subclass's `send` meets only the real connection.
        req.send = functools.partial(connection.send, req)
        return connection

    return connecting


def _as_world(close: Any) -> Any:
    async def closing(session: Any) -> None:
        await aside(lambda: close(session))

    return closing


def _release_of(package: Any, patch: Patch) -> _Release:
    parameters = inspect.signature(package.ClientResponse)
    takes_writer = "stream_writer" in parameters.parameters
    more = {"stream_writer": types.SimpleNamespace(output_size=0)} if takes_writer else {}
    parameters.bind("GET", "url", **dict.fromkeys(_RESPONSE_OPTIONS), **more)
    names_timeouts = patch.has(package, "ConnectionTimeoutError", since="3.10")
    return _Release(
        has_reusable_bodies=patch.has(package.Payload, "as_bytes", since="3.12.15")
        and patch.has(package.ClientRequest, "update_body", since="3.12.15"),
        session_times_connecting=patch.is_before("3.11"),
        retries_any_error=patch.is_before("3.12"),
        connect_timeout=package.ConnectionTimeoutError if names_timeouts else package.ServerTimeoutError,
        more_response_options=more,
    )


def adapt(package: Any, patch: Patch) -> None:
    patch.need(package, "ClientConnectorError", "ServerTimeoutError", "BytesPayload")
    patch.need(package.ClientRequest, "_session", "_timer", "send", "body", "headers", "loop", "method")
    patch.need(package.ClientRequest, "original_url", "request_info", "response_class", "url")
    patch.need(package.ClientResponse, "start", "raw_headers", "content")
    patch.need(package.StreamReader, "_wait", "feed_data", "feed_eof", "readany")
    patch.need(package.ClientTimeout(), "connect", "ceil_threshold")
    patch.need_parameters(package.BaseConnector.connect, "req", "traces", "timeout")
    handler = patch.module("aiohttp.client_proto").ResponseHandler
    patch.need_parameters(handler.set_response_params, "timer", "read_bufsize")
    patch.need(handler, "read", "upgraded")
    _message({"headers": [], "version": 11, "status": 200, "reason_phrase": "OK"})
    standing_in = functools.partial(_standing_in, _release_of(package, patch))

    def adapt_connector(cls: Any) -> None:
        if "connect" in vars(cls):
            cls.connect = standing_in(cls.connect)

    patch.wrap(package.BaseConnector, "connect", standing_in)
    for_each_subclass(patch, package.BaseConnector, adapt_connector)
    patch.wrap(package.ClientSession, "close", _as_world)
