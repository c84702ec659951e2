"""Compression formats and wide text encodings, each unpacked in pieces of a bounded size."""

import codecs
import functools
import importlib
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs
import zstandard

# Bytes: the most that one step gives, and enough for any header.
STEP, HEAD = 1 << 20, 1 << 17


class Input:
    """Bytes that come in pieces, and can be looked at before they are taken."""

    def __init__(self, pieces: Iterable[bytes], start: int = 0) -> None:
        self._pieces, self._held, self._at = iter(pieces), b"", start
        self.position = start

    def peek(self, size: int) -> bytes:
        while len(self._held) - self._at < size and (piece := next(self._pieces, None)) is not None:
            used = min(self._at, len(self._held))
            self._held, self._at = self._held[used:] + piece, self._at - used
        return self._held[self._at : self._at + size]

    def skip(self, size: int) -> None:
        self._at += size
        self.position += size


@attrs.frozen
class Format:
    """A compression format: how to recognise it, unpack it and pack it again."""

    name: str
    magic: tuple[bytes, ...]
    decompressor: Callable[[], Any]
    # Is given the content, and the start of the original, whose settings it keeps.
    compress: Callable[[bytes, bytes], bytes]
    # The length of what comes before the compressed content, such as a name and a time.
    header: Callable[[bytes], int] = lambda head: 0
    # Bytes to feed at once. zstandard cannot limit its output, and makes 128 KiB of four bytes.
    feed: int = 1 << 14


class Unpacking:
    """The content of the stream at which `source` stands, and of any more that follow it directly."""

    def __init__(self, form: Format, source: Input, bytewise_from: int | None = None) -> None:
        self._form, self._source, self._bytewise_from = form, source, bytewise_from
        self.is_whole = self.is_damaged = False

    def __iter__(self) -> Iterator[bytes]:
        form, source = self._form, self._source
        while True:
            decompressor, self.is_whole = form.decompressor(), False
            if form is ZIP_MEMBER:
                # Members of other kinds are stored as they are, or have magic of their own.
                if (head := source.peek(30))[8:10] != b"\x08\0":
                    return
                source.skip(form.header(head))
            while not decompressor.eof:
                is_near_damage = self._bytewise_from is not None and source.position >= self._bytewise_from
                if not (piece := source.peek(1 if is_near_damage else form.feed)):
                    self.is_whole = isinstance(decompressor, _Recoder) and decompressor.is_between_characters
                    return
                try:
                    yield from _steps(decompressor, piece)
                except MemoryError:
                    raise
                except Exception:
                    # Each library has an error of its own.
                    self.is_damaged = True
                    return
                source.skip(len(piece) - len(decompressor.unused_data if decompressor.eof else b""))
            self.is_whole = True
            if form is ZIP_MEMBER or not source.peek(10).startswith(form.magic):
                return


def _steps(decompressor: Any, piece: bytes) -> Iterator[bytes]:
    if hasattr(decompressor, "needs_input"):
        yield decompressor.decompress(piece, STEP)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", STEP)
    elif isinstance(decompressor, _Inflater):
        while len(content := decompressor.decompress(piece, STEP)) == STEP and not decompressor.eof:
            yield content
            piece = decompressor.unconsumed_tail
        yield content
    else:
        yield decompressor.decompress(piece)


class _Recoder:
    """Stands in for a decompressor, and gives UTF-8."""

    eof = False

    def __init__(self, encoding: str) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")

    def decompress(self, piece: bytes) -> bytes:
        return self._decoder.decode(piece).encode(errors="surrogatepass")

    @property
    def is_between_characters(self) -> bool:
        return not self._decoder.getstate()[0]


def _wide(encoding: str, mark: bytes) -> Format:
    def encode(content: bytes, head: bytes) -> bytes:
        try:
            text = content.decode(errors="surrogatepass")
        except UnicodeDecodeError:
            text = content.decode(errors="replace")
        return mark + text.encode(encoding, "surrogatepass")

    return Format(encoding, (mark,), functools.partial(_Recoder, encoding[:6]), encode)


def _deflate(content: bytes, head: bytes = b"", level: int = 6) -> bytes:
    return zlib.compress(content, level, -zlib.MAX_WBITS)


