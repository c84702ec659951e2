"""Packs events into compressed blocks, and unpacks them. Unpacking trusts nothing that a block says."""

import functools
import json
import json.encoder
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import zstandard

from redrive.store.events import REQUIRED, Encoded, Event
from redrive.store.format.chain import MIB, Block, Damaged
from redrive.store.format.deltas import SMALLEST, DeltaDecoder, DeltaEncoder

MAX_VALUE_BYTES = 256 * MIB
_MAX_VALUES = 64
_MAX_FIELD_BYTES = 32 * MIB
MAX_DEPTH = 200
_MAX_ROW_BYTES = 48 * MIB
_MAX_WINDOW = 8 * MIB
# zstd cannot be told to stop at a size, but this much input unpacks to 16 MiB at most.
_SIP = 512

# Not ASCII-only, which would join two lone surrogates into one character.
# `JSONEncoder.encode` would make this anew for every event, which takes as long as using it.
_json_pieces = vars(json.encoder)["c_make_encoder"](
    None, json.JSONEncoder().default, json.encoder.encode_basestring, None, ":", ",", False, False, True
)
_REQUIRED = {kind: tuple(fields.items()) for kind, fields in REQUIRED.items()}
# Small tables, since a server has hundreds of these at once.
_ZSTD = zstandard.ZstdCompressionParameters.from_level(3, window_log=20, hash_log=16, chain_log=15)


class Entry(NamedTuple):
    """An event that is ready to pack: it is known to be storable, and the caller can no longer change it."""

    kind: str
    task: str
    time: int | float  # Whole microseconds, or else seconds.
    name: object
    fields: bytes
    values: dict[str, Encoded]
    size: int


def lacking(kind: str, data: Mapping[str, Any]) -> str | None:
    """The first required field that `data` lacks, if any."""
    for field, expected in _REQUIRED.get(kind, ()):
        if not isinstance(data.get(field), expected):
            return field
    return None


def prepare(kind: str, task: str, time: float, data: dict[str, Any]) -> Entry:
    """Serializes an event's plain fields.

    Raises `ValueError`, `TypeError` or `RecursionError` for whatever a reader would refuse.
    """
    if field := lacking(kind, data):
        raise ValueError(f"it has no valid {field!r}")
    plain, values, size = {}, {}, 0
    for field, value in data.items():
        if type(value) is Encoded:
            values[field] = value
            size += len(value)
        else:
            plain[field] = value
    fields = "".join(_json_pieces((kind, task, plain), 0)).encode("utf-8", "surrogatepass")
    if size > MAX_VALUE_BYTES or len(values) > _MAX_VALUES:
        raise ValueError(f"its values are over the limit of {_MAX_VALUES}, or {MAX_VALUE_BYTES // MIB} MiB")
    if len(fields) > 2 * MAX_DEPTH:
        if len(fields) > _MAX_FIELD_BYTES:
            raise ValueError(f"its fields are over the limit of {_MAX_FIELD_BYTES // MIB} MiB")
        if fields.count(b"[") + fields.count(b"{") > MAX_DEPTH and _too_deep(plain):
            raise ValueError(f"its fields nest deeper than the limit of {MAX_DEPTH}")
    micros = round(time * 1e6)
    exact = micros if micros / 1e6 == time else float(time)
    return tuple.__new__(Entry, (kind, task, exact, plain.get("name"), fields, values, size + len(fields)))


@functools.lru_cache(256)
def _key(field: object) -> str:
    return json.dumps(str(field), ensure_ascii=False)


def _too_deep(plain: dict[str, Any]) -> bool:
    level: list[Any] = [plain]
    for _ in range(MAX_DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inner if isinstance(item, dict | list | tuple)]
    return bool(level)


class Packer:
    """Packs entries into blocks that continue one zstd frame, so small commits compress well too."""

    def __init__(self) -> None:
        self._zstd = zstandard.ZstdCompressor(compression_params=_ZSTD).compressobj()
        self._deltas = DeltaEncoder()
        self._micros = 0
        self._fresh = True

    def pack(self, entries: Sequence[Entry]) -> Block:
        rows = []
        literals: list[bytes] = []
        copied = 0
        for kind, task, time, name, fields, values, _ in entries:
            if type(time) is int:
                time, self._micros = time - self._micros, time
            recipes = []
            for field, value in values.items():
                if len(value) < SMALLEST:
                    literals.append(value)
                    recipes.append(f"{_key(field)}:{len(value)}")
                else:
                    recipe, taken = self._deltas.encode(task, f"{kind} {name} {field}", value, literals)
                    recipes.append(f"{_key(field)}:{recipe}")
                    copied += taken
            rest = f",{{{','.join(recipes)}}},{time!r}]"
            rows.append(fields[:-1] + rest.encode("utf-8", "surrogatepass"))
        plain = b"".join((b"[", b",".join(rows), b"]\n", *literals))
        payload = self._zstd.compress(plain) + self._zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        fresh, self._fresh = self._fresh, False
        return Block(fresh, len(entries), len(plain), copied, payload)


def unpack(blocks: Iterable[Block], seq: int = 0) -> Iterator[Event]:
    """The events in these blocks, of which the first must be fresh. `seq` numbers the first event."""
    for block in blocks:
        if block.fresh:
            unpacker = _Unpacker()
        try:
            yield from unpacker.events(block, seq)
        except (zstandard.ZstdError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise Damaged(f"the block at event {seq} is malformed", seq) from error
        seq += block.events


class _Unpacker:
    """The state that a fresh block resets: the zstd frame, the bases of deltas, and the clock."""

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
        # Quicker than calling the class, which adds nothing to this.
        return Event.__new__(Event, seq, kind, task, time, data)

    def _take(self, count: int) -> memoryview:
        taken = self._literals[self._at : self._at + count]
        if len(taken) != count:
            raise ValueError("a value runs past its block")
        self._at += count
        return taken
