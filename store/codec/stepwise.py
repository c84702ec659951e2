"""Writes and reads trees one item at a time, for cbor2 5, the last series that Intel Macs can install as is.

Its own walks will not do: they recurse in Python, and it cannot be told to refuse tags that it knows.
A large value is read this way too when memory is short, since this can stop in time.
"""

import io
import itertools
from collections.abc import Callable
from typing import Any

import cbor2

from redrive.store.codec import sizes

_UNSIGNED, _NEGATIVE, _BYTES, _TEXT, _ARRAY, _MAP, _TAG, _SIMPLE = range(8)
_BIG_UNSIGNED, _BIG_NEGATIVE = 2, 3
# Memory is looked at after this many items or bytes, and this much must be left.
_LOT_ITEMS, _LOT_BYTES, _SPARE = 1 << 14, 2 << 20, 16 << 20


def dumps(tree: Any, default: Callable[[cbor2.CBOREncoder, Any], Any], leaves: frozenset[type]) -> bytes:
    """For what is no list, dict or leaf, `default` writes a tag and gives the tree that follows it."""
    encoder, left = cbor2.CBOREncoder(stream := io.BytesIO()), [tree]
    while left:
        item = left.pop()
        if type(item) in leaves:
            encoder.encode(item)
        elif type(item) is dict:
            encoder.encode_length(_MAP, len(item))
            left += reversed([*itertools.chain(*item.items())])
        elif type(item) in (list, tuple):
            encoder.encode_length(_ARRAY, len(item))
            left += reversed(item)
        else:
            left.append(default(encoder, item))
    return stream.getvalue()


def load(stream: io.BytesIO, read_tag: Callable[[int, Any], Any], max_depth: int) -> Any:
    """Refuses indefinite lengths and repeated keys. `read_tag` is given all tags but big integers."""
    # Those that have begun: major type, argument, how many items they hold, and the items so far.
    containers: list[tuple[int, int, int, list[Any]]] = []
    steps, looked_at = 0, 0
    while True:
        if (steps := steps + 1) > _LOT_ITEMS or stream.tell() > looked_at + _LOT_BYTES:
            steps, looked_at = 0, stream.tell()
            if not sizes.has_room(_SPARE):
                raise MemoryError("there is too little memory left to read a logged value")
        major, argument, head = _head(stream)
        if major in (_ARRAY, _MAP, _TAG):
            if count := 1 if major == _TAG else argument * 2 if major == _MAP else argument:
                if len(containers) >= max_depth:
                    raise ValueError("the value is nested too deep")
                containers.append((major, argument, count, []))
                continue
            value: Any = [] if major == _ARRAY else {}
        elif major in (_BYTES, _TEXT):
            data = _read(stream, argument)
            value = data.decode() if major == _TEXT else data
        else:
            value = argument if major == _UNSIGNED else cbor2.loads(head)
        while containers:
            major, argument, count, items = containers[-1]
            items.append(value)
            if len(items) < count:
                break
            containers.pop()
            value = (
                items
                if major == _ARRAY
                else _map(items)
                if major == _MAP
                else _tag(argument, value, read_tag)
            )
        else:
            return value


def _head(stream: io.BytesIO) -> tuple[int, int, bytes]:
    first = _read(stream, 1)
    major, small = divmod(first[0], 32)
    if small > 27:
        raise ValueError("an item has no definite length")
    rest = _read(stream, 1 << small - 24) if small >= 24 else b""
    return major, int.from_bytes(rest) if rest else small, first + rest


def _read(stream: io.BytesIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError("the value is cut short")
    return data


def _map(items: list[Any]) -> dict[Any, Any]:
    found = dict(zip(items[::2], items[1::2], strict=True))
    if 2 * len(found) < len(items):
        raise ValueError("a map has a key twice")
    return found


def _tag(tag: int, item: Any, read_tag: Callable[[int, Any], Any]) -> Any:
    if tag in (_BIG_UNSIGNED, _BIG_NEGATIVE) and type(item) is bytes:
        return int.from_bytes(item) if tag == _BIG_UNSIGNED else ~int.from_bytes(item)
    return read_tag(tag, item)
