"""The byte stream of a run: blocks, one after another, chained by SHA-256.

Limits are checked from the blocks' headers before anything is unpacked, so a bundle that would expand without
bound is refused cheaply. A block's 4-byte check only locates damage: the comparison that counts is with the
head. The same events, committed at other moments, have another head.
"""

import hashlib
from collections.abc import Callable, Iterator

import attrs

from redrive.store.errors import RedriveError

FORMAT = 1
MIB = 1 << 20
MAX_BLOCK_EVENTS = 256
_MAX_BLOCK_BYTES = 320 * MIB

# A stream may unpack to this allowance plus this multiple of its own length.
_ALLOWANCE = 512 * MIB
_EXPANSION = 1024
# Copying from a delta's base is far cheaper than unpacking, and long chats do a great deal of it.
_COPY_DISCOUNT = 64
_CHECK_BYTES = 4


class Damaged(Exception):
    """Stored bytes break the format. The message is a clause that says how."""

    def __init__(self, clause: str, event: int | None = None) -> None:
        super().__init__(clause)
        self.event = event  # The first that is in doubt.


def check_format(line: bytes, noun: str, name: str) -> None:
    """Check the first line of a `run` or a `bundle`, which every format version begins with."""
    prefix = f"redrive {noun} ".encode()
    version = line.removeprefix(prefix)
    if not line.startswith(prefix) or not version.isdigit() or len(version) > 9 or int(version) < 1:
        raise Damaged(f"it does not begin like a redrive {noun}")
    if int(version) > FORMAT:
        raise RedriveError(
            f"{name} is in format {int(version)}, newer than this redrive reads ({FORMAT}): upgrade redrive."
        )


@attrs.frozen
class Block:
    """Events that were committed together, packed."""

    fresh: bool  # It depends on no earlier block.
    events: int
    size: int  # Of the payload, once unpacked.
    copied: int  # Bytes that its deltas take from their bases.
    payload: bytes

    @property
    def cost(self) -> int:
        return self.size + self.copied // _COPY_DISCOUNT


@attrs.frozen
class Tip:
    """The end of a stream: its last hash, which is its head, and its totals."""

    head: bytes = hashlib.sha256(b"redrive log 1").digest()
    length: int = 0
    events: int = 0
    cost: int = 0

    def extend(self, block: Block) -> "Link":
        short = -(-(self.cost + block.cost - _ALLOWANCE) // _EXPANSION) - self.length - len(block.payload)
        if short > 0:
            # Three zero bytes are an empty zstd block. Padding keeps an honest run within the limit.
            block = attrs.evolve(block, payload=block.payload + bytes(3 * (short // 3 + 1)))
        header = _header(block)
        return Link(header, block, self.after(header, block))

    def after(self, header: bytes, block: Block) -> "Tip":
        digest = hashlib.sha256(self.head + header)
        digest.update(block.payload)
        length = self.length + len(header) + len(block.payload) + _CHECK_BYTES
        return Tip(digest.digest(), length, self.events + block.events, self.cost + block.cost)


START = Tip()


def _header(block: Block) -> bytes:
    header = bytearray()
    for number in (int(block.fresh), block.events, block.size, block.copied, len(block.payload)):
        while number > 0x7F:
            header.append(number & 0x7F | 0x80)
            number >>= 7
        header.append(number)
    return bytes(header)


class _Cursor:
    """Takes exact numbers of bytes from pieces of any size."""

    def __init__(self, piece_at: Callable[[int], bytes], offset: int, length: int) -> None:
        self._piece_at = piece_at
        self._left = length - offset
        self._offset = offset
        self._piece = memoryview(b"")

    def take(self, count: int) -> bytes:
        self._left -= count
        if self._left < 0:
            raise Damaged("a block runs past the end of the log")
        parts = []
        while count > len(self._piece):
            parts.append(self._piece)
            count -= len(self._piece)
            self._piece = memoryview(self._piece_at(self._offset))
            self._offset += len(self._piece)
            if not self._piece:
                raise Damaged("it is cut short")
        parts.append(self._piece[:count])
        self._piece = self._piece[count:]
        return b"".join(parts)

    def number(self, header: bytearray) -> int:
        number = 0
        for shift in range(0, 56, 7):
            header += self.take(1)
            number |= (header[-1] & 0x7F) << shift
            if header[-1] < 0x80:
                return number
        raise Damaged("a block's header is malformed")


@attrs.frozen
class Link:
    """A block together with its header and the stream's tip after it."""

    header: bytes
    block: Block
    tip: Tip

    def stored(self) -> bytes:
        return b"".join((self.header, self.block.payload, self.tip.head[:_CHECK_BYTES]))


def read_chain(
    piece_at: Callable[[int], bytes], length: int, head: bytes, tip: Tip = START
) -> Iterator[Link]:
    """Each block of a stream after `tip`, checked against the chain and the limits.

    `piece_at(offset)` gives some bytes of the stream; each offset is where the last piece ended.
    """
    cursor = _Cursor(piece_at, tip.length, length)
    while tip.length < length:
        try:
            link = _next_link(cursor, tip)
        except Damaged as error:
            raise Damaged(f"{error}, at event {tip.events}", tip.events) from None
        tip = link.tip
        yield link
    if tip.head != head:
        raise Damaged("the hash chain does not end in the recorded head")


def _next_link(cursor: _Cursor, tip: Tip) -> Link:
    header = bytearray()
    fresh, events, size, copied, stored = [cursor.number(header) for _ in range(5)]
    if fresh > 1 or not (fresh or tip.length) or not 0 < events <= MAX_BLOCK_EVENTS:
        raise Damaged("a block's header is malformed")
    if max(size, stored) > _MAX_BLOCK_BYTES:
        raise Damaged(f"a block is over the limit of {_MAX_BLOCK_BYTES // MIB} MiB")
    block = Block(bool(fresh), events, size, copied, cursor.take(stored))
    tip = tip.after(bytes(header), block)
    if cursor.take(_CHECK_BYTES) != tip.head[:_CHECK_BYTES]:
        raise Damaged("the hash chain breaks")
    if tip.cost > _ALLOWANCE + _EXPANSION * tip.length:
        raise Damaged(f"a block expands past the limit of {_EXPANSION} times the log's size")
    return Link(bytes(header), block, tip)
