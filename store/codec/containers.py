"""Encodes tuples, sets, the collections module's types, and subclasses of the built-in types.

A set's order depends on how it was built, and an agent may loop over one that a tool returned, so a result's
sets come back in their logged order.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

from redrive.store.codec import classes
from redrive.store.codec.objects import restore, state
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.stand_ins import Opaque, StandIn
from redrive.store.codec.wire import Node, dump
from redrive.store.codec.writer import Write, Writer

_PLAIN_FACTORIES = {
    classes.name_of(cls): cls
    for cls in (
        bool,
        int,
        float,
        str,
        bytes,
        list,
        tuple,
        set,
        dict,
        deque,
        Counter,
        OrderedDict,
        defaultdict,
    )
}

# Each gives the content of an instance of a subclass as the base type, past any method that it overrides.
_AS_BASE: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
    list: list.copy,
    set: lambda value: set(set.__iter__(value)),
    dict: lambda value: dict(dict.items(value)),
    OrderedDict: lambda value: OrderedDict(OrderedDict.items(value)),
    defaultdict: lambda value: defaultdict(value.default_factory, dict.items(value)),
    deque: lambda value: deque(deque.__iter__(value), value.maxlen),
    SimpleNamespace: lambda _: SimpleNamespace(),
}
# Tries at building a set that iterates in the logged order. The more items, the more collide, and the less
# likely a try is to place them all.
_TRIES, _MOST_TO_SHUFFLE = 64, 32


def _write_defaultdict(writer: Writer, value: defaultdict[Any, Any]) -> Node:
    factory: Any = value.default_factory
    body = writer.mapping(value)
    if factory is None:
        return Node("defaultdict", body)
    if isinstance(factory, StandIn):
        name = factory._redrive_node.cls
    else:
        name = classes.name_of(factory if hasattr(factory, "__qualname__") else type(factory))
    writer.has_live |= name not in _PLAIN_FACTORIES
    if name not in _PLAIN_FACTORIES and not isinstance(classes.in_module(name or ""), FunctionType | type):
        writer.lose("the factory of a defaultdict is not logged")
    return Node("defaultdict", body, detail={"factory": name}, live=factory)


def _read_defaultdict(reader: Reader, node: Node) -> defaultdict[Any, Any]:
    name = node.detail.get("factory")
    factory: Any = node.live or _PLAIN_FACTORIES.get(name or "")
    if name and factory is None:
        # A missing key calls the factory, so a log that is only being looked at must not choose one.
        if reader.imports:
            classes.import_home(name)
            factory = classes.in_module(name)
        if not isinstance(factory, FunctionType | type):
            factory = Opaque(name)
    return defaultdict(factory, reader.mapping(node.body))


def _write_deque(writer: Writer, value: deque[Any]) -> Node:
    return Node("deque", writer.items(value), detail={} if value.maxlen is None else {"maxlen": value.maxlen})


def _write_subclass(writer: Writer, value: Any) -> Node:
    base = classes.native_base(type(value))
    if base in (set, frozenset) and base.__len__(value) > 1:
        writer.lose(f"the order of the {type(value).__name__} is not logged")
    body = writer.write(_AS_BASE[base](value))
    return writer.node("subclass", type(value), body, writer.mapping(state(value)))


def _is_subclass(cls: type) -> bool:
    return cls not in _AS_BASE and classes.native_base(cls) in _AS_BASE


def _read_subclass(reader: Reader, node: Node) -> object:
    cls = reader.find(node, _is_subclass)
    base = classes.native_base(cls)
    allocate = base.__new__
    content = reader.read(node.body)
    if classes.native_base(type(content)) is not base:
        raise classes.NoSuchClass(f"the class of that name is not a {type(content).__name__}")
    if base in (str, int, float, bytes, tuple, frozenset):
        return restore(allocate(cls, content), reader.read(node.fields))
    value = allocate(cls)
    if base is OrderedDict:
        for key, item in content.items():
            OrderedDict.__setitem__(value, key, item)
    elif base is defaultdict:
        base.__init__(value, content.default_factory, content)
    elif base is deque:
        base.__init__(value, content, content.maxlen)
    elif base is not SimpleNamespace:
        base.__init__(value, content)
    return restore(value, reader.read(node.fields))


def _is_namedtuple(cls: type) -> bool:
    return classes.native_base(cls) is tuple and type(getattr(cls, "_fields", None)) is tuple


def _write_namedtuple(writer: Writer, value: Any) -> Node:
    items = writer.mapping(dict(zip(value._fields, tuple.__iter__(value), strict=True)))
    fields = writer.mapping(state(value))
    return writer.node("namedtuple", type(value), list(items.values()), fields, {"names": list(items)})


def _read_namedtuple(reader: Reader, node: Node) -> object:
    cls = reader.find(node, _is_namedtuple)
    if sorted(cls._fields) != sorted(node.detail["names"]):
        raise classes.NoSuchClass("the class of that name has other fields")
    items = dict(zip(node.detail["names"], reader.read(node.body), strict=True))
    return restore(tuple.__new__(cls, [items[name] for name in cls._fields]), reader.read(node.fields))


def choose(cls: type) -> Write | None:
    if _is_namedtuple(cls):
        return _write_namedtuple
    return _write_subclass if _is_subclass(cls) else None


def _ordered_class(base: Any) -> Any:
    """A subclass for a set whose order no try has reproduced. Items that are added later come last."""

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


def _write_set(writer: Writer, value: set[Any] | frozenset[Any]) -> Node:
    kind, items = type(value).__name__, writer.items(value)
    if writer.is_result and len(items) > 1:
        return Node(kind, items, detail={"ordered": True})
    # The order of iteration depends on the hash seed and on addresses; that of the bytes does not.
    return Node(kind, sorted(items, key=dump))


def _read_set(reader: Reader, node: Node) -> Any:
    base, items = set if node.kind == "set" else frozenset, reader.read(node.body)
    return _in_order(base, items) if reader.imports and "ordered" in node.detail else base(items)


WRITERS: dict[type, Write] = {
    tuple: lambda writer, value: Node("tuple", writer.items(value)),
    OrderedDict: lambda writer, value: Node("ordereddict", writer.mapping(value)),
    defaultdict: _write_defaultdict,
    deque: _write_deque,
    SimpleNamespace: lambda writer, value: Node("namespace", writer.mapping(value.__dict__)),
}
SET_WRITERS: dict[type, Write] = dict.fromkeys([*_ORDERED, *_ORDERED.values()], _write_set)

READERS: dict[str, Read] = {
    "tuple": lambda reader, node: tuple(reader.read(node.body)),
    "set": _read_set,
    "frozenset": _read_set,
    "dict": Reader.mapping,
    "ordereddict": lambda reader, node: OrderedDict(reader.mapping(node.body)),
    "defaultdict": _read_defaultdict,
    "deque": lambda reader, node: deque(reader.read(node.body), node.detail.get("maxlen")),
    "namespace": lambda reader, node: SimpleNamespace(**reader.mapping(node.body)),
    "subclass": _read_subclass,
    "namedtuple": _read_namedtuple,
}
