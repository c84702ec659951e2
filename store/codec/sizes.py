"""Sizes a value before it is copied, so that one which does not fit only raises `MemoryError`."""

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
_NUMBERS = LEAVES - {str, bytes}
_DEEPEST = 10
# A list that holds itself many times would make each level that many times longer.
_MOST_CONTAINERS = 1 << 20


def plain_size(value: Any) -> int | None:
    """Roughly its bytes, if `value` is its own tree, as most values are. The walks are spared those."""
    level: list[Any] = [(value,)]
    size = 0
    for _ in range(_DEEPEST):
        below = []
        for items in level:
            size += ITEM * len(items)
            if type(items) is dict:
                for key in items:
                    if type(key) is not str:
                        return None
                    size += len(key)
                items = items.values()
            for each in items:
                cls = type(each)
                if cls is str:
                    # Python keeps other text in about as many bytes as UTF-8 does.
                    size += len(each) if each.isascii() else each.__sizeof__()
                elif cls is dict or cls is list:
                    below.append(each)
                elif cls is bytes:
                    size += len(each)
                elif cls not in _NUMBERS:
                    return None
            if len(below) > _MOST_CONTAINERS:
                return None
        if not below:
            return size
        level = below
    return None


def has_room(size: int) -> bool:
    from redrive.store.codec.headroom import headroom

    return headroom() >= size


def need_room(size: int, copies: int) -> None:
    if size > _LARGEST:
        raise MemoryError("a value is too large for the log")
    if size > LARGE and not has_room(size * copies):
        raise MemoryError(f"there is too little memory left for a value of {size >> 20} MiB")
