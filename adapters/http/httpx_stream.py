"""The body of an httpx or httpx2 response, pulled from the world a chunk at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from redrive.adapters.http.bodies import WINDOW_BITS, Chunks, Recoder
from redrive.adapters.http.exchange import head
from redrive.adapters.http.httpx_values import status_line, text_headers
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.scheduler.task import acting_as, here


def _is_identity(decoder: Any) -> bool:
    if type(decoder).__name__ == "MultiDecoder":
        return all(map(_is_identity, decoder.children))
    return type(decoder).__name__ == "IdentityDecoder"


class Upstream:
    """The real response. Exists only while recording, and is used only as the world."""

    def __init__(self, call: Call, response: Any) -> None:
        self.response = response
        self.iterator: Any = None
        # Secrets cannot be found in compressed bytes.
        self._decoder = response._get_content_decoder()
        self._chunks = Chunks(call)
        texts = status_line(response)
        # httpx leaves an encoding that it does not know as it is.
        decoded = "content-encoding" in response.headers and not _is_identity(self._decoder)
        self.head = head(call.run, response.status_code, text_headers(response), decoded=decoded, **texts)

    def pull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or iter(self.response.stream)
        try:
            while not self._chunks.ended:
                if chunk := self._take(next(raw, None)):
                    return chunk
        except Exception as error:
            self._chunks.failure = error
        self.close()
        return self._chunks.rest()

    async def apull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or aiter(self.response.stream)
        try:
            while not self._chunks.ended:
                if chunk := self._take(await anext(raw, None)):
                    return chunk
        except Exception as error:
            self._chunks.failure = error
        except BaseException:
            await self.aclose()
            raise
        await self.aclose()
        return self._chunks.rest()

    def close(self) -> None:
        self.response.stream.close()

    async def aclose(self) -> None:
        try:
            await self.response.stream.aclose()
        finally:
            if self.iterator:
                await self.iterator.aclose()

    def _take(self, raw: bytes | None) -> Chunk | None:
        decoded: bytes | Iterable[bytes] = self._decoder.flush() if raw is None else self._decoder.decode(raw)
        return self._chunks.take(
            decoded if isinstance(decoded, bytes) else b"".join(decoded), last=raw is None
        )


class Stream:
    """What the agent's response reads from."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.upstream: Any = None
        self._recoder = Recoder()

    def opened(self, response: Any) -> Chunk:
        upstream = self.upstream = Upstream(self._call, response)
        return upstream.head

    def serve(self, response: Any, identity: Any, *, decoded: bool) -> None:
        """Chunks come decoded. Only for `iter_raw`, which asks for no decoder, are they encoded again."""
        encoding = response.headers.get("content-encoding", "").lower()
        if decoded and encoding in WINDOW_BITS:
            self._recoder = Recoder(encoding)
        elif decoded:
            del response.headers["content-encoding"]

        def decoder() -> Any:
            self._recoder = Recoder()
            return identity

        response._get_content_decoder = decoder

    def __iter__(self) -> Iterator[bytes]:
        try:
            while not self._call.finished:
                if data := self._recoder.encode(self._call.ask(lambda: self.upstream.pull())):
                    yield data
        finally:
            self.let_go()

    def __aiter__(self) -> "_Reader":
        return _Reader(self)

    def let_go(self) -> None:
        """httpx gives a connection back to the pool when the iterator of a half-read body is dropped."""
        if self.upstream:
            with acting_as(None):
                self.upstream.iterator = None

    async def next(self) -> bytes:
        while not self._call.finished:
            if data := self._recoder.encode(await self._call.aask(lambda: self.upstream.apull())):
                return data
        raise StopAsyncIteration

    def close(self) -> None:
        self._call.close(lambda: self.upstream.close())

    async def aclose(self) -> None:
        await self._call.aclose(lambda: self.upstream.aclose())

    def __del__(self) -> None:
        # The finalizers of the real response are the world's. The collector is that already, and
        # may yet have this stream closed.
        if here.task:
            with acting_as(None):
                self.upstream = None


class _Reader:
    """No async generator, since the loop would finalize one in a task of the agent's."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        return await self._stream.next()

    def __del__(self) -> None:
        self._stream.let_go()
