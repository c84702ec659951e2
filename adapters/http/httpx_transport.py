"""Adapts httpx and httpx2 at the transport: below retries, redirects and authentication."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from redrive.adapters.http import httpx_values
from redrive.adapters.http.exchange import closing_as_world
from redrive.adapters.http.httpx_response import Stream, Trace, decoder_for
from redrive.adapters.http.httpx_values import as_extensions, raw_headers, text_headers
from redrive.adapters.http.sending import Sending, is_plain_file
from redrive.adapters.isolation import outside_tasks
from redrive.engine.run import unlogged_work
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call, current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient

_FRAMING = (b"content-length", b"transfer-encoding")


def adapt(httpx: Any, patch: Patch) -> None:
    patch.need(httpx, "ConnectError", "ReadTimeout")
    patch.need(httpx.Request, "read", "aread", "content", "extensions")
    patch.need(httpx.Response, "_decoder", "stream", "extensions")
    identity = decoder_for(httpx, "identity")
    patch.need(identity, "decode", "flush")
    sync, asynchronous = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    send, asend = sync.handle_request, asynchronous.handle_async_request
    stream_class = type("Stream", (Stream, httpx.SyncByteStream, httpx.AsyncByteStream), {})
    pieces_class = type("Pieces", (_Pieces, httpx.SyncByteStream, httpx.AsyncByteStream), {})
    # The decoder of a response whose pieces come decoded.
    decoded_class: Any = type("Decoded", (type(identity),), {})
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    multipart = type(httpx.Request("POST", "/", headers=form, files={"name": b""}).stream)
    patch.need(httpx.Request("POST", "/", content=[b""]).stream, "_stream")
    get_content_decoder = patch.get(httpx.Response, "_get_content_decoder")
    counted = patch.get(httpx.Response, "num_bytes_downloaded").fget

    def prepare(request: Any) -> tuple[Sending, Trace | None] | None:
        if (run := current_run()) is None:
            outside_tasks.requesting(f"{request.method} {request.url.path}", httpx.ConnectError)
            unlogged_work.sent_outside(request.method)
            return None
        sending = Sending(run, request.method, str(request.url), text_headers(request))
        callback = request.extensions.get("trace") if sending.may_pause else None
        return sending, Trace(callback) if callback else None

    def is_streamed(sending: Sending, request: Any) -> bool:
        """Whether the body is made as it is sent. If not, this reads it now."""
        stream = request.stream
        file = getattr(stream, "_stream", None)
        is_form = isinstance(stream, multipart) and "content-length" in request.headers
        if is_form or isinstance(stream, httpx.ByteStream) or isinstance(file, list | tuple):
            sending.read_ahead(iter(stream))
        elif isinstance(stream, httpx.SyncByteStream) and is_plain_file(file):
            sending.read_ahead(iter(stream), file)
        else:
            return True
        return False

    def as_sent(request: Any, pieces: Any, note: Any, changed: tuple[str, bytes] | None) -> Any:
        extensions = request.extensions | {"trace": note} if note else request.extensions
        if changed:
            headers = [pair for pair in request.headers.raw if pair[0].lower() not in _FRAMING]
            return httpx.Request(
                request.method, changed[0], headers=headers, content=changed[1], extensions=extensions
            )
        if isinstance(request.stream, httpx.ByteStream) and not note:
            return request
        twin = copy.copy(request)
        twin.stream, twin.extensions = pieces_class(pieces), extensions
        return twin

    def open_stream(sending: Sending, trace: Trace | None) -> tuple[Call, Stream]:
        call = sending.begin()
        call.broken = httpx.ReadTimeout
        return call, stream_class(call, trace)

    def respond(head: Chunk, stream: Stream) -> Any:
        fields = head.value
        extensions = dict(stream.upstream.response.extensions) if stream.upstream else {}
        extensions |= as_extensions(fields)
        headers = raw_headers(stream.body.begin(fields))
        response = httpx.Response(fields["status"], headers=headers, stream=stream, extensions=extensions)
        if stream.body.is_decoded:
            response._decoder = decoded_class()
            response._decoder.body = stream.body
        return response

    def handle_request(transport: Any, request: Any) -> Any:
        if (prepared := prepare(request)) is None:
            return send(transport, request)
        sending, trace = prepared

        def for_real(pieces: Any, turn: Any, changed: tuple[str, bytes] | None) -> Any:
            with _pausing(trace, turn):
                return send(transport, as_sent(request, pieces, trace and trace.note, changed))

        if not sending.may_pause:
            request.read()
        source = iter(request.stream) if is_streamed(sending, request) else None
        if source or trace:
            sending.pause(for_real, source, trace.callback if trace else None)
        call, stream = open_stream(sending, trace)
        with sending.rewinding():
            return respond(call.ask(lambda: stream.opened(httpx, sending.response(call, for_real))), stream)

    async def handle_async_request(transport: Any, request: Any) -> Any:
        if (prepared := prepare(request)) is None:
            return await asend(transport, request)
        sending, trace = prepared

        async def for_real(pieces: Any, turn: Any, changed: tuple[str, bytes] | None) -> Any:
            with _pausing(trace, turn):
                return await asend(transport, as_sent(request, pieces, trace and trace.anote, changed))

        async def more() -> Any:
            return sending.add(await anext(source))

        async def read_ahead() -> None:
            async for piece in source:
                sending.add(piece)

        async def body() -> Chunk:
            return stream.opened(httpx, await sending.aresponse(call, for_real))

        if not sending.may_pause:
            await request.aread()
        source: Any = aiter(request.stream) if is_streamed(sending, request) else None
        if source or trace:
            await sending.apause(
                for_real, more if source else None, trace.callback if trace else None, read_ahead
            )
        call, stream = open_stream(sending, trace)
        return respond(await call.aask(body), stream)

    def get_decoder(response: Any) -> Any:
        """Notes that the agent wants the body decoded. Only `iter_raw` asks for no decoder."""
        if type(decoder := get_content_decoder(response)) is decoded_class:
            decoder.body.is_raw = False
        return decoder

    def downloaded(response: Any) -> Any:
        count = counted(response)
        decoder: Any = getattr(response, "_decoder", None)
        return decoder.body.received(count) if type(decoder) is decoded_class else count

    patch.wrap(httpx.Response, "_get_content_decoder", lambda original: get_decoder)
    patch.set(httpx.Response, "num_bytes_downloaded", property(downloaded))
    patch.wrap(sync, "handle_request", lambda send: handle_request)
    patch.wrap(asynchronous, "handle_async_request", lambda asend: handle_async_request)
    # Certificates and the pool of connections are the machine's own.
    for cls, name in [(sync, "__init__"), (asynchronous, "__init__"), (sync, "close"), (sync, "__exit__")]:
        patch.wrap(cls, name, ambient)
    for name in ("aclose", "__aexit__"):
        patch.wrap(asynchronous, name, closing_as_world)
    httpx_values.register(httpx, patch)


class _Pieces:
    """A byte stream over an iterator, for the body of the real request."""

    def __init__(self, pieces: Any) -> None:
        self._pieces = pieces

    def __iter__(self) -> Any:
        return self._pieces

    __aiter__ = __iter__


@contextlib.contextmanager
def _pausing(trace: Trace | None, turn: Any) -> Iterator[None]:
    if trace:
        trace.turn = turn
    try:
        yield
    finally:
        if trace:
            trace.turn = None
