"""Encodes a value as bytes, choosing the writer for each type in it."""

import functools
from typing import Any

from redrive.store.codec import containers, numpy_types, objects, pydantic_types, registry, scalars
from redrive.store.codec.exceptions import write_exception
from redrive.store.codec.sizes import plain_size
from redrive.store.codec.stand_ins import StandIn, by_type
from redrive.store.codec.wire import Node, Tree, Unencodable, dump, extend, load
from redrive.store.codec.writer import NOTHING, Describe, Instead, Refused, Substitute, Write, Writer
from redrive.store.events import Encoded

_EXACT = scalars.WRITERS | containers.WRITERS | containers.SET_WRITERS


def encode(
    value: object, *, lenient: bool = False, instead: Instead = NOTHING, look: Describe | None = None
) -> Encoded:
    """The bytes of `value`. With `lenient`, what cannot be encoded is logged by its type, and by `look`.

    Raises `MemoryError` if they would not fit.
    """
    may_be_replaced = instead and any(type(each) in (list, dict) for each, _ in instead.values())
    if not may_be_replaced and (encoded := _if_plain(value)):
        return encoded
    try:
        return _written(Writer(_choose, lenient=lenient, instead=instead, look=look), value)
    except Unencodable:
        if lenient:
            return dump(Writer(_choose, look=look).opaque(value))
        raise


def encode_with_classes(value: object) -> tuple[Encoded, set[type]]:
    """`encode` with `lenient`, and the classes that the bytes name."""
    writer = Writer(_choose, lenient=True)
    try:
        return _if_plain(value) or _written(writer, value), writer.classes
    except Unencodable:
        return encode(by_type(value)), set()


def encode_result(value: object, substitute: Substitute) -> tuple[Encoded, str | None]:
    """The bytes from which a replay is to rebuild `value`, and why that copy is not as good, if it is not."""
    if encoded := _if_plain(value):
        return encoded, None
    try:
        return _written(writer := Writer(_choose, is_result=True), value), next(iter(writer.losses), None)
    except Unencodable as error:
        loss = error.loss
    try:
        return _written(Writer(_choose, is_result=True, substitute=substitute), value), loss
    except Unencodable:
        return encode(substitute(value)), loss


class _Snapshot(StandIn):
    """A value that has been encoded already."""

    __slots__ = ("encoded",)

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded


def snapshot(value: object, *, lenient: bool = False) -> object:
    """An object that encodes as `value` does now. Unlike a copy, it runs no `decode` and no finalizer."""
    return _Snapshot(encode(value, lenient=lenient))


def already_encoded(encoded: bytes) -> object:
    """An object that encodes as these bytes."""
    return _Snapshot(encoded)


def _if_plain(value: object) -> Encoded | None:
    try:
        return None if (size := plain_size(value)) is None else dump(value, size=size)
    except (RuntimeError, UnicodeError):
        # The stack is deep already, another thread is changing a dict, or some text is not UTF-8.
        return None


def _written(writer: Writer, value: object) -> Encoded:
    try:
        return dump(writer.write(value), remember=writer.has_live, size=writer.size)
    except Refused as refused:
        raise _explain(refused) from refused.__cause__
    except (RecursionError, UnicodeError) as error:
        # From cbor2: the caller's stack was deep already, or the name of a class or time zone is not UTF-8.
        raise _explain(Refused(value, type(error).__name__)) from error


def _explain(refused: Refused) -> Unencodable:
    path = functools.reduce(extend, reversed(refused.steps), "value")
    if len(path) > 200:
        path = f"{path[:100]}...{path[-60:]}"
    reason = " ".join(refused.reason.split())
    error = Unencodable(
        f"Cannot log the {refused.culprit} at {path}: {reason}. "
        "Use plain data, or add the type with redrive.register."
    )
    error.loss = f"the {refused.culprit} at {path} cannot be logged, since {reason}"
    return error


def _choose(cls: type) -> Write | None:
    if StandIn in cls.__mro__:
        return _write_stand_in
    if registration := registry.covering(cls):
        return functools.partial(_write_registered, registration)
    return _built_in(cls)


@functools.lru_cache(maxsize=1024)
def _built_in(cls: type) -> Write | None:
    if cls in _EXACT:
        return _EXACT[cls]
    if issubclass(cls, BaseException):
        return write_exception
    # Containers come last: an enum or a numpy scalar may also be a str or a float.
    return (
        numpy_types.choose(cls) or pydantic_types.choose(cls) or objects.choose(cls) or containers.choose(cls)
    )


def _write_stand_in(writer: Writer, value: Any) -> Tree:
    if type(value) is _Snapshot:
        writer.grow(len(value.encoded))
        return load(value.encoded)
    node = value._redrive_node
    if node.kind == "opaque" or "partial" in node.detail:
        writer.omit(node.cls)
    return node


def _write_registered(registration: registry.Registration, writer: Writer, value: object) -> Node:
    writer.has_live |= registry.by_name[registration.name] is not registration
    return Node("registered", writer.write(registration.encode(value)), registration.name, live=registration)
