"""A response's body on its two sides: decoded for the log, and encoded again for a client that asks."""

import itertools
import zlib
from collections.abc import Awaitable, Callable, Sequence

from redrive.engine.answers import Chunk
from redrive.engine.calls import Call
from redrive.engine.pieces import Pieces

WINDOW_BITS = {"gzip": 31, "deflate": 15}


class Chunks:
    """Turns what is read from the network into answers, none of which ends inside a secret."""

    def __init__(self, call: Call) -> None:
        self.ended = False
        self.failure: Exception | None = None
        self._pieces = Pieces(call.run.secrets)

    def take(self, decoded: bytes | None) -> Chunk | None:
        self.ended = decoded is None
        data = self._pieces.feed(decoded or b"")
        return Chunk(data) if data else None

    def pull(self, read: Callable[[], bytes | None]) -> Chunk | None:
        """`read` gives decoded bytes, and None at the end. Once this gives None, only `rest` is left."""
        try:
            while not self.ended:
                if chunk := self.take(read()):
                    return chunk
        except Exception as error:
            self.failure = error
        return None

    async def apull(self, read: Callable[[], Awaitable[bytes | None]]) -> Chunk | None:
        try:
            while not self.ended:
                if chunk := self.take(await read()):
                    return chunk
        except Exception as error:
            self.failure = error
        return None

    def take_together(self, pieces: list[bytes]) -> Chunk | None:
        """One answer for them all, at little more than the cost of one. None if they hold a secret."""
        data = b"".join(pieces)
        return Chunk(data, cuts=list(map(len, pieces))) if self._pieces.passes_whole(data) else None

    def rest(self) -> Chunk | None:
        """What was kept back comes before the end, or the failure."""
        self.ended = True
        if rest := self._pieces.rest():
            return Chunk(rest)
        if self.failure:
            raise self.failure
        return None


def pieces_of(chunk: Chunk | None) -> Sequence[Chunk | None]:
    if not (chunk and chunk.cuts):
        return (chunk,)
    starts = list(itertools.accumulate(chunk.cuts[:-1], initial=0))
    return [Chunk(chunk.value[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]


class Recoder:
    """Compresses each chunk as it comes. With an encoding that it does not know, it changes nothing."""

    def __init__(self, encoding: str = "") -> None:
        bits = WINDOW_BITS.get(encoding.lower())
        self._compressor = zlib.compressobj(wbits=bits) if bits else None
        self._empty = True

    def encode(self, chunk: Chunk | None) -> bytes:
        if (compressor := self._compressor) is None:
            return chunk.value if chunk else b""
        if chunk is None:
            return b"" if self._empty else compressor.flush()
        self._empty = False
        return compressor.compress(chunk.value) + compressor.flush(zlib.Z_SYNC_FLUSH)
