"""The body of an httpx or httpx2 response, pulled from the world a chunk at a time."""

import collections
from collections.abc import Iterator
from typing import Any, Self

from redrive.adapters.http.bodies import WINDOW_BITS, Recoder, pieces_of
from redrive.adapters.http.httpx_upstream import Upstream
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.scheduler.task import acting_as, here


class Stream:
    """What the agent's response reads from."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.upstream: Any = None
        self._recoder = Recoder()
        self._unread: collections.deque[Chunk | None] = collections.deque()

    def opened(self, httpx: Any, response: Any) -> Chunk:
        upstream = self.upstream = Upstream(httpx, self._call, response)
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
            while self._unread or not self._call.finished:
                if not self._unread:
                    self._unread += pieces_of(self._call.ask(lambda: self.upstream.pull()))
                if data := self._recoder.encode(self._unread.popleft()):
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
        while self._unread or not self._call.finished:
            if not self._unread:
                self._unread += pieces_of(await self._call.aask(lambda: self.upstream.apull()))
            if data := self._recoder.encode(self._unread.popleft()):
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
