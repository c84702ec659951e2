"""Unpacks blocks into events, trusting nothing that they say."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import zstandard

from redrive.store.chain import MIB, Block, Damaged
from redrive.store.deltas import DeltaDecoder
from redrive.store.events import Encoded, Event
from redrive.store.packing import MAX_VALUE_BYTES, lacking

_MAX_ROW_BYTES = 48 * MIB
_MAX_WINDOW = 8 * MIB

# zstd cannot be told to stop at a size, but this much input unpacks to 16 MiB at most.
_SIP = 512


def unpack(blocks: Iterable[Block], seq: int = 0) -> Iterator[Event]:
    """`seq` is the number of their first event."""
    for block in blocks:
        if block.fresh:
            unpacker = _Unpacker()
        try:
            yield from unpacker.events(block, seq)
        except (zstandard.ZstdError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Damaged(f"the block at event {seq} is malformed", seq) from error
        seq += block.events


class _Unpacker:
    def __init__(self) -> None:
        self._zstd = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW).decompressobj()
        self._deltas = DeltaDecoder()
        self._micros = 0
        self._literals = memoryview(b"")
        self._at = self._to_copy = 0

    def events(self, block: Block, first: int) -> Iterator[Event]:
        plain = self._inflate(block)
        end = plain.index(b"\n", 0, _MAX_ROW_BYTES)
        rows = json.loads(plain[:end].decode("utf-8", "surrogatepass"))
        if type(rows) is not list or len(rows) != block.events:
            raise ValueError("wrong number of events")
        self._literals = memoryview(plain)
        self._at = end + 1
        self._to_copy = block.copied
        for seq, row in enumerate(rows, first):
            yield self._event(seq, *row)
        if self._at < len(plain) or self._to_copy:
            raise ValueError("bytes left over")

    def _inflate(self, block: Block) -> bytearray:
        plain = bytearray()
        for at in range(0, len(block.payload), _SIP):
            plain += self._zstd.decompress(block.payload[at : at + _SIP])
            if len(plain) > block.size:
                raise Damaged("a block expands past the size that it declares")
        if len(plain) < block.size:
            raise ValueError("shorter than declared")
        return plain

    def _event(self, seq: int, kind: Any, task: Any, data: Any, recipes: Any, time: Any) -> Event:
        if not (type(kind) is type(task) is str and type(data) is type(recipes) is dict):
            raise TypeError("not an event")
        if type(time) is int:
            self._micros += time
            time = self._micros / 1e6
        elif type(time) is not float:
            raise TypeError("not a time")
        room = MAX_VALUE_BYTES
        for field, recipe in recipes.items():
            if type(recipe) is int:
                value = Encoded(self._take(recipe))
            else:
                rebuilt, copied = self._deltas.decode(recipe, self._take, room)
                value = Encoded(rebuilt)
                self._to_copy -= copied
            room -= len(value)
            if room < 0 or self._to_copy < 0:
                raise Damaged(f"event {seq} expands past its limit")
            data[field] = value
        if seq == 0 and kind != "start":
            raise Damaged("its first event is not a start")
        if field := lacking(kind, data):
            raise Damaged(f"event {seq}, a {kind}, has no valid {field!r}")
        return Event(seq, kind, task, time, data)

    def _take(self, count: int) -> memoryview:
        taken = self._literals[self._at : self._at + count]
        if len(taken) != count:
            raise ValueError("a value runs past its block")
        self._at += count
        return taken
