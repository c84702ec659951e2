"""Sets. Their order depends on how they were built, and an agent may loop over one that a tool returned."""

from collections.abc import Iterator
from typing import Any

from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.wire import Node, dump
from redrive.store.codec.writer import Write, Writer

_TRIES = 64
# The more items, the more collide, and the less likely a try is to place them all.
_MOST_TO_SHUFFLE = 32


def _ordered_class(base: Any) -> Any:
    """For a set whose order no try has reproduced. Items that are added later come last."""

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(sorted(base.__iter__(self), key=lambda item: self.places.get(item, len(self.places))))

    def __repr__(self: Any) -> str:
        items = f"{{{repr(list(self))[1:-1]}}}"
        return repr(base()) if not self else items if base is set else f"frozenset({items})"

    def pop(self: Any) -> Any:
        if not self:
            return base.pop(self)
        self.remove(first := next(iter(self)))
        return first

    methods = {"__iter__": __iter__, "__repr__": __repr__, **({"pop": pop} if base is set else {})}
    methods["__reduce__"] = lambda self: (_in_order, (base, list(self)))
    return type(base.__name__, (base,), {"__module__": "builtins", "__slots__": ("places",), **methods})


_ORDERED = {base: _ordered_class(base) for base in (set, frozenset)}


def _in_order(base: Any, items: list[Any]) -> Any:
    order = items
    for attempt in range(_TRIES if len(items) <= _MOST_TO_SHUFFLE else 1):
        # These two get tables of different sizes.
        for built in (base(order), base(dict.fromkeys(order))):
            if len(built) != len(items) or all(a is b for a, b in zip(built, items, strict=True)):
                return built
        order = [item for _, item in sorted(enumerate(items), key=lambda row: hash((attempt, row[0])))]
    ordered = _ORDERED[base](items)
    ordered.places = {item: place for place, item in enumerate(items)}
    return ordered


def _write(writer: Writer, value: set[Any] | frozenset[Any]) -> Node:
    kind, items = type(value).__name__, writer.items(value)
    if writer.is_result and len(items) > 1:
        return Node(kind, items, detail={"ordered": True})
    # The order of iteration depends on the hash seed and on addresses; that of the bytes does not.
    return Node(kind, sorted(items, key=dump))


def _read(reader: Reader, node: Node) -> Any:
    base, items = set if node.kind == "set" else frozenset, reader.read(node.body)
    return _in_order(base, items) if reader.imports and "ordered" in node.detail else base(items)


WRITERS: dict[type, Write] = dict.fromkeys([*_ORDERED, *_ORDERED.values()], _write)
READERS: dict[str, Read] = {"set": _read, "frozenset": _read}
