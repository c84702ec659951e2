"""Sizes a value before it is copied, so that one which does not fit only raises `MemoryError`."""

import gc
import itertools
import operator
from typing import Any

LEAVES = frozenset({type(None), bool, int, float, str, bytes})
# Bytes. Below this, asking how much memory is left would take longer than the work.
LARGE = 1 << 20
# About what an item takes beside its text.
ITEM = 9
# How many times over a value is in memory, at most, on its way to the disk.
COPIES_TO_LOG = 6

# Twice the log's own limit, since sizes here are estimates.
_LARGEST = 1 << 29
_PLAIN = LEAVES | {list, dict}
_TEXT = frozenset({str})
_DEEPEST = 10
_MOST_ITEMS = 1 << 22


def plain_size(value: Any) -> int | None:
    """Roughly its bytes, if `value` is its own tree, as most values are. The walks are spared those."""
    level, size = [value], 0
    for _ in range(_DEEPEST):
        types = set(map(type, level))
        if not types <= _PLAIN:
            return None
        length = sum(map(operator.length_hint, level))
        size += length + ITEM * len(level)
        if length > LARGE:
            # Python keeps most text in a byte a character, and the rest in about what UTF-8 takes.
            size += sum(e.__sizeof__() - len(e) for e in level if type(e) is str and not e.isascii())
            # A list that holds itself many times would make each level that many times longer.
            if sum(len(each) for each in level if type(each) in (list, dict)) > _MOST_ITEMS:
                return None
        if dict in types:
            keys = list(itertools.chain(*level if len(types) == 1 else (e for e in level if type(e) is dict)))
            if not _TEXT.issuperset(map(type, keys)):
                return None
            size += sum(map(len, keys))
        if types <= LEAVES or not (level := gc.get_referents(*level)):
            return size
    return None


def has_room(size: int) -> bool:
    from redrive.store.headroom import headroom

    return headroom() >= size


def need_room(size: int, copies: int) -> None:
    if size > _LARGEST:
        raise MemoryError("a value is too large for the log")
    if size > LARGE and not has_room(size * copies):
        raise MemoryError(f"there is too little memory left for a value of {size >> 20} MiB")
