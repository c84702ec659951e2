"""Adapts aiohttp's client at the connection: below middlewares, redirects, cookies and retries.

For each attempt a session takes a connection from its connector, has the request send itself over it, and has
the response start from it. In a run the connection is a stand-in, and sending is the call.
"""

import asyncio
import contextvars
import copy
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

from redrive.adapters.http.aiohttp_body import Content, StandInProtocol
from redrive.adapters.http.aiohttp_request import (
    SIGNALS,
    Pieces,
    Upload,
    add_headers,
    added_headers,
    is_streamed,
    read_ahead,
)
from redrive.adapters.http.exchange import closing_as_world, sent_length
from redrive.adapters.http.headers import as_text
from redrive.adapters.http.sending import Sending
from redrive.adapters.proxies import leak
from redrive.engine.run import unlogged_work
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import current_run
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as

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


class _Transport(asyncio.Transport):
    """A stand-in transport, whose addresses are reads."""

    def __init__(self) -> None:
        super().__init__()
        self.real: Any = None

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        def fetch() -> Any:
            return self.real.get_extra_info(name) if self.real else None

        if name in ("socket", "ssl_object", "sslcontext"):
            leak(f"using the {name} of an aiohttp connection")
            found = fetch()
        else:
            found = read(f"connection {name}", fetch, lambda made_up: None)
        return default if found is None else found


class _Connection:
    """The stand-in connection that the session gets. The call's body makes the real one."""

    def __init__(
        self, run: ActiveRun, release: _Release, connect: Any, request: Any, traces: Any, timeout: Any
    ) -> None:
        self._run, self._release, self._traces, self._timeout = run, release, traces, timeout
        self._connect = connect
        self.protocol, self.transport = StandInProtocol(request.loop), _Transport()
        self.closed = False
        self._content: Content | None = None
        self._on_close: list[Callable[[], object]] = []
        self.add_callback = self._on_close.append

    async def send(self, request: Any, connection: object) -> Any:
        del request.send
        options = self.protocol.options
        sending = Sending(self._run, request.method, str(request.url), as_text(request.headers.items()))
        upload = await self._take_body(sending, request)
        call = sending.begin()
        call.broken = aiohttp.ServerTimeoutError
        content = Content(call, request.loop, options["read_bufsize"], options["timer"])

        def for_real(pieces: Any, turn: object, changed: tuple[str, bytes] | None) -> Any:
            return self._exchange(request, pieces, [] if upload else self._traces, changed)

        async def body() -> Chunk:
            real = await sending.aresponse(call, for_real)
            more = {
                "reason_phrase": real.reason,
                "version": list(real.version),
                "added": added_headers(request),
            }
            return content.body.head(
                real.status, as_text(real.raw_headers), arrived=content.opened(real), **more
            )

        try:
            fields = (await call.aask(body)).value
            add_headers(request, fields.get("added", {}))
            message = _message(fields)
            await content.begin(fields, is_chunked=message.chunked)
        except BaseException as error:
            if upload:
                upload.cancel()
            content.close()
            if self._release.retries_any_error and isinstance(error, aiohttp.ClientConnectorError):
                _refused.set((self._traces, error))
            raise
        self._content, self.protocol.answer = content, (message, content)
        return request.response_class(
            request.method,
            request.original_url,
            writer=upload.writer if upload and upload.writer and not upload.writer.done() else None,
            continue100=None,
            timer=options["timer"],
            request_info=request.request_info,
            traces=self._traces,
            loop=request.loop,
            session=request._session,
            **self._release.more_response_options,
        )

    async def _take_body(self, sending: Sending, request: Any) -> Upload | None:
        is_traced = any(getattr(each._trace_config, name) for each in self._traces for name in SIGNALS)
        if sending.may_pause and (is_traced or is_streamed(request)):
            upload = Upload(sending, request, self._traces)
            await upload.send(lambda pieces, traces: self._exchange(request, pieces, traces, None))
            return upload
        if request.body:
            as_bytes = self._release.has_reusable_bodies and not sending.is_streaming
            await read_ahead(sending, request, as_bytes=as_bytes)
        return None

    async def _exchange(
        self, request: Any, pieces: Any, traces: Any, changed: tuple[str, bytes] | None
    ) -> Any:
        """Sends the request as the session would.

        The total timeout is the agent's, and cancels this from outside.
        """
        request = copy.copy(request)
        request._timer, request._traces = TimerNoop(), traces
        if request.body:
            setattr(request, "_body" if self._release.has_reusable_bodies else "body", Pieces(pieces))
        if changed:
            request.url, request.headers = type(request.url)(changed[0]), request.headers.copy()
            request.headers.update(sent_length(changed[1], as_text(request.headers.items())))
        connection, response = await self._connect_for_real(request, traces), None
        self.transport.real = connection.transport
        try:
            connection.protocol.set_response_params(**self.protocol.options | {"timer": None})
            response = await request.send(connection)
            await response.start(connection)
        except BaseException:
            if response is not None:
                response.close()
            connection.close()
            raise
        return response

    async def _connect_for_real(self, request: Any, traces: Any) -> Any:
        limit = self._timeout.connect if self._release.session_times_connecting else None
        token = _connecting.set(request)
        try:
            async with ceil_timeout(limit, self._timeout.ceil_threshold):
                return await self._connect(request, traces=traces, timeout=self._timeout)
        except TimeoutError as error:
            raise self._release.connect_timeout(f"Connection timeout to host {request.url}") from error
        finally:
            _connecting.reset(token)

    def close(self) -> None:
        self.closed = True
        while self._on_close:
            self._on_close.pop()()
        if self._content:
            self._content.close()
        with acting_as(None):
            self.transport.real = None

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
        chunked="chunked" in headers.get("Transfer-Encoding", "").lower(),
    )


