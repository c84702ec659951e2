"""httpx and httpx2, at the transport: below retries, redirects and authentication."""

from typing import Any

from redrive.adapters.http import httpx_values
from redrive.adapters.http.exchange import begin_exchange
from redrive.adapters.http.httpx_stream import Stream
from redrive.adapters.http.httpx_upstream import decoder_for
from redrive.adapters.http.httpx_values import as_extensions, raw_headers, text_headers
from redrive.engine import seal
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call, aside, current_run
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient

_FRAMING = (b"content-length", b"transfer-encoding")


def adapt(httpx: Any, patch: Patch) -> None:
    patch.need(httpx, "ConnectError", "ReadTimeout")
    patch.need(httpx.Request, "read", "aread", "content", "extensions")
    patch.need(httpx.Response, "_get_content_decoder", "stream", "extensions")
    identity = decoder_for(httpx, "identity")
    patch.need(identity, "decode", "flush")
    sync, asynchronous = httpx.HTTPTransport, httpx.AsyncHTTPTransport
    send, asend = sync.handle_request, asynchronous.handle_async_request
    stream_class = type("Stream", (Stream, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def in_a_run(request: Any) -> bool:
        if current_run() is None and seal.is_sealed():
            raise httpx.ConnectError(seal.refusal(f"{request.method} {request.url.path}"))
        return current_run() is not None

    def begin(request: Any) -> Call | None:
        run = current_run()
        if run is None:
            return None
        call = begin_exchange(run, request.method, str(request.url), text_headers(request), request.content)
        call.broken = httpx.ReadTimeout
        return call

    def as_sent(call: Call, request: Any) -> Any:
        if call.sent is None:
            return request
        headers = [pair for pair in request.headers.raw if pair[0].lower() not in _FRAMING]
        url, content = call.sent
        return httpx.Request(
            request.method, url, headers=headers, content=content, extensions=request.extensions
        )

    def respond(head: Chunk, stream: Stream) -> Any:
        fields = head.value
        extensions = dict(stream.upstream.response.extensions) if stream.upstream else {}
        extensions |= as_extensions(fields)
        headers = raw_headers(fields["headers"])
        response = httpx.Response(fields["status"], headers=headers, stream=stream, extensions=extensions)
        stream.serve(response, identity, decoded=fields["decoded"])
        return response

    def handle_request(transport: Any, request: Any) -> Any:
        if in_a_run(request):
            request.read()
            if call := begin(request):
                stream = stream_class(call)

                def body() -> Any:
                    return stream.opened(httpx, send(transport, as_sent(call, request)))

                return respond(call.ask(body), stream)
        return send(transport, request)

    async def handle_async_request(transport: Any, request: Any) -> Any:
        if in_a_run(request):
            await request.aread()
            if call := begin(request):
                stream = stream_class(call)

                async def body() -> Any:
                    return stream.opened(httpx, await asend(transport, as_sent(call, request)))

                return respond(await call.aask(body), stream)
        return await asend(transport, request)

    patch.wrap(sync, "handle_request", lambda send: handle_request)
    patch.wrap(asynchronous, "handle_async_request", lambda asend: handle_async_request)
    # Certificates and the pool of connections are the machine's own.
    for cls, name in [(sync, "__init__"), (asynchronous, "__init__"), (sync, "close"), (sync, "__exit__")]:
        patch.wrap(cls, name, ambient)
    for name in ("aclose", "__aexit__"):
        patch.wrap(asynchronous, name, _set_aside)
    httpx_values.register(httpx, patch)


def _set_aside(method: Any) -> Any:
    async def as_world(*args: Any, **kwargs: Any) -> None:
        await aside(lambda: method(*args, **kwargs))

    return as_world
