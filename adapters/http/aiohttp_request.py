"""Runs the agent's code that aiohttp calls as it sends a request: a body's payload, and trace callbacks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp

from redrive.adapters.http.sending import MORE, Sending, is_plain_file
from redrive.engine.run.calls import begin
from redrive.scheduler.task import acting_as

# The others are fired by the session, on the agent's side.
SIGNALS = (
    *(f"on_connection_{name}" for name in ("queued_start", "queued_end", "create_start", "create_end")),
    *(f"on_dns_{name}" for name in ("resolvehost_start", "resolvehost_end", "cache_hit", "cache_miss")),
    *("on_connection_reuseconn", "on_request_headers_sent", "on_request_chunk_sent"),
)
# What sending may add to a request, which a middleware may then send again.
_ADDED = ("Content-Type", "Connection")
# Sends for real, with these pieces and these traces.
Exchange = Callable[[AsyncIterator[bytes], list[Any]], Awaitable[Any]]


def added_headers(request: Any) -> dict[str, str]:
    """Returns the headers that sending added, but none with a parameter: a form's boundary is in its call."""
    return {name: value for name in _ADDED if ";" not in (value := request.headers.get(name, ";"))}


def add_headers(request: Any, added: dict[str, str]) -> None:
    for name, value in added.items():
        request.headers.setdefault(name, value)


class Pieces(aiohttp.Payload):
    """The payload of the real request, which writes the pieces that the agent's own payload made."""

    _autoclose = True

    async def write(self, writer: Any) -> None:
        async for piece in self._value:
            await writer.write(piece)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("Unable to decode a body that is being sent")


class _Writer:
    """The writer that the agent's payload is given, which passes each chunk to a callback."""

    def __init__(self, write: Callable[[Any], Awaitable[None]]) -> None:
        self._write = write

    async def write(self, chunk: Any, **options: Any) -> None:
        await self._write(chunk)

    async def drain(self) -> None:
        pass


def _length(request: Any) -> int | None:
    length = request.headers.get("Content-Length", "")
    return int(length) if length.isdigit() else None


def is_streamed(request: Any) -> bool:
    """Whether the body is made as it is sent. Any other is all there, and may be read ahead."""
    if not request.body or isinstance(request.body, bytes | aiohttp.BytesPayload):
        return False
    if _length(request) is None:
        return True
    return not (type(request.body) is aiohttp.MultipartWriter or is_plain_file(request.body._value))


async def _write_body(request: Any, write: Callable[[Any], Awaitable[None]]) -> None:
    body = request.body
    if isinstance(body, bytes | bytearray):
        await write(body)
    elif hasattr(body, "write_with_length"):
        await body.write_with_length(_Writer(write), _length(request))
    else:
        await body.write(_Writer(write))


async def read_ahead(sending: Sending, request: Any, *, as_bytes: bool) -> None:
    async def add(chunk: Any) -> None:
        sending.add(chunk)

    try:
        if as_bytes and isinstance(request.body, aiohttp.Payload):
            await add(await request.body.as_bytes())
        else:
            await _write_body(request, add)
    except Exception as error:
        sending.fail(error)


