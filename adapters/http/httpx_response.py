"""The body of an httpx or httpx2 response, pulled from the world a chunk at a time."""

import collections
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from redrive.adapters.http.bodies import Body, Decode, Piece
from redrive.adapters.http.httpx_values import status_line, text_headers
from redrive.adapters.http.sending import plain
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call
from redrive.engine.run.reads import read
from redrive.scheduler.task import acting_as, here
from redrive.store.events import BODY_END

# The way to h11's parser. It is not asked of the patch, since nothing depends on it but speed: where it
# leads nowhere, as under HTTP/2, the same pieces reach the agent, each as an event of its own.
_PARSER = operator.attrgetter("stream._httpcore_stream._stream._connection._h11_state")
_NEXT_CHUNK = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")


class Stream:
    """The byte stream that the agent's response reads from."""

    def __init__(self, call: Call, trace: "Trace | None") -> None:
        self._call, self._trace, self.body = call, trace, Body(call)
        self.upstream: Any = None
        self._unread: collections.deque[Piece] = collections.deque()

    def opened(self, httpx: Any, response: Any) -> Chunk:
        upstream = self.upstream = Upstream(httpx, self.body, response)
        return upstream.head

    def __iter__(self) -> Iterator[bytes]:
        try:
            while self._unread or not self._call.finished:
                if not self._unread:
                    try:
                        self._unread += self.body.pieces(self._call.ask(lambda: self.upstream.pull()))
                    finally:
                        if self._trace:
                            self._trace.catch_up()
                elif (data := self._unread.popleft()) and isinstance(data, bytes):
                    yield data
        finally:
            self.let_go()

    def __aiter__(self) -> "_Reader":
        return _Reader(self)

    def let_go(self) -> None:
        """Drops the real iterator, at which httpx returns the connection of a half-read body to the pool."""
        if self.upstream:
            with acting_as(None):
                self.upstream.iterator = None

    async def next(self) -> bytes:
        while self._unread or not self._call.finished:
            if not self._unread:
                try:
                    self._unread += self.body.pieces(await self._call.aask(lambda: self.upstream.apull()))
                finally:
                    if self._trace:
                        await self._trace.acatch_up()
            elif (data := self._unread.popleft()) and isinstance(data, bytes):
                return data
        raise StopAsyncIteration

    def close(self) -> None:
        self._call.close(lambda: self.upstream.close())
        if self._trace:
            self._trace.catch_up()

    async def aclose(self) -> None:
        await self._call.aclose(lambda: self.upstream.aclose())
        if self._trace:
            await self._trace.acatch_up()

    def __del__(self) -> None:
        # The finalizers of the real response are the world's. The collector is that already, and
        # may yet have this stream closed.
        if here.task:
            with acting_as(None):
                self.upstream = None


class _Reader:
    """An async iterator over a `Stream`. The loop would finalize a generator in a task of the agent's."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        return await self._stream.next()

    def __del__(self) -> None:
        self._stream.let_go()


class Upstream:
    """The real response behind a `Stream`. Only a live call has one, and it is used as the world."""

    def __init__(self, httpx: Any, body: Body, response: Any) -> None:
        self.response, self._body = response, body
        self.iterator: Any = None
        decode = _decoding(response._get_content_decoder()) if _is_decoded(httpx, response) else None
        self.head = body.head(response.status_code, text_headers(response), decode, **status_line(response))
        self._parser = _parser_of(response)

    def _has_another(self) -> bool:
        """Whether a whole further chunk has been received, so that reading it cannot wait."""
        unparsed = self._parser.trailing_data[0] if self._parser else b""
        size = _NEXT_CHUNK.match(unparsed)
        return size is not None and size.end() + int(size[1], 16) <= len(unparsed)

    def pull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or iter(self.response.stream)

        def receive() -> list[Piece]:
            pieces = [next(raw, BODY_END)]
            while pieces[-1] != BODY_END and self._has_another():
                pieces.append(next(raw, BODY_END))
            return pieces

        chunk = None
        try:
            chunk = self._body.pull(receive)
        finally:
            if chunk is None:
                self.close()
        return chunk

    async def apull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or aiter(self.response.stream)

        async def receive() -> list[Piece]:
            pieces = [await anext(raw, BODY_END)]
            while pieces[-1] != BODY_END and self._has_another():
                pieces.append(await anext(raw, BODY_END))
            return pieces

        chunk = None
        try:
            chunk = await self._body.apull(receive)
        finally:
            if chunk is None:
                await self.aclose()
        return chunk

    def close(self) -> None:
        self._body.end()
        self.response.stream.close()

    async def aclose(self) -> None:
        self._body.end()
        try:
            await self.response.stream.aclose()
        finally:
            if self.iterator:
                await self.iterator.aclose()


def decoder_for(httpx: Any, encoding: str) -> Any:
    empty = httpx.Response(200, headers={"content-encoding": encoding}, stream=httpx.ByteStream(b""))
    return empty._get_content_decoder()


def _is_decoded(httpx: Any, response: Any) -> bool:
    """Whether httpx will decode the body. It leaves a coding that it does not know as it is."""
    return any(
        each.isascii() and type(decoder_for(httpx, each)) is not type(decoder_for(httpx, "identity"))
        for each in response.headers.get_list("content-encoding", split_commas=True)
    )


def _parser_of(response: Any) -> Any:
    try:
        parser = _PARSER(response) if response.headers.get("transfer-encoding") == "chunked" else None
    except AttributeError:
        return None
    return parser if hasattr(parser, "trailing_data") else None


def _decoding(decoder: Any) -> Decode:
    def decode(raw: bytes | None) -> Iterable[bytes]:
        decoded: bytes | Iterable[bytes] = decoder.flush() if raw is None else decoder.decode(raw)
        return [decoded] if isinstance(decoded, bytes) else decoded

    return decode


class Trace:
    """Runs the callback of httpx's `trace` extension as the agent.

    Until the response's head has come, the client pauses for it. Later it runs as each read returns.
    """

    def __init__(self, callback: Callable[..., Any]) -> None:
        self.callback = callback
        self.turn: Callable[[Any], Any] | None = None
        self._later: list[list[Any]] = []

    def note(self, name: str, info: dict[str, Any]) -> Any:
        """The callback that the client is given in place of the agent's."""
        return self.turn([name, info]) if self.turn else self._later.append([name, info])

    async def anote(self, name: str, info: dict[str, Any]) -> None:
        if (pause := self.note(name, info)) is not None:
            await pause

    def catch_up(self) -> None:
        for event in self._missed():
            self.callback(*event)

    async def acatch_up(self) -> None:
        for event in self._missed():
            await self.callback(*event)

    def _missed(self) -> Any:
        own, self._later = self._later, []
        logged = read("trace events", lambda: plain(own), lambda made_up: [])
        return own or logged
