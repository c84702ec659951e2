"""Decodes bytes to their value, choosing the reader for each kind of node."""

from typing import Any

from redrive.store.codec import classes, containers, numpy_types, objects, pydantic_types, registry, scalars
from redrive.store.codec.exceptions import read_exception
from redrive.store.codec.reader import Read, Reader
from redrive.store.codec.sizes import plain_size
from redrive.store.codec.stand_ins import Opaque
from redrive.store.codec.wire import Node, Undecodable, load, malformed


def decode(encoded: bytes, *, imports: bool = False) -> Any:
    """The value that `encoded` holds.

    With `imports`, modules are imported as needed, and a class that cannot be found is an error.
    Without, an object of such a class comes back as a stand-in.
    """
    try:
        tree = load(encoded)
        # A remembered tree is shared, but is never plain.
        return Reader(_KINDS, imports).read(tree) if plain_size(tree) is None else tree
    except Undecodable:
        raise
    except Exception as error:
        raise malformed(error) from error


def _read_registered(reader: Reader, node: Node) -> object:
    name = node.cls or ""
    if reader.imports and name not in registry.by_name:
        classes.import_home(name)
    registration = node.live or registry.by_name.get(name)
    if registration is None:
        raise classes.NoSuchClass("redrive.register has not been called for that class")
    value = reader.read(node.body)
    try:
        return registration.decode(value)
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise Undecodable(
            f"The decode function registered for {classes.dotted(name)} failed ({reason})."
        ) from error


_KINDS: dict[str, Read] = {
    **scalars.READERS,
    **containers.READERS,
    **objects.READERS,
    **pydantic_types.READERS,
    **numpy_types.READERS,
    "exception": read_exception,
    "registered": _read_registered,
    "opaque": lambda _, node: Opaque(node.cls or "", node),
}
