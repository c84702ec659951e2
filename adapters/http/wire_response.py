"""The response of `http.client` over a `Wire`."""

from __future__ import annotations

import http.client
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redrive.adapters.http.wire import Wire


def _counted(name: str, nothing: Any) -> Callable[..., Any]:
    stock = getattr(http.client.HTTPResponse, name)

    def method(self: HTTPResponse, *args: Any, **kwargs: Any) -> Any:
        if self.chunked:
            try:
                return stock(self, *args, **kwargs)
            except http.client.IncompleteRead as error:
                kept = error.partial[: max(len(error.partial) - self.wire.dropped, 0)]
                error.partial, error.args = kept, (kept,)
                raise
        if not self.length or self.fp is None:
            return stock(self, *args, **kwargs)
        self.length, got = None, b""
        try:
            got = stock(self, *args, **kwargs)
        finally:
            self.count(got if isinstance(got, int) else len(got))
        if self.length == 0:
            # Whether this method then closes the response depends on the Python.
            stock(self, nothing)
        return got

    return method


class HTTPResponse(http.client.HTTPResponse):
    """Secrets and compression change a body's length, so its end is where the call's is."""

    declared: int | None = None

    def __init__(self, wire: Wire, method: str) -> None:
        super().__init__(wire, method=method)  # type: ignore[arg-type]
        self.wire, self._taken = wire, 0
        # Gives urllib3's response, which keeps count too.
        self.outer: Callable[[], Any] = lambda: None

    readinto = _counted("readinto", bytearray())
    readline = _counted("readline", 0)
    read1 = _counted("read1", 0)
    _read = _counted("read", 0)

    def read(self, amt: int | None = None) -> bytes:
        wire, is_to_end = self.wire, self.fp is not None and (amt is None or amt < 0)
        data: bytes = self._read(amt)
        if is_to_end and self.declared and wire.missing:
            # The error tells of the bytes that were received, which were not these.
            is_decoded = wire.body.is_decoded and not wire.body.is_raw
            partial = bytes(self.declared - wire.missing) if is_decoded else data
            raise http.client.IncompleteRead(partial, wire.missing)
        return data

    def count(self, size: int) -> None:
        assert self.declared
        wire = self.wire
        self._taken += size
        unread = wire.given - self._taken
        if wire.body.call.finished and not wire.has_failed:
            self.length = unread + wire.missing
        else:
            self.length = max(self.declared - self._taken, unread + 1)
        if (outer := self.outer()) is not None and outer.length_remaining is not None:
            # It is about to take off `size`.
            outer.length_remaining = self.length + size
            if wire.missing and not size:
                outer._fp_bytes_read = self.declared - wire.missing
