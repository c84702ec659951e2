"""The tree that lies between a value and its CBOR bytes: JSON's shapes, bytes, and a `Node` for all else."""

import io
import json
from collections import OrderedDict
from typing import Any, NoReturn, TypeAlias

import attrs
import cbor2

from redrive.store.codec import sizes, stepwise
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded

Tree: TypeAlias = Any

LEAVES = sizes.LEAVES
MAX_DEPTH = 200

_NODE_TAG = 27
# A tree takes this many times its bytes: if it is all text, and if it is all empty containers.
_LEAST_GROWTH, _MOST_GROWTH = 3, 80
# cbor2 has no version of its own to ask for. This came with 6.
_IS_CBOR2_5 = not hasattr(cbor2, "shareable_decoder")
# One level of a value takes up to six of CBOR: a model whose extras have odd keys.
_MAX_CBOR_DEPTH = 6 * MAX_DEPTH + 20


class Unencodable(RedriveError):
    """A value holds something that cannot be logged."""

    # The same, as part of a sentence.
    loss = ""


class Undecodable(RedriveError):
    """A logged value is malformed, or needs a class that is not here."""


@attrs.frozen
class Node:
    """A value that CBOR has no type for. `body` and `fields` hold the user's text; `detail` does not."""

    kind: str
    body: Tree = None
    cls: str | None = None
    fields: dict[str, Tree] = attrs.Factory(dict)
    detail: dict[str, Any] = attrs.Factory(dict)
    # What `cls` stood for when it was encoded, if the name alone would not find it. Never stored.
    live: Any = attrs.field(default=None, eq=False)


def text(value: str) -> Tree:
    """The tree of a string. CBOR text must be valid UTF-8, so one with a lone surrogate becomes a node."""
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            return Node("str", value.encode(errors="surrogatepass"))
    return value


def untext(tree: Tree) -> Tree:
    """Undo `text`, and leave any other tree alone."""
    if type(tree) is Node and tree.kind == "str":
        return tree.body.decode(errors="surrogatepass")
    return tree


def pairs(tree: Tree) -> list[tuple[Tree, Tree]]:
    """The items of a dict in either of its forms."""
    if type(tree) is dict:
        if any(type(key) is not str for key in tree):
            raise ValueError("a map has a key that is not text")
        return list(tree.items())
    if tree.kind != "dict":
        raise ValueError("expected a dict")
    return [(key, value) for key, value in tree.body]


def malformed(error: Exception) -> Undecodable | MemoryError:
    if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
        return MemoryError(*error.args if isinstance(error, MemoryError) else ())
    reason = " ".join(str(error).split())[:200]
    return Undecodable(f"A logged value cannot be read ({type(error).__name__}: {reason}).")


def _items(node: Node) -> list[Tree]:
    items = [node.kind, node.body, node.cls, node.fields, node.detail]
    while len(items) > 2 and not items[-1]:
        items.pop()
    return items


def _write_node(encoder: cbor2.CBOREncoder, node: Node) -> None:
    encoder.encode_semantic(_NODE_TAG, _items(node))


def _begin_node(encoder: cbor2.CBOREncoder, node: Node) -> Tree:
    encoder.encode_length(6, _NODE_TAG)
    return _items(node)


def _read_node(items: Any, _immutable: bool) -> Node:
    if type(items) is not list or not 2 <= len(items) <= 5:
        raise ValueError("a node is an array of two to five items")
    node = Node(*items)
    if not (
        type(node.kind) is str
        and (node.cls is None or type(node.cls) is str)
        and type(node.fields) is type(node.detail) is dict
        and all(type(name) is str for name in node.fields)
    ):
        raise ValueError("a node has an item of the wrong type")
    return node


def _deny(*_: object) -> NoReturn:
    raise ValueError("this CBOR tag is no part of the format")


# cbor2 would compile regexes, parse MIME and build cycles for these. Only its big integers (2, 3) stay.
_BUILT_IN_TAGS = (0, 1, 4, 5, 25, 28, 29, 30, 35, 36, 37, 52, 54, 100, 256, 258, 260, 261, 1004, 43000, 55799)
_TAGS: dict[int, Any] = {**dict.fromkeys(_BUILT_IN_TAGS, _deny), _NODE_TAG: _read_node}

