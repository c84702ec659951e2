"""Content codings. Secrets cannot be found in compressed bytes, so the log has bodies without them."""

import importlib
import importlib.util
import zlib
from collections.abc import Callable, Iterator

import zstandard

WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
_GZIP_START = b"\x1f"
# Is given each piece and then None, and gives all that can be made of them so far.
Coder = Callable[[bytes | None], bytes]


def names_in(header: str) -> list[str]:
    return header.lower().replace(",", " ").split()


class Gunzip:
    """A body may be several gzip members, with padding after each."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(WINDOW_BITS["gzip"])

    def __call__(self, piece: bytes | None) -> Iterator[bytes]:
        while piece:
            if self._member.eof:
                if (start := piece.find(_GZIP_START)) < 0:
                    break
                self._member, piece = zlib.decompressobj(WINDOW_BITS["gzip"]), piece[start:]
            yield self._member.decompress(piece)
            piece = self._member.unused_data


def encoder(header: str) -> Coder:
    """For a replay that lacks the bytes that were sent. It leaves out a coding that no client knows."""
    steps = [step for name in names_in(header) if (step := _encoder(name))]
    is_empty = True

    def encode(piece: bytes | None) -> bytes:
        nonlocal is_empty
        if piece is None and is_empty:
            return b""
        data, is_empty = piece or b"", piece is None
        for step in steps:
            data = step(data) if piece is not None else (step(data) if data else b"") + step(None)
        return data

    return encode


def _encoder(name: str) -> Coder | None:
    if name in WINDOW_BITS:
        deflate = zlib.compressobj(wbits=WINDOW_BITS[name])
        return _coder(deflate.compress, lambda: deflate.flush(zlib.Z_SYNC_FLUSH), deflate.flush)
    if name == "zstd":
        zstd = zstandard.ZstdCompressor().compressobj()
        return _coder(zstd.compress, lambda: zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), zstd.flush)
    if name == "br" and (module := next(filter(importlib.util.find_spec, ("brotli", "brotlicffi")), None)):
        brotli = importlib.import_module(module).Compressor()
        return _coder(brotli.process, brotli.flush, brotli.finish)
    return None


def _coder(compress: Callable[[bytes], bytes], flush: Callable[[], bytes], end: Callable[[], bytes]) -> Coder:
    return lambda piece: end() if piece is None else compress(piece) + flush()
