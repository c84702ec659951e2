"""Adapts urllib3, and so `requests` and boto3, with one call for each attempt."""

import functools
import http.client
import inspect
import sys
import weakref
from collections.abc import Mapping
from typing import Any

import urllib3

from redrive.adapters.http import codings, http_client
from redrive.adapters.http.bodies import Decode
from redrive.adapters.http.exchange import sent_length, sent_target
from redrive.adapters.http.headers import Headers, as_text
from redrive.adapters.http.http_client import HTTPResponse, Wire
from redrive.adapters.http.sending import Sending
from redrive.engine.run import unlogged_work
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import current_run
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient

_DEFAULT_PORTS = {"http": 80, "https": 443}


def _url(pool: Any, target: str) -> str:
    """Returns a request's whole URL. Through a proxy, the target is that already."""
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    port = "" if pool.port in (None, _DEFAULT_PORTS.get(pool.scheme)) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{target}" if target.startswith("/") else target


class _Version2:
    """Sending and responding in urllib3 2, where a pool returns urllib3's own response."""

    charset, chunks_files_by_line = "utf-8", False

    def __init__(self, patch: Patch, make_request: Any) -> None:
        options = ("preload_content", "decode_content", "response_conn", "retries", "enforce_content_length")
        patch.need_parameters(make_request, "body", "headers", *options)
        patch.need(urllib3, "HTTPHeaderDict")
        self._make_request = make_request
        given = ("original_response", "pool", "connection", "retries", "request_method", "request_url")
        patch.need_parameters(urllib3.HTTPResponse, "preload_content", "decode_content", *given)
        self._takes = inspect.signature(urllib3.HTTPResponse).parameters

    def send(self, pool: Any, connection: Any, method: str, url: str, options: dict[str, Any]) -> Any:
        # The agent's response gives the connection back, so that the pool fills alike on replay.
        for_real = {"preload_content": False, "response_conn": None}
        return self._make_request(pool, connection, method, url, **options | for_real)

    def respond(
        self, wire: Wire, head: Mapping[str, Any], pool: Any, method: str, url: str, options: dict[str, Any]
    ) -> Any:
        inner = wire.response(head, method)
        newer: dict[str, Any] = {"version_string": "HTTP/1.1", "sock_shutdown": wire.socket.shutdown}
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
            enforce_content_length=options.get("enforce_content_length", True),
            request_method=method,
            request_url=url,
            **{name: value for name, value in newer.items() if name in self._takes},
        )
        if wire.body.is_exact:
            inner.outer = weakref.ref(response)
        else:
            response.length_remaining = None
        if options.get("preload_content", True):
            response._body = response.read(decode_content=response.decode_content)
        return response


class _Version1:
    """Sending and responding in urllib3 1, where a pool returns `http.client`'s response."""

    charset, chunks_files_by_line = "latin-1", True

    def __init__(self, patch: Patch, make_request: Any) -> None:
        self._make_request = make_request
        self._wrap = wrap = patch.get(urllib3, "HTTPResponse.from_httplib").__func__

        def from_httplib(cls: Any, /, r: Any, **options: Any) -> Any:
            if isinstance(r, _Lenient):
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
    """A response whose logged head lacks the framing. Version 1 takes a truncated body for a whole one."""

    is_strict = False

    def read(self, amt: int | None = None) -> bytes:
        try:
            return super().read(amt)
        except http.client.IncompleteRead as error:
            if amt is None or self.is_strict:
                raise
            self.close()
            return error.partial


class _Decoded:
    """The decoder of a response whose pieces come decoded."""

    has_unconsumed_tail = False

    def decompress(self, data: bytes, max_length: int = -1) -> bytes:
        return data

    def flush(self) -> bytes:
        return b""