# The trees of recent values that have `live` nodes. Two classes made by one function share a name, and
# the bytes must not tell them apart, so this goes by the identity of the bytes. Holding the bytes keeps
# their id from being reused.
_recent: OrderedDict[int, tuple[Encoded, Tree]] = OrderedDict()
_RECENT_LIMIT = 256


def dump(tree: Tree, *, remember: bool = False, size: int = 0) -> Encoded:
    """The bytes of a tree. `size` is roughly how many they will be."""
    if size > sizes.LARGE:
        sizes.need_room(size, sizes.COPIES_TO_LOG)
    if _IS_CBOR2_5:
        encoded = Encoded(stepwise.dumps(tree, _begin_node, LEAVES))
    elif size > sizes.LARGE:
        # `dumps` grows a native buffer, and aborts the process if it cannot.
        cbor2.dump(tree, stream := io.BytesIO(), default=_write_node)
        encoded = Encoded(stream.getbuffer())
    else:
        encoded = Encoded(cbor2.dumps(tree, default=_write_node))
    if remember:
        _recent[id(encoded)] = (encoded, tree)
        if len(_recent) > _RECENT_LIMIT:
            _recent.popitem(last=False)
    return encoded


def is_remembered(encoded: bytes) -> bool:
    return id(encoded) in _recent


def load(encoded: bytes) -> Tree:
    """Parse `encoded`. The tree may be shared, so callers must not change it."""
    if recent := _recent.get(id(encoded)):
        return recent[1]
    sizes.need_room(len(encoded), _LEAST_GROWTH)
    stream = io.BytesIO(encoded)
    # The native decoder panics, or hangs, if memory runs out under it.
    if _IS_CBOR2_5 or (len(encoded) > sizes.LARGE and not sizes.has_room(len(encoded) * _MOST_GROWTH)):
        tree = stepwise.load(stream, lambda tag, item: _TAGS.get(tag, _deny)(item, False), _MAX_CBOR_DEPTH)
    else:
        tree = cbor2.CBORDecoder(
            stream,
            tag_hook=_deny,
            semantic_decoders=_TAGS,
            max_depth=_MAX_CBOR_DEPTH,
            allow_indefinite=False,
            allow_duplicate_keys=False,
        ).decode()
    if stream.read(1):
        raise ValueError("bytes follow the value")
    return tree


def parts(node: Node) -> dict[str, Tree]:
    """What an object's node is made of, by name. It needs no class."""
    named: dict[str, Tree] = {}
    others: list[tuple[Tree, Tree]] = []
    if node.kind == "exception":
        message, args, cause, *context = node.body
        named = {"message": message, "args": args}
        if cause is not None:
            named["__cause__"] = cause
        if context:
            named["__context__"] = context[0]
        others = [item for item in node.fields.items() if item != ("message", message)]
    elif node.kind == "model":
        named = dict(node.fields)
        extra, private, _ = node.body
        others = pairs(extra or {}) + pairs(private or {})
    elif node.kind == "namespace":
        others = pairs(node.body)
    else:
        if node.kind == "enum":
            named["name"] = node.detail.get("name")
        if node.kind == "namedtuple":
            named.update(zip(node.detail["names"], node.body, strict=True))
        elif node.kind != "object":
            named["value"] = node.body
        others = list(node.fields.items())
    if any(type(name) is not str for name in named):
        raise ValueError("a field's name is not text")
    for key, tree in others:
        name = str(untext(key))
        while name in named:
            name += "_"
        named[name] = tree
    return named


def extend(path: str, step: object) -> str:
    """`path`, followed by a field name, key or index."""
    if type(step) is str:
        if step.isidentifier():
            return f"{path}.{step}" if path else step
        return f"{path}[{json.dumps(step)}]"
    if step is None or type(step) in (bool, int, float, bytes):
        return f"{path}[{step!r}]"
    return f"{path}[<{type(step).__name__}>]"
