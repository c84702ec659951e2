"""The body of an aiohttp response, read from a call instead of a socket."""

import contextlib
from typing import Any, cast

import aiohttp
from aiohttp.base_protocol import BaseProtocol
from aiohttp.helpers import TimerNoop

from redrive.adapters.http.bodies import Body, Piece
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call, begin
from redrive.engine.run.reads import read
from redrive.scheduler.task import acting_as
from redrive.store.events import BODY_END, CHUNK_END


class StandInProtocol(BaseProtocol):
    """A protocol for the agent's side, which has no socket, and so nothing to parse, pause or resume."""

    connected, upgraded = True, False
    options: dict[str, Any]
    # The head of the response, and its content.
    answer: tuple[Any, "Content"]

    def set_response_params(self, **options: Any) -> None:
        self.options = options

    async def read(self) -> tuple[Any, "Content"]:
        return self.answer

    def pause_reading(self, *args: Any, **kwargs: Any) -> None:
        pass

    resume_reading = pause_reading


class _TotalTimeout:
    """The session's total timeout.

    It ends when the whole body has arrived, whether or not the agent has read it.
    """

    def __init__(self, timer: Any, body: Body) -> None:
        self._timer, self._body, self._was_met = timer or TimerNoop(), body, False

    def arrived(self) -> None:
        with contextlib.suppress(TimeoutError):
            self._timer.assert_timeout()
            self._was_met = True

    def assert_timeout(self) -> None:
        try:
            self._timer.assert_timeout()
        except TimeoutError:
            if not (
                self._body.is_exact and read("a body came in time", lambda: self._was_met, lambda _: False)
            ):
                raise
            self._timer = TimerNoop()

    def __enter__(self) -> None:
        self.assert_timeout()
        self._timer.__enter__()

    def __exit__(self, *exc_info: Any) -> Any:
        return self._timer.__exit__(*exc_info)


class Content(aiohttp.StreamReader):
    """A `StreamReader` that asks its call for a chunk where the stock one would wait or be fed."""

    def __init__(self, call: Call, loop: Any, limit: int, timer: Any) -> None:
        self.body = Body(call)
        self._total = _TotalTimeout(timer, self.body)
        super().__init__(StandInProtocol(loop), limit, timer=cast(Any, self._total), loop=loop)
        self._name, self._is_waiting = call.name, False
        # The world's: the real response, and how much of it has been read.
        self._real: Any = None
        self._taken = 0

    def opened(self, real: Any) -> bool:
        """Takes the real response, as the world. Returns whether any of the body came with the head."""
        self._real = real
        real.content.on_eof(self._total.arrived)
        return self._has_arrived()

    async def begin(self, head: dict[str, Any], *, is_chunked: bool) -> None:
        self.body.begin(head)
        if is_chunked and self.body.is_exact:
            self.begin_http_chunk_receiving()
        if head.get("arrived"):
            with contextlib.suppress(aiohttp.ClientError):
                await self._wait("read")

    async def wait_eof(self) -> None:
        while not super().is_eof():
            await self._wait("wait_eof")

    def is_eof(self) -> bool:
        self._catch_up()
        return super().is_eof()

    def at_eof(self) -> bool:
        self._catch_up()
        return super().at_eof()

    def read_nowait(self, n: int = -1) -> bytes:
        self._catch_up()
        return super().read_nowait(n)

    def close(self) -> None:
        self.body.call.close(self.body.end)
        with acting_as(None):
            real, self._real = self._real, None
            if real is not None:
                real.release()

    async def _wait(self, func_name: str) -> None:
        if self._is_waiting:
            raise RuntimeError(
                f"{func_name}() called while another coroutine is already waiting for incoming data"
            )
        body = self.body
        with self._total:
            if body.call.finished and body.is_exact:
                # A read was cancelled, which ends a call but not a response.
                body.call = begin("transfer", f"rest of {self._name}", "read", dict) or body.call
            self._is_waiting = True
            try:
                pieces = [*body.pieces(await body.call.aask(self._pull))]
                if BODY_END in pieces:
                    await body.call.aask(self._pull)
            except Exception as error:
                if body.is_exact:
                    self.set_exception(error)
                raise
            finally:
                self._is_waiting = False
        self._feed(pieces, is_last=body.call.finished and not self.exception())

    def _catch_up(self) -> None:
        body, call = self.body, self.body.call
        if call.finished or self._is_waiting or not body.is_exact or call.must_be_awaited:
            return
        if read("more of a body has come", self._has_arrived, lambda made_up: False):
            try:
                pieces = [*body.pieces(call.ask_at_once(self._pull_at_once))]
                if BODY_END in pieces:
                    call.ask_at_once(self._pull_at_once)
            except Exception as error:
                return self.set_exception(error)
            self._feed(pieces, is_last=call.finished)

    def _feed(self, pieces: list[Piece], *, is_last: bool) -> None:
        for piece in pieces:
            if isinstance(piece, bytes):
                self.feed_data(piece)
            elif piece == CHUNK_END:
                self.end_http_chunk_receiving()
        if is_last:
            self.feed_eof()

    def _has_arrived(self) -> bool:
        content = self._real.content
        return bool(content.is_eof() or content.exception() or content.total_bytes > self._taken)

    async def _pull(self) -> Chunk | None:
        content = self._real.content

        async def receive() -> list[Piece]:
            pieces: list[Piece] = []
            # Reading lets the parser go on, so there may be no end to what can be had without waiting.
            limit = None
            while content is not aiohttp.EMPTY_PAYLOAD and (limit is None or self._taken < limit):
                data, is_chunk_end = await content.readchunk()
                pieces += [data] * bool(data) + [CHUNK_END] * is_chunk_end
                self._taken += len(data)
                limit = 0 if content.exception() else limit or content.total_bytes
            return [*pieces, BODY_END] if content.at_eof() else pieces

        return await self.body.apull(receive)

    def _pull_at_once(self) -> Any:
        try:
            self._pull().send(None)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("what had arrived was waited for")
