"""Lets the search for secrets see into websocket frames, which are masked and often compressed.

This is for servers, and for clients that have no adapter.
"""

import re
import weakref
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from redrive.engine.guard.notices import TOOL_FIX
from redrive.engine.run.active_run import ActiveRun
from redrive.store.events import MarkType

_UPGRADE = re.compile(rb"(?i)\A(GET |HTTP/1.1 101 )(?s:.*?)\nupgrade: *websocket\r")
_BLANK_LINE = b"\r\n\r\n"
_FINAL, _COMPRESSED, _CONTROL, _OPCODE, _MASKED = 0x80, 0x40, 0x08, 0x0F, 0x80
# By a header's seven bits of length: how many more bytes hold the real length.
_LONG = {126: 2, 127: 8}
_END_OF_DEFLATE = b"\0\0\xff\xff"
# Bytes of a message within which a secret that lies across two pieces is found.
_OVERLAP = 1 << 14
_LONGEST_HEAD = 1 << 16


class _Piece(NamedTuple):
    """Part of a stream, as it would be with a mask of zeros, and as the text that it holds."""

    unmasked: bytes
    text: bytes
    is_compressed: bool = False


class _Frames:
    """One direction of a connection. It passes bytes through until it has seen the upgrade's headers."""

    def __init__(self) -> None:
        self.is_on = False
        self._head = self._header = self._mask = b""
        self._left, self._is_compressed = 0, False
        self._first = 0
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def feed(self, data: bytes) -> Iterator[_Piece]:
        at = 0 if self.is_on else self._skip_head(data)
        yield _Piece(data[:at], data[:at])
        while at < len(data):
            if self._left:
                piece = data[at : at + self._left]
                yield self._payload(piece)
            else:
                piece = data[at : at + 1]
                yield self._header_byte(piece)
            at += len(piece)

    def _skip_head(self, data: bytes) -> int:
        known = len(self._head)
        if not (known or data.startswith((b"GET ", b"HTTP/1.1 101 "))):
            return len(data)
        head, is_whole, _ = (self._head + data).partition(_BLANK_LINE)
        self._head = b"" if is_whole or len(head) > _LONGEST_HEAD else head
        self.is_on = bool(is_whole and _UPGRADE.match(head + _BLANK_LINE))
        return len(head) + len(_BLANK_LINE) - known if self.is_on else len(data)

    def _header_byte(self, byte: bytes) -> _Piece:
        header = self._header = self._header + byte
        if len(header) < 2:
            return _Piece(byte, b"")
        mask_at = 2 + _LONG.get(length := header[1] & ~_MASKED, 0)
        unmasked = b"\0" if len(header) > mask_at else byte
        if len(header) < mask_at + 4 * bool(header[1] & _MASKED):
            return _Piece(unmasked, b"")
        self._left = int.from_bytes(header[2:mask_at]) if length in _LONG else length
        self._header, self._first, self._mask = b"", header[0], header[mask_at:]
        if not self._first & _CONTROL and self._first & _OPCODE:
            self._is_compressed = bool(self._first & _COMPRESSED)
        # With no length, which is not the same for a placeholder.
        kind = f"[frame {self._first & _OPCODE}] ".encode() if self._first & _OPCODE else b""
        return _Piece(unmasked, kind + (b"" if self._left else self._payload(b"").text))

    def _payload(self, data: bytes) -> _Piece:
        self._left -= len(data)
        if mask := self._mask:
            key = (mask * (len(data) // 4 + 1))[: len(data)]
            data = (int.from_bytes(data) ^ int.from_bytes(key)).to_bytes(len(data))
            self._mask = mask[len(data) % 4 :] + mask[: len(data) % 4]
        if self._first & _CONTROL or not self._is_compressed:
            return _Piece(data, data)
        is_last = self._first & _FINAL and not self._left
        try:
            return _Piece(data, self._inflater.decompress(data + _END_OF_DEFLATE * bool(is_last)), True)
        except zlib.error:
            return _Piece(data, data, True)


class Upgrade:
    """Both directions of a connection that may turn into a websocket."""

    def __init__(self, run: ActiveRun, label: str) -> None:
        self._run, self._label = weakref.ref(run), label
        self._sent, self._received = _Frames(), _Frames()
        self._recent, self._is_withheld = b"", False

    def sent(self, data: bytes) -> bytes:
        """What is sent is only compared, so the log has the messages' text."""
        return b"".join(piece.text for piece in self._sent.feed(data))

    def received(self, data: bytes) -> bytes:
        """A replay needs valid frames. One that is compressed cannot take a placeholder."""
        pieces, run = list(self._received.feed(data)), self._run()
        if run and not self._is_withheld and any(piece.is_compressed for piece in pieces):
            text = self._recent + b"".join(piece.text for piece in pieces)
            self._recent, self._is_withheld = text[-_OVERLAP:], run.secrets.scrub_text(text) != text
            if self._is_withheld:
                what = f"the rest of {self._label} is not logged, since a compressed message held a secret"
                run.warn_of(run.scheduler.main.task, MarkType.LEAK, f"{what}; {TOOL_FIX}")
        return bytes(len(data)) if self._is_withheld else b"".join(piece.unmasked for piece in pieces)
