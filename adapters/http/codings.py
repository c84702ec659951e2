"""HTTP content codings. Secrets cannot be found in compressed bytes, so bodies are logged decoded."""

import codecs
import importlib
import importlib.util
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

from redrive.engine.secrets.packed import compression, unpacking
from redrive.engine.secrets.packed.compression import Format, Unsearchable

WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
_GZIP_START = b"\x1f"
_CHUNK = re.compile(rb"([0-9a-fA-F]{1,16})[^\r\n]{0,200}\r\n")
# Is given each piece and then None, and gives all that can be made of them so far.
Coder = Callable[[bytes | None], bytes]


def names_in(header: str) -> list[str]:
    return header.lower().replace(",", " ").split()


class Gunzip:
    """A decoder for gzip. A body may be several members, with padding after each."""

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
    """Returns an encoder for a replay that lacks the bytes that were sent.

    It skips a coding that no client knows.
    """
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
    if name == "br" and (module := _brotli()):
        brotli = module.Compressor()
        return _coder(brotli.process, brotli.flush, brotli.finish)
    return None


def _coder(compress: Callable[[bytes], bytes], flush: Callable[[], bytes], end: Callable[[], bytes]) -> Coder:
    return lambda piece: end() if piece is None else compress(piece) + flush()


def _brotli() -> Any:
    name = next(filter(importlib.util.find_spec, ("brotli", "brotlicffi")), None)
    return name and importlib.import_module(name)


class _Unbrotli:
    """A Brotli decompressor shaped like the standard library's.

    Releases before 1.2 cannot limit their output.
    """

    unused_data = b""

    def __init__(self) -> None:
        self._real = _brotli().Decompressor()
        self.needs_input = True

    @property
    def eof(self) -> bool:
        return bool(self._real.is_finished())

    def decompress(self, piece: bytes, most: int) -> bytes:
        if not hasattr(self._real, "can_accept_more_data"):
            return bytes(self._real.process(piece))
        content = bytes(self._real.process(piece, output_buffer_limit=most))
        self.needs_input = not content and self._real.can_accept_more_data()
        return content


_BROTLI = Format("br", (), _Unbrotli, lambda content, head: _brotli().compress(content, quality=5), feed=512)
_FORMATS = {
    "gzip": [compression.GZIP],
    "x-gzip": [compression.GZIP],
    "deflate": [compression.ZLIB, compression.DEFLATE],
    "zstd": [compression.ZSTD],
    "br": [_BROTLI],
}
_HINTS = {"br": "; install brotli"}


def named_in(headers: list[tuple[str, str]]) -> list[str]:
    """Returns the codings that the headers name, in the order in which they were applied."""
    values = (value for name, value in headers if name.lower() == "content-encoding")
    return [name for name in names_in(",".join(values)) if name != "identity"]


def unknown_among(names: list[str]) -> str | None:
    """Returns the first coding that cannot be decoded here."""
    unknown = (name for name in names if name not in _FORMATS or (name == "br" and not _brotli()))
    return next((name for name in unknown if name != "aws-chunked"), None)


def is_text(data: bytes) -> bool:
    """Whether the data is text, and so not compressed. Some servers name a character set as the coding."""
    try:
        return not re.search("[\0-\x08]", codecs.getincrementaldecoder("utf-8")().decode(data[: 1 << 16]))
    except UnicodeDecodeError:
        return False


def rewrite(body: bytes, names: list[str], change: unpacking.Change) -> bytes:
    """Changes the content of `body` inside its codings.

    A coding that it does not really have is passed over.
    """
    if not (names and body):
        return change(body)
    *inner, name = names

    def change_inner(content: bytes) -> bytes:
        return rewrite(content, inner, change)

    if unknown_among([name]) and not (is_text(body) or unpacking.begins(body[: unpacking.BEGINNING])):
        raise Unsearchable(f"its coding {name} cannot be searched for secrets{_HINTS.get(name, '')}")
    for form in () if unknown_among([name]) else _FORMATS.get(name, ()):
        if (recoded := unpacking.rewrite_as(form, body, change_inner)) is not None:
            return recoded
    return change_inner(body)


def unchunked(body: bytes) -> bytes:
    """Strips the framing of `aws-chunked`, whose lengths, checksums and signatures a placeholder changes."""
    chunks, at = list[bytes](), 0
    while match := _CHUNK.match(body, at):
        if not (size := int(match[1], 16)):
            return b"".join(chunks)
        chunks.append(body[match.end() : match.end() + size])
        at = min(match.end() + size + 2, len(body))
    return body