def _standing_in(release: _Release, connect: Any) -> Any:
    @functools.wraps(connect)
    async def connecting(connector: Any, req: Any, *args: Any, **options: Any) -> Any:
        if (run := current_run()) is None:
            unlogged_work.sent_outside(req.method)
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


def _release_of(package: Any, patch: Patch) -> _Release:
    parameters = inspect.signature(package.ClientResponse)
    takes_writer = "stream_writer" in parameters.parameters
    more = {"stream_writer": types.SimpleNamespace(output_size=0)} if takes_writer else {}
    parameters.bind("GET", "url", **dict.fromkeys(_RESPONSE_OPTIONS), **more)
    names_timeouts = patch.has(package, "ConnectionTimeoutError", since="3.10")
    return _Release(
        has_reusable_bodies=patch.has(package.Payload, "as_bytes", since="3.12.15")
        and patch.has(package.ClientRequest, "_body", since="3.12.15"),
        session_times_connecting=patch.is_before("3.11"),
        retries_any_error=patch.is_before("3.12"),
        connect_timeout=package.ConnectionTimeoutError if names_timeouts else package.ServerTimeoutError,
        more_response_options=more,
    )


def adapt(package: Any, patch: Patch) -> None:
    patch.need(package, "ClientConnectorError", "ServerTimeoutError", "EMPTY_PAYLOAD")
    patch.need(package.TraceConfig, *SIGNALS)
    patch.need(patch.module("aiohttp.tracing").Trace, "_trace_config")
    patch.need(package.Payload, "_value")
    patch.need(TimerNoop, "assert_timeout")
    patch.need(
        package.ClientRequest, "_session", "_timer", "_traces", "send", "body", "headers", "loop", "method"
    )
    patch.need(package.ClientRequest, "original_url", "request_info", "response_class", "url")
    patch.need(package.ClientResponse, "start", "raw_headers", "content")
    patch.need(package.StreamReader, "_wait", "feed_data", "feed_eof", "readchunk", "total_bytes")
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
    patch.for_each_subclass(package.BaseConnector, adapt_connector)
    patch.wrap(package.ClientSession, "close", closing_as_world)
