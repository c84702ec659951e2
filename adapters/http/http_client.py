"""What urllib and urllib3 share: `http.client` responses that read from a call, and their request bodies."""

from __future__ import annotations

import http.client
import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.adapters.http.bodies import Body, Decode, Piece
from redrive.adapters.http.headers import Headers
from redrive.adapters.http.sending import Send, Sending, is_plain_file
from redrive.adapters.proxies import Method, Remote, attach
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call
from redrive.scheduler.task import acting_as
from redrive.store.events import BODY_END

READ_SIZE = 1 << 16


class _Socket(Remote):
    """A proxy for the socket, which agents reach for to learn the server's address or change the timeout."""

    _type = "transfer"
    getpeername = Method("instant")
    getsockname = Method("instant")
    getpeercert = Method("instant")
    gettimeout = Method("instant")
    settimeout = Method("instant")
    shutdown = Method("instant")


class Wire(io.RawIOBase):
    """A stand-in for a response's socket. It asks its call for each piece as the client reads."""

    def __init__(self, call: Call) -> None:
        self.body = Body(call)
        # By the name that a socket's own file has for it too.
        self.socket = self._sock = _Socket("socket")
        # Set by a client that takes nothing but whole chunks, or parts of them of this size.
        self.unit: int | None = None
        # Bytes: those that the client has been given, and those that a body which was cut short lacks.
        self.given = self.missing = 0
        # Those of a chunk that was cut short, which the client has been given though it would drop them.
        self.dropped = 0
        self._is_chunked = True
        self._has_timed_out = self.has_failed = False
        self._buffer = memoryview(b"")
        # The world's: the real response, what wraps it, and how much of its current chunk has been read.
        self._real: Any = None
        self.keep: object = None
        self._begun, self._surplus = 0, bytearray()

    def opened(self, real: Any, headers: Headers, decode: Decode | None) -> Chunk:
        """Takes the real response of `http.client`, as the world, and returns the head."""
        self._real = real
        attach(self._sock, getattr(getattr(real.fp, "raw", None), "_sock", None))
        names = ("version", "chunked", "length", "will_close")
        more = {name: getattr(real, name) for name in names}
        return self.body.head(real.status, headers, decode, reason_phrase=real.reason, **more)

    def response(self, head: Mapping[str, Any], method: str, cls: Any = None) -> Any:
        """Builds the agent's response. `cls` is for a head that does not say how the body was framed."""
        message = http.client.HTTPMessage()
        for name, value in self.body.begin(head):
            message[name] = value
        cls = HTTPResponse if self.body.is_exact else cls or http.client.HTTPResponse
        response = cls(self, method=method)
        response.status = response.code = head["status"]
        response.reason, response.version = head["reason_phrase"], head["version"]
        response.headers = response.msg = message
        response.chunked = self._is_chunked = head.get("chunked", True)
        response.chunk_left, response.will_close = None, head.get("will_close", False)
        response.length = response.declared = head.get("length", 0 if method == "HEAD" else None)
        if head.get("length") == 0:
            # The agent has no cause to read it, and a write with no result would be in doubt.
            self._ask()
        return response

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, READ_SIZE)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._sock.fileno())

    def readinto(self, target: Any) -> int:
        if self._has_timed_out:
            raise OSError("cannot read from timed out object")
        while not self._buffer and not self.body.call.finished:
            self._ask()
        size = min(len(target), len(self._buffer))
        target[:size], self._buffer = self._buffer[:size], self._buffer[size:]
        return size

    def close(self) -> None:
        self.body.call.close(self._release)
        with acting_as(None):
            self._real = self.keep = None
        super().close()

    def _ask(self) -> None:
        body = self.body
        try:
            pieces = [*body.pieces(body.call.ask(self._pull))]
            if BODY_END in pieces and not body.call.finished:
                pieces += body.pieces(body.call.ask(self._pull))
        except BaseException as error:
            if body.is_exact and isinstance(error, http.client.IncompleteRead):
                return self._cut_short(error)
            self.has_failed, self._has_timed_out = True, body.is_exact and isinstance(error, TimeoutError)
            raise
        texts = [piece for piece in pieces if piece and isinstance(piece, bytes)]
        if self._is_chunked:
            texts = [b"%x\r\n%b\r\n" % (len(text), text) for text in texts] + [
                b"0\r\n\r\n"
            ] * body.call.finished
        self._buffer = memoryview(b"".join(texts))
        self.given += len(self._buffer)

    def _cut_short(self, error: Any) -> None:
        """Passes a truncated body on as it came, since clients differ in what they make of it."""
        self.missing, self.dropped = error.expected or 0, getattr(error, "dropped", 0)
        if self._is_chunked and self.missing:
            self._buffer = memoryview(b"%x\r\n%b" % (len(error.partial) + self.missing, error.partial))

    def _pull(self) -> Chunk | None:
        chunk = None
        try:
            chunk = self.body.pull(self._receive)
        finally:
            if chunk is None:
                self._release()
        return chunk

    def _release(self) -> None:
        self.body.end()
        if self._real is not None:
            self._real.close()

    def _receive(self) -> list[Piece]:
        real, unit = self._real, self.unit
        if real.chunked:
            data = self._of_a_chunk()
            if data and unit and self.body.is_decoded and not self.body.is_raw:
                return [data[start : start + unit] for start in range(0, len(data), unit)]
            return [data or BODY_END]
        if data := real.read1(READ_SIZE):
            return [data, BODY_END] if real.length == 0 else [data]
        if real.length:
            raise http.client.IncompleteRead(b"", real.length)
        return [BODY_END]

    def _of_a_chunk(self) -> bytes:
        """Reads from the current HTTP chunk, waiting for no more than the client would."""
        real, unit, data = self._real, self.unit or 1, self._surplus
        try:
            while len(data) < unit and (real.chunk_left or not data):
                if not (more := real.read1(READ_SIZE)):
                    break
                data += more
        except http.client.IncompleteRead:
            error: Any = http.client.IncompleteRead(bytes(data), real.chunk_left or None)
            error.dropped = self._begun
            raise error from None
        size = len(data) - (len(data) % unit if real.chunk_left else 0)
        self._begun, self._surplus = self._begun + size if real.chunk_left else 0, data[size:]
        return bytes(data[:size])


