"""A logged value as strict JSON, for people and their tools. Needs no class, and cannot be undone."""

import base64
import contextlib
import math
from typing import Any

from redrive.store.codec import classes, numpy_types, scalars
from redrive.store.codec.encoder import encode
from redrive.store.codec.pydantic_types import SECRET
from redrive.store.codec.wire import LEAVES, Node, Tree, load, malformed, pairs, parts, untext

OBJECTS = frozenset({"object", "model", "namespace", "namedtuple", "exception", "enum", "registered", SECRET})
_WRAPPERS = frozenset(
    {
        "tuple",
        "set",
        "frozenset",
        "deque",
        "ordereddict",
        "defaultdict",
        "bytearray",
        "memoryview",
        "url",
        "path",
    }
)
# Python refuses to print or parse an integer of more than 4,300 digits.
_MAX_INT_BITS = 14_000


def to_json(encoded: bytes) -> Any:
    try:
        return form(load(encoded))
    except Exception as error:
        raise malformed(error) from error


def form(tree: Tree, typed: bool = False) -> Any:
    """With `typed`, values that would look like another type (a tuple, a date) say what they are."""
    tree = untext(tree)
    cls = type(tree)
    if cls in LEAVES:
        return _leaf(tree)
    if cls is list:
        return [form(item, typed) for item in tree]
    if cls is dict or tree.kind == "dict":
        items = [(untext(key), item) for key, item in pairs(tree)]
        if len({key for key, _ in items if type(key) is str}) == len(items):
            return {key: form(item, typed) for key, item in items}
        return {"$items": [[form(key, typed), form(item, typed)] for key, item in items]}
    head = {"$type": type_name(tree)}
    if tree.kind == "opaque":
        return head | {name: form(item, typed) for name, item in tree.fields.items() if name != "$type"}
    if tree.kind in OBJECTS or (tree.kind == "subclass" and tree.fields):
        return head | {name: form(item, typed) for name, item in parts(tree).items() if name != "$type"}
    if tree.kind == "numpy":
        plain = form(elements(tree), typed)
        if "shape" in tree.detail or typed:
            return head | form(tree.detail) | {"value": plain}
        return plain
    if tree.kind in _WRAPPERS or tree.kind == "subclass":
        plain = form(tree.body, typed)
    else:
        value = scalars.value_of(tree)
        plain = tree.body if type(tree.body) is str else str(value)
    return head | {"value": plain} if typed else plain


def type_name(node: Node) -> str:
    if node.kind == "numpy":
        return "numpy.ndarray" if "shape" in node.detail else "numpy.generic"
    if node.kind == "path":
        return str(node.detail["type"])
    name = classes.dotted(node.cls or node.kind)
    return name + _arguments(node.detail["args"]) if "args" in node.detail else name


def _arguments(described: list[Any]) -> str:
    names = [
        classes.dotted(item[0]) + _arguments(item[1:]) if type(item) is list else classes.dotted(str(item))
        for item in described
    ]
    return f"[{', '.join(names)}]"


def elements(node: Node) -> Tree:
    """What a numpy value holds, as a tree; its raw buffer where it cannot be listed, as without numpy."""
    if type(node.body) is not bytes:
        if (
            str(node.detail.get("dtype"))[1:2] in ("S", "U")
            and len(shape := node.detail.get("shape", ())) != 1
        ):
            # In rows, like one that was logged as a buffer.
            rows = node.body
            for length in reversed(shape[1:]):
                rows = [rows[at : at + length] for at in range(0, len(rows), length or 1)]
            return rows if shape else rows[0]
        return node.body if "shape" in node.detail else node.body[0]
    with contextlib.suppress(classes.NoSuchClass):
        array = numpy_types.from_buffer(node)
        if not numpy_types.is_listable(array):
            return node.body
        # Python has no type for these, or turns them into bare integers.
        if array.dtype.kind in "mM" or array.dtype.char in "gG":
            array = array.astype(str)
        return load(encode(array.tolist(), lenient=True))
    return node.body


def _leaf(value: Any) -> Any:
    if type(value) is bytes:
        try:
            return {"$bytes": value.decode()}
        except UnicodeDecodeError:
            return {"$base64": base64.b64encode(value).decode()}
    if type(value) is float and not math.isfinite(value):
        return {"$float": str(value)}
    if type(value) is int and value.bit_length() > _MAX_INT_BITS:
        return {"$int": hex(value)}
    return value
