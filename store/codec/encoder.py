"""From a value to its bytes."""

import functools
from typing import Any

import cbor2

from redrive.store.codec import containers, numpy_types, objects, pydantic_types, registry, scalars
from redrive.store.codec.decoder import decode
from redrive.store.codec.exceptions import write_exception
from redrive.store.codec.parts import extend
from redrive.store.codec.stand_ins import StandIn, by_type
from redrive.store.codec.wire import Node, Tree, Unencodable, dump, is_plain
from redrive.store.codec.writer import NOTHING, Instead, Refused, Write, Writer
from redrive.store.events import Encoded

_EXACT = scalars.WRITERS | containers.WRITERS


def encode(value: object, *, lenient: bool = False, instead: Instead = NOTHING) -> Encoded:
    """The bytes of `value`. With `lenient`, what cannot be encoded is logged by its type alone."""
    if is_plain(value) and not (instead and any(is_plain(each) for each, _ in instead.values())):
        try:
            return dump(value)
        except (RecursionError, UnicodeError):
            pass
    writer = Writer(_choose, lenient, instead)
    try:
        return dump(writer.write(value), remember=writer.has_live)
    except Refused as refused:
        raise _explain(refused) from refused.__cause__
    except (RecursionError, UnicodeError) as error:
        # From cbor2: the caller's stack was deep already, or the name of a class or time zone is not UTF-8.
        if lenient:
            return encode(by_type(value))
        raise _explain(Refused(value, type(error).__name__)) from error


def round_trip(value: object) -> tuple[Encoded, Any]:
    """The bytes of `value`, and the copy that they decode to."""
    if is_plain(value):
        try:
            # Bytes that we have just written need none of the decoder's checks.
            return (encoded := dump(value)), cbor2.loads(encoded)
        except (RecursionError, UnicodeError):
            pass
    return (encoded := encode(value)), decode(encoded)


def _explain(refused: Refused) -> Unencodable:
    path = functools.reduce(extend, reversed(refused.steps), "value")
    if len(path) > 200:
        path = f"{path[:100]}...{path[-60:]}"
    reason = " ".join(refused.reason.split())
    return Unencodable(
        f"Cannot log the {refused.culprit} at {path}: {reason}. "
        "Use plain data, or add the type with redrive.register."
    )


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
    node = value._redrive_node
    writer.omissions += node.kind == "opaque" or "partial" in node.detail
    return node


def _write_registered(registration: registry.Registration, writer: Writer, value: object) -> Node:
    writer.has_live |= registry.by_name[registration.name] is not registration
    return Node("registered", writer.write(registration.encode(value)), registration.name, live=registration)
