"""The strings in an encoded value, each with its place. Needs no class."""

from collections.abc import Callable, Hashable

import attrs

from redrive.store.codec.pydantic_types import SECRET
from redrive.store.codec.wire import LEAVES, Node, Tree, dump, is_remembered, load, text, untext
from redrive.store.events import Encoded

Place = tuple[Hashable, ...]


def strings(encoded: Encoded) -> dict[Place, str | bytes]:
    """A place is a path, which ends in the string's own key or position. Keys themselves are left out.

    Where things of one kind take turns, a field such as `index` tells them apart. So it is part of the path.
    """
    found: dict[Place, str | bytes] = {}
    _walk(load(encoded), (), found.setdefault)
    return found


def with_strings(encoded: Encoded, new: dict[Place, str | bytes]) -> Encoded:
    return dump(_walk(load(encoded), (), new.get), remember=is_remembered(encoded), size=len(encoded))


def _walk(tree: Tree, place: Place, change: Callable[[Place, str | bytes], str | bytes]) -> Tree:
    cls = type(tree)
    if cls is dict:
        place += tuple(
            [item for key, item in tree.items() if type(item) is int and key[-5:].lower() == "index"]
        )
        return {key: item and _walk(item, (*place, key), change) for key, item in tree.items()}
    if cls is list:
        return [item and _walk(item, (*place, index), change) for index, item in enumerate(tree)]
    if cls is str or cls is bytes or (cls is Node and tree.kind == "str"):
        new = change(place, untext(tree))
        return text(new) if isinstance(new, str) else new
    if cls is not Node or tree.kind in (SECRET, "numpy", "dict", "set", "frozenset"):
        return tree
    # A body that is a string is a date, a path, an enum's value or the like.
    is_scalar = type(tree.body) in LEAVES and tree.kind not in ("subclass", "bytearray")
    body = tree.body if is_scalar else _walk(tree.body, place, change)
    return attrs.evolve(tree, body=body, fields=_walk(tree.fields, place, change))
