"""The real response of httpx or httpx2. Exists only while recording, and is used only as the world."""

import operator
import re
from collections.abc import Iterable
from typing import Any

from redrive.adapters.http.bodies import END, Body, Decode, Piece
from redrive.adapters.http.httpx_values import status_line, text_headers
from redrive.engine.answers import Chunk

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
            pieces = [next(raw, END)]
            while pieces[-1] != END and self._has_another():
                pieces.append(next(raw, END))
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
            pieces = [await anext(raw, END)]
            while pieces[-1] != END and self._has_another():
                pieces.append(await anext(raw, END))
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


def _decoding(decoder: Any) -> Decode:
    def decode(raw: bytes | None) -> Iterable[bytes]:
        decoded: bytes | Iterable[bytes] = decoder.flush() if raw is None else decoder.decode(raw)
        return [decoded] if isinstance(decoded, bytes) else decoded

    return decode
