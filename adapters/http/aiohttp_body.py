"""The bodies of aiohttp's requests and responses."""

import io
from typing import Any

import aiohttp
from aiohttp.base_protocol import BaseProtocol

from redrive.adapters.http.bodies import Chunks
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.scheduler.task import acting_as


class _Collector:
    def __init__(self) -> None:
        self.data = io.BytesIO()

    async def write(self, chunk: bytes) -> None:
        self.data.write(chunk)


async def whole_body(request: Any, is_reusable: bool) -> bytes:
    body = request.body
    if not body or isinstance(body, bytes | bytearray):
        return bytes(body or b"")
    if is_reusable:
        return bytes(await body.as_bytes())
    await body.write(collector := _Collector())
    # That has used up a file or a generator.
    request.body = aiohttp.BytesPayload(data := collector.data.getvalue())
    return data


async def replace_body(request: Any, data: bytes, is_reusable: bool) -> None:
    if is_reusable:
        await request.update_body(data)
        return
    request.body = aiohttp.BytesPayload(data)
    if "content-length" in request.headers:
        request.headers["Content-Length"] = str(len(data))


class StandInProtocol(BaseProtocol):
    """There is no socket on the agent's side, so nothing to parse, pause or resume."""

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


class Content(aiohttp.StreamReader):
    """Asks for a chunk where the stock reader would wait."""

    def __init__(self, call: Call, loop: Any, limit: int, timer: Any) -> None:
        super().__init__(StandInProtocol(loop), limit, timer=timer, loop=loop)
        self._call, self._chunks, self._total_timeout = call, Chunks(call), timer
        self.real: Any = None

    async def _wait(self, func_name: str) -> None:
        with self._total_timeout:
            chunk = await self._call.aask(self._pull)
        if chunk:
            self.feed_data(chunk.value)
        else:
            self.feed_eof()

    async def _pull(self) -> Chunk | None:
        async def read() -> bytes | None:
            return await self.real.content.readany() or None

        try:
            if chunk := await self._chunks.apull(read):
                return chunk
        except BaseException:
            self.real.close()
            raise
        self.real.release()
        return self._chunks.rest()

    def close(self) -> None:
        self._call.close(lambda: self.real.release())
        with acting_as(None):
            self.real = None
