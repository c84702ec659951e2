"""Reads a run's LMDB file with plain reads.

LMDB trusts what it maps, so damage can kill the process, and its verifier cannot check a file that is being
written. Looking a key up takes little code, and this way a reader cannot crash, needs no write access, and
can neither hold up the writer nor make its file grow.
"""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from redrive.store.format.chain import Damaged, Tip

DATA = "data.mdb"
TIP_KEY = b"tip"
# Transaction id, offset of the unfilled record, then the fields of a Tip.
TIP = struct.Struct(">QQ32sQQQ")
PAGE_HEADER = 16
# The key of the record that begins at an offset of the stream.
offset_key = struct.Struct(">Q").pack

_META = struct.Struct("=16xII16xI84xQ8xQ")
_PAGE = struct.Struct("=Q2xHH")
_NODE = struct.Struct("=IHH")
_MAGIC, _VERSION = 0xBEEFC0DE, 1
_BRANCH, _LEAF = 1, 2
_ON_OWN_PAGES = 1
_MAX_DEPTH = 32

_T = TypeVar("_T")


class _Meta(NamedTuple):
    """The fields that matter of one of LMDB's two meta pages."""

    magic: int
    version: int
    page_size: int
    root: int
    txn: int


class Pages:
    """A read-only view of a run's data file, which another process may be writing.

    The two meta pages must hold consecutive transaction ids and the newest tip must name the newer, so damage
    cannot pass off an earlier commit as the last.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        if not os.fstat(fd).st_size:
            raise Damaged("its data file is empty")
        self._page_size = self._meta(0).page_size
        if self._page_size.bit_count() != 1 or not 512 <= self._page_size <= 1 << 16:
            raise Damaged("its data file has an impossible page size")

    def tip(self) -> Tip:
        return self._consistently(self._tip)

    def piece_at(self, offset: int) -> bytes:
        return self._consistently(lambda meta, _: self._find(meta, offset_key(offset)))

    def _consistently(self, read: Callable[[_Meta, _Meta], _T]) -> _T:
        # LMDB replaces a transaction's meta page before it reuses any of that transaction's pages.
        # So what was read holds, good or bad, if the meta page is the same afterwards.
        while True:
            metas = self._meta(0), self._meta(self._page_size)
            newest = int(metas[1].txn > metas[0].txn)
            try:
                found = read(metas[newest], metas[1 - newest])
            except Damaged:
                if metas == (self._meta(0), self._meta(self._page_size)):
                    raise
            else:
                if metas[newest] == self._meta(newest * self._page_size):
                    return found

    def _tip(self, meta: _Meta, other: _Meta) -> Tip:
        txn, tip = self._tip_record(meta)
        try:
            other_txn = self._tip_record(other)[0]
        except Damaged:
            other_txn = 0
        # One flipped bit in a meta page can bring back an earlier commit that is sound in itself.
        if txn != meta.txn or other_txn > txn or other.txn != txn - 1:
            raise Damaged("its data file has lost track of its last commit")
        return tip

    def _tip_record(self, meta: _Meta) -> tuple[int, Tip]:
        record = self._find(meta, TIP_KEY)
        if len(record) != TIP.size:
            raise Damaged("its data file has a malformed tip")
        txn, _, *tip = TIP.unpack(record)
        return txn, Tip(*tip)

    def _meta(self, offset: int) -> _Meta:
        meta = _Meta(*_META.unpack(self._read(offset, _META.size)))
        if (meta.magic, meta.version) != (_MAGIC, _VERSION):
            raise Damaged("its data file has a broken header")
        return meta

    def _find(self, meta: _Meta, key: bytes) -> bytes:
        number = meta.root
        try:
            for _ in range(_MAX_DEPTH):
                page = self._read(number * self._page_size, self._page_size)
                own_number, kind, table_end = _PAGE.unpack_from(page)
                if own_number != number or kind not in (_BRANCH, _LEAF):
                    break
                low, high, found, at = _last_node_up_to(page, table_end, key)
                if kind == _BRANCH:
                    number = high << 32 | low
                elif found != key:
                    break
                elif high == _ON_OWN_PAGES:
                    (first,) = struct.unpack_from("=Q", page, at)
                    return self._read(first * self._page_size + PAGE_HEADER, low)
                else:
                    return page[at : at + low]
        except struct.error:
            pass
        raise Damaged("its data file has a broken page")

    def _read(self, offset: int, size: int) -> bytes:
        # Damage can ask for any offset or size; only large ones are worth a system call to rule out.
        absurd = (size > 1 << 20 or offset > 1 << 40) and offset + size > os.fstat(self._fd).st_size
        data = b"" if absurd else os.pread(self._fd, size, offset)
        if len(data) < size:
            raise Damaged("its data file is cut short")
        return data


def _last_node_up_to(page: bytes, table_end: int, key: bytes) -> tuple[int, int, bytes, int]:
    """The node's two numbers, its key, and where its data is. The first node stands for all lesser keys."""

    def node(index: int) -> tuple[int, int, bytes, int]:
        (at,) = struct.unpack_from("=H", page, PAGE_HEADER + 2 * index)
        low, high, key_size = _NODE.unpack_from(page, at)
        at += _NODE.size
        return low, high, page[at : at + key_size], at + key_size

    first, end = 0, (table_end - PAGE_HEADER) // 2
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (middle, end) if node(middle)[2] <= key else (first, middle)
    return node(first)