def _gzip_header(head: bytes) -> int:
    flags, size = head[3], 10
    if flags & 4:
        size += 2 + int.from_bytes(head[size : size + 2], "little")
    for text in (8, 16):
        size = head.find(0, size) + 1 if flags & text else size
    return size + (flags & 2)


def _gzip(content: bytes, head: bytes) -> bytes:
    trailer = struct.pack("<II", zlib.crc32(content), len(content) & 0xFFFFFFFF)
    return head[: _gzip_header(head)] + _deflate(content, level={2: 9, 4: 1}.get(head[8], 6)) + trailer


def zip_header(head: bytes) -> int:
    return 30 + int.from_bytes(head[26:28], "little") + int.from_bytes(head[28:30], "little")


def _library(name: str) -> Any:
    """Python may be built without bz2 and lzma, and most runs need neither."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unsearchable(f"this Python lacks the module {name}") from None


class Unsearchable(MemoryError):
    """Packed data cannot be cleared of secrets, so like a value too large for memory it is not logged."""


_Inflater = type(zlib.decompressobj())
_LEVELS = {0x01: 1, 0x5E: 5, 0x9C: 6, 0xDA: 9}

GZIP = Format("gzip", (b"\x1f\x8b\x08",), lambda: zlib.decompressobj(31), _gzip, _gzip_header)
DEFLATE = Format("deflate", (), lambda: zlib.decompressobj(-zlib.MAX_WBITS), _deflate)
ZLIB = Format(
    "zlib",
    tuple(bytes([0x78, level]) for level in _LEVELS),
    zlib.decompressobj,
    lambda content, head: zlib.compress(content, _LEVELS.get(head[1], 6)),
)
BZ2 = Format(
    "bz2",
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
    lambda: _library("bz2").BZ2Decompressor(),
    lambda content, head: _library("bz2").compress(content, int(head[3:4])),
)
XZ = Format(
    "xz",
    (b"\xfd7zXZ\0",),
    lambda: _library("lzma").LZMADecompressor(),
    lambda content, head: _library("lzma").compress(content),
)
LZMA = Format(
    "lzma",
    (b"]\0\0",),
    XZ.decompressor,
    lambda content, head: _library("lzma").compress(content, _library("lzma").FORMAT_ALONE),
)
ZSTD = Format(
    "zstd",
    (b"\x28\xb5\x2f\xfd",),
    lambda: zstandard.ZstdDecompressor(max_window_size=1 << 30).decompressobj(),
    lambda content, head: zstandard.ZstdCompressor(write_checksum=True).compress(content),
    feed=512,
)
# For a zip file whose directory is missing or out of reach.
ZIP_MEMBER = Format(
    "zip member",
    (b"PK\3\4",),
    DEFLATE.decompressor,
    lambda content, head: head[: zip_header(head)] + _deflate(content),
    zip_header,
)
_WIDE = (
    _wide("utf-32-le", codecs.BOM_UTF32_LE),
    _wide("utf-32-be", codecs.BOM_UTF32_BE),
    _wide("utf-16-le", codecs.BOM_UTF16_LE),
    _wide("utf-16-be", codecs.BOM_UTF16_BE),
)
# Those whose magic is long enough to be looked for anywhere, each with a part of it and that part's offset.
_ANYWHERE = (
    *((form, form.magic[0], 0) for form in (GZIP, XZ, ZSTD, ZIP_MEMBER)),
    (BZ2, b"1AY&SY", 4),
)
_AT_START = (ZLIB, LZMA, *_WIDE)
MAGIC = tuple(magic for form in (GZIP, XZ, ZSTD, ZIP_MEMBER, BZ2, *_AT_START) for magic in form.magic)


def starts(data: bytes, *, is_start: bool = True) -> Iterator[tuple[int, Format]]:
    """Each place where a stream may begin, in order. `is_start` says that nothing came before `data`."""
    if is_start and (first := next((form for form in _AT_START if data.startswith(form.magic)), None)):
        yield 0, first
    places = [data.find(part, offset) for _, part, offset in _ANYWHERE]
    while found := [(at - _ANYWHERE[index][2], index) for index, at in enumerate(places) if at >= 0]:
        at, index = min(found)
        form, part, _ = _ANYWHERE[index]
        places[index] = data.find(part, places[index] + 1)
        if data.startswith(form.magic, at):
            yield at, form
