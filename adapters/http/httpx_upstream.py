"""The real response of httpx or httpx2. Exists only while recording, and is used only as the world."""

import collections
import operator
import re
from collections.abc import Iterable
from typing import Any

from redrive.adapters.http.bodies import Chunks
from redrive.adapters.http.exchange import head
from redrive.adapters.http.httpx_values import status_line, text_headers
from redrive.engine.answers import Chunk
from redrive.engine.calls import Call

# The way to h11's parser. It is not asked of the patch, since nothing depends on it but speed: where it
# leads nowhere, as under HTTP/2, the same pieces reach the agent, each as an event of its own.
_PARSER = operator.attrgetter("stream._httpcore_stream._stream._connection._h11_state")
_NEXT_CHUNK = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")


def decoder_for(httpx: Any, encoding: str) -> Any:
    empty = httpx.Response(200, headers={"content-encoding": encoding}, stream=httpx.ByteStream(b""))
    return empty._get_content_decoder()


def _is_decoded(httpx: Any, response: Any) -> bool:
    """httpx leaves an encoding that it does not know as it is."""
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


class Upstream:
    def __init__(self, httpx: Any, call: Call, response: Any) -> None:
        self.response = response
        self.iterator: Any = None
        # Secrets cannot be found in compressed bytes.
        self._decoder = response._get_content_decoder()
        self._chunks = Chunks(call)
        # Pieces that have been read and decoded. None stands for the end.
        self._read: collections.deque[bytes | None] = collections.deque()
        texts = status_line(response)
        decoded = _is_decoded(httpx, response)
        self.head = head(call.run, response.status_code, text_headers(response), decoded=decoded, **texts)
        self._parser = _parser_of(response)

    def _has_another(self) -> bool:
        """Whether a whole further chunk has been received, so that reading it cannot wait."""
        unparsed = self._parser.trailing_data[0] if self._parser else b""
        size = _NEXT_CHUNK.match(unparsed)
        return size is not None and size.end() + int(size[1], 16) <= len(unparsed)

    def pull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or iter(self.response.stream)
        while (chunk := self._one_by_one()) is None and not self._chunks.ended:
            try:
                while self._decode(next(raw, None)) and self._has_another():
                    pass
            except Exception as error:
                self._fail(error)
            if chunk := self._together():
                break
        if chunk:
            return chunk
        self.close()
        return self._chunks.rest()

    async def apull(self) -> Chunk | None:
        raw = self.iterator = self.iterator or aiter(self.response.stream)
        while (chunk := self._one_by_one()) is None and not self._chunks.ended:
            try:
                while self._decode(await anext(raw, None)) and self._has_another():
                    pass
            except Exception as error:
                self._fail(error)
            except BaseException:
                await self.aclose()
                raise
            if chunk := self._together():
                break
        if chunk:
            return chunk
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

    def _decode(self, raw: bytes | None) -> bool:
        decoded: bytes | Iterable[bytes] = self._decoder.flush() if raw is None else self._decoder.decode(raw)
        if data := decoded if isinstance(decoded, bytes) else b"".join(decoded):
            self._read.append(data)
        if raw is None:
            self._read.append(None)
        return raw is not None

    def _fail(self, error: Exception) -> None:
        self._chunks.failure = error
        self._read.append(None)

    def _together(self) -> Chunk | None:
        pieces: list[Any] = list(self._read)
        if chunk := self._chunks.take_together(pieces) if len(pieces) > 1 and pieces[-1] else None:
            self._read.clear()
        return chunk

    def _one_by_one(self) -> Chunk | None:
        while self._read:
            if chunk := self._chunks.take(self._read.popleft()):
                return chunk
        return None