class Upload:
    """One request being sent.

    It pauses for each callback, and writes the body in its own task, as aiohttp does.
    """

    def __init__(self, sending: Sending, request: Any, traces: list[Any]) -> None:
        self._sending, self._request, self._traces = sending, request, traces
        self.writer: asyncio.Task[None] | None = None
        self._wanted, self._size = asyncio.Event(), 0
        # Whether the response's head has come, as it may before the body has all gone.
        self._is_answered = False
        # The world's: the pieces on their way, and what tells that the client wants another.
        self._pieces: asyncio.Queue[Any] | None = None
        self._demands: asyncio.Queue[None] | None = None

    async def send(self, exchange: Exchange) -> None:
        try:
            await self._sending.apause(
                lambda pieces, turn, changed: self._relay(exchange, turn),
                self._more,
                self._callback,
                self._read_ahead,
            )
        except BaseException:
            self.cancel()
            raise
        self._sending.is_whole |= not self._request.body or bool(self.writer and self.writer.done())
        self._is_answered = True
        self._wanted.set()

    def cancel(self) -> None:
        if self.writer:
            self.writer.cancel()

    async def _callback(self, name: str, *args: Any) -> None:
        request = self._request
        if name == "send_request_headers":
            add_headers(request, *args)
            args = request.method, request.url, request.headers
        elif name == "send_request_chunk_sent":
            args = request.method, request.url, b""
        for trace in self._traces:
            await getattr(trace, name)(*args)

    async def _read_ahead(self) -> None:
        await read_ahead(self._sending, self._request, as_bytes=False)

    async def _more(self) -> None:
        self._wanted.set()
        self.writer = self.writer or asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        try:
            await _write_body(self._request, self._write)
        except Exception as error:
            self._hand_over(error)
        else:
            self._hand_over(None)

    async def _write(self, chunk: Any) -> None:
        request, transfer = self._request, self._sending.transfer
        for trace in self._traces:
            await trace.send_request_chunk_sent(request.method, request.url, chunk)
        if not self._is_answered:
            self._wanted.clear()
            self._hand_over(piece := self._sending.add(chunk))
            self._size += len(piece)
            if self._size == _length(request):
                self._sending.is_whole = True
                # The server may answer now, and aiohttp closes a connection whose writer is still waiting.
                self._hand_over(None)
            else:
                await self._wanted.wait()
            return

        async def late() -> None:
            assert self._demands
            self._hand_over(bytes(chunk))
            await self._demands.get()

        assert transfer
        call = begin("transfer", f"rest of {transfer.name}", "write", lambda: {"body": bytes(chunk)})
        await (call.aask(late) if call else late())

    def _hand_over(self, piece: Any) -> None:
        if self._pieces is not None:
            with acting_as(None):
                self._pieces.put_nowait(piece)

    async def _relay(self, exchange: Exchange, turn: Callable[[Any], Awaitable[Any]]) -> Any:
        """Sends as the world. aiohttp turns to the agent from several tasks, and only this can pause."""
        pauses: asyncio.Queue[tuple[Any, asyncio.Future[None]] | None] = asyncio.Queue()
        handed = self._pieces = asyncio.Queue[Any]()
        demands = self._demands = asyncio.Queue[None]()

        async def pause(step: Any) -> None:
            if not task.done():
                pauses.put_nowait((step, reply := asyncio.get_running_loop().create_future()))
                await asyncio.wait([reply, task], return_when=asyncio.FIRST_COMPLETED)
                if reply.done():
                    reply.result()

        async def pieces() -> AsyncIterator[bytes]:
            while True:
                if task.done():
                    demands.put_nowait(None)
                if handed.empty():
                    await pause(MORE)
                if (piece := await handed.get()) is None:
                    return
                if isinstance(piece, Exception):
                    raise piece
                yield piece

        task = asyncio.ensure_future(
            exchange(pieces(), [_Trace(pause, self._request)] if self._traces else [])
        )
        task.add_done_callback(lambda task: pauses.put_nowait(None))
        try:
            while waiting := await pauses.get():
                try:
                    waiting[1].set_result(await turn(waiting[0]))
                except Exception as error:
                    waiting[1].set_exception(error)
            return task.result()
        finally:
            task.cancel()


class _Trace:
    """The trace that the real connection and request get. It pauses them for the agent's own traces."""

    def __init__(self, pause: Callable[[Any], Awaitable[None]], request: Any) -> None:
        self._pause, self._request = pause, request

    def __getattr__(self, name: str) -> Callable[..., Awaitable[None]]:
        return lambda *args: self._pause([name, *args])

    async def send_request_headers(self, *args: Any) -> None:
        await self._pause(["send_request_headers", added_headers(self._request)])

    async def send_request_chunk_sent(self, *args: Any) -> None:
        """The agent's writer tells of a body. Old releases also write one that is not there."""
        if not self._request.body:
            await self._pause(["send_request_chunk_sent"])
