"""The body of an httpx or httpx2 response, pulled from the world a chunk at a time."""

import collections
from collections.abc import Iterator
from typing import Any, Self

from redrive.adapters.http.bodies import Body, Piece
from redrive.adapters.http.httpx_trace import Trace
from redrive.adapters.http.httpx_upstream import Upstream
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.scheduler.task import acting_as, here


class Stream:
    """What the agent's response reads from."""

    def __init__(self, call: Call, trace: Trace | None) -> None:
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
        """httpx gives a connection back to the pool when the iterator of a half-read body is dropped."""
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
    """No async generator, since the loop would finalize one in a task of the agent's."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        return await self._stream.next()

    def __del__(self) -> None:
        self._stream.let_go()
