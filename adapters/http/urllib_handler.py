"""Adapts `urllib.request`, below its redirects, cookies and errors."""

import copy
from typing import Any

from redrive.adapters.http import http_client
from redrive.adapters.http.codings import Gunzip
from redrive.adapters.http.exchange import sent_target
from redrive.adapters.http.headers import as_text
from redrive.adapters.http.http_client import Wire
from redrive.adapters.http.sending import Sending
from redrive.engine.run import unlogged_work
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import current_run
from redrive.engine.run.sites import nearest_site
from redrive.scheduler.origins import Origin
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import ambient, here

# As `http.client` sends a file.
_BLOCK, _CHARSET = 8192, "latin-1"


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module.Request, "data", "headers", "unredirected_hdrs", "selector", "full_url", "header_items")
    patch.wrap(module.AbstractHTTPHandler, "do_open", _as_call)
    patch.wrap(module, "getproxies", _ambient_for_libraries)


def _ambient_for_libraries(getproxies: Any) -> Any:
    """A library asks for the proxies as it makes a client, which it may keep for later runs."""
    as_world = ambient(getproxies)
    return lambda: as_world() if here.task and nearest_site().origin is Origin.LIBRARY else getproxies()


def _as_call(do_open: Any) -> Any:
    def open_as_call(handler: Any, connection_class: Any, request: Any, **options: Any) -> Any:
        if (run := current_run()) is None:
            unlogged_work.sent_outside(request.get_method())
            return do_open(handler, connection_class, request, **options)

        def send(pieces: Any, hook: object, changed: tuple[str, bytes] | None) -> Any:
            sent = request
            if changed or not http_client.is_in_one_piece(request.data):
                sent = _with_data(request, pieces)
            if changed:
                sent.selector = sent_target(changed[0], request.selector)
                sent.unredirected_hdrs = request.unredirected_hdrs | {"Content-length": str(len(changed[1]))}
            return do_open(handler, connection_class, sent, **options)

        method = request.get_method()
        sending = Sending(run, method, request.full_url, as_text(request.header_items()), _CHARSET)
        call = http_client.begin(sending, send, request.data, options.get("blocksize", _BLOCK), _CHARSET)
        wire = Wire(call)

        def body() -> Chunk:
            real = sending.response(call, send)
            is_gzip = real.headers.get("content-encoding", "").lower() == "gzip"
            return wire.opened(real, as_text(real.headers.items()), Gunzip() if is_gzip else None)

        with sending.rewinding():
            response: Any = wire.response(call.ask(body).value, method)
        response.url, response.msg = request.get_full_url(), response.reason
        return response

    return open_as_call


def _with_data(request: Any, data: Any) -> Any:
    """Copies a request with another body. Its own setter would drop Content-Length."""
    twin = copy.copy(request)
    twin.headers, twin.unredirected_hdrs = {}, {}
    twin.data = data
    twin.headers, twin.unredirected_hdrs = request.headers, request.unredirected_hdrs
    return twin
