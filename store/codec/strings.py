"""Finds and replaces the strings inside an encoded value, without looking up any class."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import attrs

from redrive.store.codec.pydantic_types import SECRET
from redrive.store.codec.wire import (
    LEAVES,
    Node,
    Tree,
    dump,
    is_remembered,
    load,
    malformed,
    pairs,
    text,
    untext,
)
from redrive.store.events import Encoded

# CBOR's major types.
_BYTES, _TEXT = 2, 3
_TEXTLESS = frozenset({int, float, bool, type(None)})
# Their bodies are text only as a way to write a number or a moment.
_NOT_TEXT = frozenset({"date", "time", "datetime", "decimal"})

Place = tuple[Hashable, ...]
Change: TypeAlias = Callable[[Any, str | None, bool], str | bytes]


def only_text(encoded: bytes) -> tuple[bytes, bool] | None:
    """If the value is just a str or just bytes: those bytes, and whether it is a str."""
    major, size = divmod(encoded[0], 32)
    if major not in (_BYTES, _TEXT):
        return None
    # A size of 24 or more follows the first byte, in 1, 2, 4 or 8 of its own.
    return encoded[1 + (1 << size - 24 if size >= 24 else 0) :], major == _TEXT


def texts_in(encoded: bytes) -> tuple[list[str], list[bytes], set[str]]:
    """Its str values and keys, in order; its bytes values; and the names that any of them may stand under.

    This is several times faster than `rewrite`.
    """
    texts: list[str] = []
    blobs: list[bytes] = []
    names: set[str] = set()

    def walk(tree: Tree) -> None:
        cls = type(tree)
        if cls is dict:
            for key, item in tree.items():
                texts.append(key)
                if type(item) not in _TEXTLESS:
                    names.add(key)
                    texts.append(item) if type(item) is str else walk(item)
        elif cls is list:
            for item in tree:
                texts.append(item) if type(item) is str else walk(item)
        elif cls is str:
            texts.append(tree)
        elif cls is bytes:
            blobs.append(tree)
        elif cls is Node:
            names.update(tree.detail.get("names", ()))
            for key, _ in tree.body if tree.kind == "dict" else ():
                key = key.body if type(key) is Node else key
                if type(key) in (str, bytes):
                    names.add(key if type(key) is str else key.decode("latin-1"))
            walk(tree.body)
            walk(tree.fields)

    try:
        walk(load(encoded))
    except Exception as error:
        raise malformed(error) from error
    return texts, blobs, names


def strings(encoded: Encoded) -> dict[Place, str | bytes]:
    """The strings in a value, each by its place.

    A place is a path, which ends in the string's own key or position. Keys themselves are left out.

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


def rewrite(encoded: Encoded, change: Change) -> Encoded:
    """Replace each str and bytes in the value by `change(it, key, secret)`.

    `key` is the nearest dict key or field name above it, and None for a dict key itself.
    `secret` is true inside a SecretStr or SecretBytes.
    """
    rewriter = _Rewriter(change)
    try:
        tree = rewriter.walk(load(encoded), None, False)
        return dump(tree, remember=is_remembered(encoded), size=len(encoded)) if rewriter.changed else encoded
    except Exception as error:
        if rewriter.in_change:
            raise
        raise malformed(error) from error


def blank_error(encoded: Encoded, message: str) -> Encoded:
    """An exception with the name of this one's class and nothing else of it. It needs no such class."""
    try:
        name = getattr(load(encoded), "cls", None) or "Exception"
    except Exception as error:
        raise malformed(error) from error
    return dump(Node("exception", [message, [message], None], f"withheld:{name.rpartition(':')[2]}"))


class _Rewriter:
    """One walk of `rewrite`."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self.changed = False
        self.in_change = False

    def walk(self, tree: Tree, key: str | None, secret: bool) -> Tree:
        tree = untext(tree)
        cls = type(tree)
        if cls is str or cls is bytes:
            self.in_change = True
            new = self._change(tree, key, secret)
            self.in_change = False
            self.changed |= new != tree
            return text(new) if isinstance(new, str) else new
        if cls is list:
            return [self.walk(item, key, secret) for item in tree]
        if cls is dict or (cls is Node and tree.kind == "dict"):
            return self._mapping(tree, secret)
        if cls is not Node or tree.kind in _NOT_TEXT or (tree.kind == "numpy" and type(tree.body) is bytes):
            return tree
        secret = secret or tree.kind == SECRET
        if tree.kind == "namedtuple":
            named = zip(tree.detail["names"], tree.body, strict=True)
            body = [self.walk(item, name, secret) for name, item in named]
        else:
            body = self.walk(tree.body, key, secret)
        if tree.kind == "uuid" and body != tree.body:
            return body  # A placeholder is no UUID.
        if tree.kind == "numpy" and body != tree.body:
            return attrs.evolve(tree, body=body, detail=_widened(tree, body))
        if tree.kind in ("set", "frozenset") and "ordered" not in tree.detail:
            body.sort(key=dump)
        fields = {name: self.walk(item, name, secret) for name, item in tree.fields.items()}
        return attrs.evolve(tree, body=body, fields=fields)

    def _mapping(self, tree: Tree, secret: bool) -> Tree:
        rows = []
        for key, item in pairs(tree):
            rows.append([self.walk(key, None, secret), self.walk(item, _name(key), secret)])
        plain = {key: item for key, item in rows if type(key) is str}
        # Two keys may have become one placeholder; rows keep both values for a reader of the log.
        return plain if len(plain) == len(rows) else Node("dict", rows)


def _widened(array: Node, items: list[Tree]) -> dict[str, Any]:
    """An array of strings has a width, which is that of its longest unless it was given one."""
    dtype = array.detail["dtype"]
    if not (isinstance(dtype, str) and dtype[1:2] in ("S", "U")):
        return array.detail
    old, new = (max(len(untext(item)) for item in each) for each in (array.body, items))
    width = new if old == int(dtype[2:]) else max(new, int(dtype[2:]))
    return array.detail | {"dtype": f"{dtype[:2]}{width}"}


def _name(key: Tree) -> str | None:
    """A key as text. Headers are often keyed by bytes, by an enum or by a subclass of str."""
    key = untext(key)
    if type(key) is Node and key.kind in ("enum", "subclass"):
        return _name(key.body)
    if type(key) is bytes:
        return key.decode("latin-1")
    return key if type(key) is str else None
