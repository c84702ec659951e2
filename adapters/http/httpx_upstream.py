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

_PARSER = operator.attrgetter("stream._httpcore_stream._stream._connection._h11_state")
_NEXT_CHUNK = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")


def _is_identity(decoder: Any) -> bool:
    if type(decoder).__name__ == "MultiDecoder":
        return all(map(_is_identity, decoder.children))
    return type(decoder).__name__ == "IdentityDecoder"


class Upstream:
    def __init__(self, call: Call, response: Any) -> None:
        self.response = response
        self.iterator: Any = None
        # Secrets cannot be found in compressed bytes.
        self._decoder = response._get_content_decoder()
        self._chunks = Chunks(call)
        # Pieces that have been read and decoded. None stands for the end.
        self._read: collections.deque[bytes | None] = collections.deque()
        texts = status_line(response)
        # httpx leaves an encoding that it does not know as it is.
        decoded = "content-encoding" in response.headers and not _is_identity(self._decoder)
        self.head = head(call.run, response.status_code, text_headers(response), decoded=decoded, **texts)
        try:
            is_chunked = response.headers.get("transfer-encoding") == "chunked"
            self._unparsed = _PARSER(response)._receive_buffer._data if is_chunked else b""
        except AttributeError:
            # HTTP/2, or a transport of the user's.
            self._unparsed = b""

    def _has_another(self) -> bool:
        """Whether a whole further chunk has been received, so that reading it cannot wait."""
        size = _NEXT_CHUNK.match(self._unparsed)
        return size is not None and size.end() + int(size[1], 16) <= len(self._unparsed)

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
