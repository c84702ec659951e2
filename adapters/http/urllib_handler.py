"""`urllib.request`, below its redirects, cookies and errors."""

import copy
import http.client
import zlib
from collections.abc import Iterator
from typing import Any

from redrive.adapters.http.bodies import WINDOW_BITS
from redrive.adapters.http.exchange import begin_exchange, head, sent_target
from redrive.adapters.http.wire import READ_SIZE, Wire, as_text, whole_body
from redrive.engine.answers import Chunk
from redrive.engine.calls import current_run
from redrive.scheduler.patching import Patch

_GZIP_START = b"\x1f"


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module.Request, "data", "headers", "unredirected_hdrs", "selector", "full_url", "header_items")
    patch.wrap(module.AbstractHTTPHandler, "do_open", _as_call)


def _as_call(do_open: Any) -> Any:
    def open_as_call(handler: Any, connection_class: Any, request: Any, **options: Any) -> Any:
        if (run := current_run()) is None:
            return do_open(handler, connection_class, request, **options)
        data = whole_body(request.data, "latin-1")
        if request.data is not None:
            _set_data(request, data)
        method = request.get_method()
        call = begin_exchange(run, method, request.full_url, as_text(request.header_items()), data)
        wire = Wire(call)

        def body() -> Chunk:
            sent = request
            if call.sent:
                sent = copy.copy(request)
                sent.selector = sent_target(call.sent[0], request.selector)
                _set_data(sent, call.sent[1])
                sent.unredirected_hdrs = request.unredirected_hdrs | {"Content-length": str(len(sent.data))}
            real = do_open(handler, connection_class, sent, **options)
            gzipped = real.headers.get("content-encoding", "").lower() == "gzip"
            pieces = _gunzipped(_pieces(real)) if gzipped else _pieces(real)
            wire.connect(lambda: next(pieces, None), real.close)
            more = {"reason_phrase": real.reason, "version": real.version, "decoded": gzipped}
            return head(run, real.status, as_text(real.headers.items()), **more)

        response: Any = wire.response(call.ask(body).value, method)
        response.url, response.msg = request.get_full_url(), response.reason
        return response

    return open_as_call


def _set_data(request: Any, data: bytes) -> None:
    """Its setter would drop Content-Length."""
    kept = request.headers, request.unredirected_hdrs
    request.headers, request.unredirected_hdrs = {}, {}
    request.data = data
    request.headers, request.unredirected_hdrs = kept


def _pieces(real: Any) -> Iterator[bytes]:
    while piece := real.read1(READ_SIZE):
        yield piece
    # `read1` takes a body that is cut short for a whole one, where `read` does not.
    if real.length:
        raise http.client.IncompleteRead(b"", real.length)


def _gunzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A body may be several gzip members, with padding after each."""
    member = None
    for piece in pieces:
        while piece:
            if member and member.eof:
                if (start := piece.find(_GZIP_START)) < 0:
                    break
                member, piece = None, piece[start:]
            member = member or zlib.decompressobj(WINDOW_BITS["gzip"])
            yield member.decompress(piece)
            piece = member.unused_data
    if member and not member.eof:
        # Compressed anew, it would look whole.
        raise EOFError("the gzip body ended before its end-of-stream marker")
