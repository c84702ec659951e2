"""For clients built on `http.client`: a response that reads from a call instead of a socket."""

import http.client
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from redrive.adapters.http.bodies import WINDOW_BITS, Chunks, Recoder
from redrive.adapters.http.headers import Headers
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.scheduler.task import acting_as

READ_SIZE = 1 << 16


def whole_body(body: Any, charset: str) -> bytes:
    """A request's body may be text, bytes, a file or an iterable of pieces."""
    body = body.read() if hasattr(body, "read") else body
    if body is None or isinstance(body, str):
        return (body or "").encode(charset)
    try:
        return bytes(memoryview(body))
    except TypeError:
        return b"".join(whole_body(piece, charset) for piece in body)


def as_text(headers: Iterable[tuple[Any, Any]]) -> Headers:
    def text(value: object) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    return [(text(name), text(value)) for name, value in headers]


class Wire(io.RawIOBase):
    """The body in chunked framing, each piece asked for when the client reads on."""

    def __init__(self, call: Call) -> None:
        self._call, self._chunks = call, Chunks(call)
        self._recoder = Recoder()
        self._buffer = memoryview(b"")
        self._upstream: Any = None

    def connect(self, read: Callable[[], bytes | None], close: Callable[[], object]) -> None:
        """For the body of the call. `read` gives decoded bytes, and None at the end."""
        self._upstream = read, close

    def response(
        self, head: Mapping[str, Any], method: str, cls: Any = http.client.HTTPResponse
    ) -> http.client.HTTPResponse:
        message = http.client.HTTPMessage()
        for name, value in head["headers"]:
            message[name] = value
        if head["decoded"]:
            self._recoder = Recoder(encoding := message["content-encoding"])
            if encoding.lower() not in WINDOW_BITS:
                del message["content-encoding"]
        self._buffer = memoryview(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        response = cls(self, method=method)
        response.begin()
        response.status = response.code = head["status"]
        response.reason, response.version = head["reason_phrase"], head["version"]
        response.headers = response.msg = message
        return response  # type: ignore[no-any-return]

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, READ_SIZE)

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        while not self._buffer and not self._call.finished:
            data = self._recoder.encode(self._call.ask(self._pull))
            framed = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
            self._buffer = memoryview(framed + (b"0\r\n\r\n" if self._call.finished else b""))
        size = min(len(target), len(self._buffer))
        target[:size], self._buffer = self._buffer[:size], self._buffer[size:]
        return size

    def close(self) -> None:
        self._call.close(lambda: self._upstream and self._upstream[1]())
        with acting_as(None):
            self._upstream = None
        super().close()

    def _pull(self) -> Chunk | None:
        read, close = self._upstream
        if chunk := self._chunks.pull(read):
            return chunk
        close()
        return self._chunks.rest()
