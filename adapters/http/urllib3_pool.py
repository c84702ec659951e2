"""urllib3, and so `requests` and boto3: one call for each attempt."""

import http.client
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import urllib3

from redrive.adapters.http.exchange import begin_exchange, head, sent_length, sent_target
from redrive.adapters.http.wire import READ_SIZE, Wire, as_text, whole_body
from redrive.engine.answers import Chunk
from redrive.engine.calls import current_run
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import ambient

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Gives a real response's body as it arrives, decoded or not.
Reader = Callable[[Any, bool], Iterator[bytes]]


def _url(pool: Any, target: str) -> str:
    """Through a proxy, the target is the whole URL already."""
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, _DEFAULT_PORTS.get(pool.scheme)) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{target}" if target.startswith("/") else target


class _Version2:
    """A pool makes a request, and gives back urllib3's own response."""

    charset = "utf-8"

    def __init__(self, patch: Patch, make_request: Any) -> None:
        options = ("preload_content", "decode_content", "response_conn", "retries")
        patch.need_parameters(make_request, "body", "headers", *options)
        patch.need(urllib3, "HTTPHeaderDict")
        self._make_request = make_request
        given = ("original_response", "pool", "connection", "retries", "request_method", "request_url")
        patch.need_parameters(urllib3.HTTPResponse, "preload_content", "decode_content", *given)
        takes_name = "version_string" in inspect.signature(urllib3.HTTPResponse).parameters
        self._more: dict[str, Any] = {"version_string": "HTTP/1.1"} if takes_name else {}

    def send(self, pool: Any, connection: Any, method: str, url: str, options: dict[str, Any]) -> Any:
        # The agent's response gives the connection back, so that the pool fills alike on replay.
        for_real = {"preload_content": False, "response_conn": None}
        return self._make_request(pool, connection, method, url, **options | for_real)

    def respond(
        self, wire: Wire, head: Mapping[str, Any], pool: Any, method: str, url: str, options: dict[str, Any]
    ) -> Any:
        inner = wire.response(head, method)
        response = urllib3.HTTPResponse(
            body=inner,
            headers=urllib3.HTTPHeaderDict(inner.headers.items()),
            status=inner.status,
            version=inner.version,
            reason=inner.reason,
            preload_content=False,
            decode_content=options.get("decode_content", True),
            original_response=inner,
            pool=pool,
            connection=options.get("response_conn"),
            retries=options.get("retries"),
            request_method=method,
            request_url=url,
            **self._more,
        )
        # The real response has checked the length, which secrets and compression change.
        response.length_remaining = None
        if options.get("preload_content", True):
            response.read(decode_content=response.decode_content, cache_content=True)
        return response


class _Version1:
    """A pool makes a request and gives back `http.client`'s response, which its caller wraps."""

    charset = "latin-1"

    def __init__(self, patch: Patch, make_request: Any) -> None:
        self._make_request = make_request
        self._wrap = wrap = patch.get(urllib3, "HTTPResponse.from_httplib").__func__

        def from_httplib(cls: Any, /, r: Any, **options: Any) -> Any:
            if isinstance(r, _Lenient):
                # The length is checked against the real body, since secrets and compression change it.
                r.is_strict = options.pop("enforce_content_length", False)
            return wrap(cls, r, **options)

        patch.set(urllib3.HTTPResponse, "from_httplib", classmethod(from_httplib))

    def send(self, pool: Any, connection: Any, method: str, url: str, options: dict[str, Any]) -> Any:
        inner = self._make_request(pool, connection, method, url, **options)
        return self._wrap(
            urllib3.HTTPResponse, inner, pool=pool, preload_content=False, request_method=method
        )

    def respond(
        self, wire: Wire, head: Mapping[str, Any], pool: Any, method: str, url: str, options: dict[str, Any]
    ) -> Any:
        return wire.response(head, method, _Lenient)


class _Lenient(http.client.HTTPResponse):
    """Version 1 takes a body that ends before its Content-Length for a whole one, if it is read in parts."""

    is_strict = False

    def read(self, amt: int | None = None) -> bytes:
        try:
            return super().read(amt)
        except http.client.IncompleteRead as error:
            if amt is None or self.is_strict:
                raise
            self.close()
            return error.partial


def _pieces(real: Any, decoded: bool) -> Iterator[bytes]:
    while piece := real.read1(READ_SIZE, decode_content=decoded):
        yield piece


def _pieces_without_read1(real: Any, decoded: bool) -> Iterator[bytes]:
    """Before 2.2, each public way to read waits until it has as much as was asked for."""
    real._init_decoder()
    inner, received, is_over = real._fp, 0, False
    while not is_over:
        with real._error_catcher():
            piece = inner.read1(READ_SIZE)
            received, is_over = received + len(piece), not piece
            if is_over and inner.length and real.enforce_content_length:
                raise urllib3.exceptions.IncompleteRead(received, inner.length)
        yield real._decode(piece, decoded, is_over)
    if inner.length:
        raise http.client.IncompleteRead(b"", inner.length)


def _reader(patch: Patch) -> Reader:
    if patch.has(urllib3.HTTPResponse, "read1", since="2.2"):
        return _pieces
    patch.need(urllib3.HTTPResponse, "_fp", "_init_decoder", "_decode", "_error_catcher")
    return _pieces_without_read1


def adapt(package: Any, patch: Patch) -> None:
    module = package.connectionpool
    make_request = patch.get(module, "HTTPConnectionPool._make_request")
    patch.need(module.HTTPConnectionPool, "scheme", "host", "port")
    patch.need(package.HTTPResponse, "CONTENT_DECODERS", "length_remaining", "decode_content")
    version = (_Version1 if patch.is_before("2") else _Version2)(patch, make_request)
    read = _reader(patch)

    def request_as_call(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        if (run := current_run()) is None:
            return make_request(pool, connection, method, url, **options)
        given = options.get("body")
        data = whole_body(given, "utf-8" if options.get("chunked") else version.charset)
        headers = as_text((options.get("headers") or {}).items())
        call = begin_exchange(run, method, _url(pool, url), headers, data)
        wire = Wire(call)

        def body() -> Chunk:
            target, sent = url, options | {"body": None if given is None else data}
            if call.sent:
                target, sent["body"] = sent_target(call.sent[0], url), call.sent[1]
                sent["headers"] = dict(headers) | sent_length(call.sent[1], headers)
            real = version.send(pool, connection, method, target, sent)
            encodings = real.headers.get("content-encoding", "").lower().replace(",", " ").split()
            # Unasked for, it is how a stored object was kept, and boto3 checks those very bytes.
            asked = any(name.lower() == "accept-encoding" and value != "identity" for name, value in headers)
            decoded = asked and any(each in real.CONTENT_DECODERS for each in encodings)
            pieces = read(real, decoded)
            wire.connect(lambda: next(pieces, None), real.close)
            more = {"reason_phrase": real.reason, "version": real.version, "decoded": decoded}
            return head(run, real.status, as_text(real.headers.iteritems()), **more)

        return version.respond(wire, call.ask(body).value, pool, method, url, options)

    patch.wrap(module.HTTPConnectionPool, "_make_request", lambda make_request: request_as_call)
    patch.set(module, "is_connection_dropped", ambient(patch.get(module, "is_connection_dropped")))