def is_in_one_piece(body: Any) -> bool:
    """Whether a request's body is text or bytes, or something that the client will refuse."""
    if hasattr(body, "read"):
        return False
    try:
        memoryview(body)
    except TypeError:
        return isinstance(body, str) or not (hasattr(body, "__iter__") or hasattr(body, "__getitem__"))
    return True


def begin(sending: Sending, send: Send, body: Any, block: int | None, charset: str) -> Call:
    """Takes a request's body and begins its call.

    A file is read `block` bytes at a time, or with None by lines.
    """
    is_file = hasattr(body, "read")
    if is_in_one_piece(body):
        sending.add(body)
    elif not sending.may_pause:
        sending.read_ahead(_blocks(body, None, charset) if is_file else _items(body))
    else:
        pieces = _blocks(body, block, charset) if is_file and block else _items(body)
        if isinstance(body, list | tuple):
            sending.read_ahead(pieces)
        elif is_file and is_plain_file(body):
            sending.read_ahead(pieces, body)
        else:
            sending.pause(send, pieces, None)
    return sending.begin()


def _items(body: Any) -> Iterator[Any]:
    # `yield from` would close the agent's generator with this one.
    for piece in body:  # noqa: UP028
        yield piece


def _blocks(file: Any, size: int | None, charset: str) -> Iterator[Any]:
    while block := file.read(size) if size else file.read():
        yield block.encode(charset) if isinstance(block, str) else block
        if not size:
            return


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
    """A response over a `Wire`.

    Secrets and compression change a body's length, so it ends where the call does.
    """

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