def _decoder(real: Any, sent: Headers) -> Decode | None:
    # Unasked for, it is how a stored object was kept.
    is_asked = any(name.lower() == "accept-encoding" and value != "identity" for name, value in sent)
    names = codings.names_in(real.headers.get("content-encoding", ""))
    if not (is_asked and any(name in real.CONTENT_DECODERS for name in names)):
        return None
    real._init_decoder()
    return lambda piece: [real._decode(piece or b"", True, piece is None)]


def _telling_the_wire(read: Any, *, by_chunks: bool, may_decode: bool) -> Any:
    """Hooks a read, since only that says whether the agent wants the body decoded, and in what parts."""

    def reading(response: Any, amt: Any = None, decode_content: Any = None, *args: Any, **kwargs: Any) -> Any:
        if type(inner := getattr(response, "_original_response", None)) is HTTPResponse:
            body, inner.outer = inner.wire.body, weakref.ref(response)
            inner.wire.unit = (amt if amt and amt > 0 else sys.maxsize) if by_chunks else None
            decodes = response.decode_content if decode_content is None and not by_chunks else decode_content
            if may_decode and decodes and body.is_decoded and not body.has_begun:
                body.is_raw, response._decoder = False, _Decoded()
        return read(response, amt, decode_content, *args, **kwargs)

    return reading


def _as_received(tell: Any) -> Any:
    def telling(response: Any) -> Any:
        inner = getattr(response, "_original_response", None)
        return inner.wire.body.received(tell(response)) if type(inner) is HTTPResponse else tell(response)

    return telling


def adapt(package: Any, patch: Patch) -> None:
    module, cls = package.connectionpool, package.HTTPResponse
    make_request = patch.get(module, "HTTPConnectionPool._make_request")
    patch.need(module.HTTPConnectionPool, "scheme", "host", "port")
    patch.need(cls, "CONTENT_DECODERS", "length_remaining", "decode_content", "_body", "_original_response")
    patch.need(cls, "_init_decoder", "_decode", "_decoder", "_fp_bytes_read")
    version = (_Version1 if patch.is_before("2") else _Version2)(patch, make_request)

    def request_as_call(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        if (run := current_run()) is None:
            unlogged_work.sent_outside(method)
            return make_request(pool, connection, method, url, **options)
        given, headers = options.get("body"), as_text((options.get("headers") or {}).items())

        def send(pieces: Any, hook: object, changed: tuple[str, bytes] | None) -> Any:
            if changed:
                more = {"body": changed[1], "headers": dict(headers) | sent_length(changed[1], headers)}
                return version.send(pool, connection, method, sent_target(changed[0], url), options | more)
            sent = options if http_client.is_in_one_piece(given) else options | {"body": pieces}
            return version.send(pool, connection, method, url, sent)

        charset = "utf-8" if (is_chunked := options.get("chunked")) else version.charset
        block = (
            None if is_chunked and version.chunks_files_by_line else getattr(connection, "blocksize", 8192)
        )
        sending = Sending(run, method, _url(pool, url), headers, charset)
        call = http_client.begin(sending, send, given, block, charset)
        wire = Wire(call)

        def body() -> Chunk:
            real = sending.response(call, send)
            # Its finalizer would close the one below it.
            wire.keep = real
            return wire.opened(
                real._original_response, as_text(real.headers.iteritems()), _decoder(real, headers)
            )

        with sending.rewinding():
            head = call.ask(body).value
        return version.respond(wire, head, pool, method, url, options)

    patch.wrap(module.HTTPConnectionPool, "_make_request", lambda make_request: request_as_call)
    patch.set(module, "is_connection_dropped", ambient(patch.get(module, "is_connection_dropped")))
    # Version 1 gives what `amt` compressed bytes decode to, so it must have those.
    telling = functools.partial(_telling_the_wire, may_decode=not patch.is_before("2"))
    for name in ("read", "read_chunked", *["read1"] * patch.has(cls, "read1", since="2.2")):
        patch.need_parameters(getattr(cls, name), "amt", "decode_content")
        patch.wrap(cls, name, functools.partial(telling, by_chunks=name == "read_chunked"))
    patch.wrap(cls, "tell", _as_received)
