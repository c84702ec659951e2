"""Finds where two encoded values differ, without needing their classes."""

import enum
import itertools
import json
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, Final

import attrs

from redrive.store.codec import scalars
from redrive.store.codec.json_form import OBJECTS, elements, form, to_json, type_name
from redrive.store.codec.wire import LEAVES, Node, Tree, extend, load, malformed, pairs, parts, untext


class _Missing(enum.Enum):
    """The type of `MISSING`, which stands for a part that one of two values lacks."""

    MISSING = enum.auto()

    def __repr__(self) -> str:
        return "MISSING"

    __str__ = __repr__


MISSING: Final = _Missing.MISSING


@attrs.frozen
class Difference:
    """One place where two values differ. The path of the whole value is empty.

    `recorded` and `now` are `to_json` forms, or MISSING.
    """

    path: str
    recorded: Any
    now: Any


def differences(recorded: bytes, now: bytes) -> list[Difference]:
    """Empty exactly when the two values are equal and of the same types, as far as they are logged."""
    if recorded == now:
        return []
    try:
        return _compare(load(recorded), load(now), "")
    except Exception as error:
        raise malformed(error) from error


def other_zeros(recorded: bytes, now: bytes) -> list[Difference]:
    """Where one has 0.0 and the other -0.0. Python calls these equal, but whoever is sent them may not."""
    return [] if recorded == now else list(_other_zeros(to_json(recorded), to_json(now), ""))


def _other_zeros(old: Any, new: Any, path: str) -> Iterator[Difference]:
    if type(old) is type(new) is float and old == new and math.copysign(1, old) != math.copysign(1, new):
        yield Difference(path, old, new)
    elif type(old) is type(new) is list:
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from _other_zeros(*pair, extend(path, index))
    elif type(old) is type(new) is dict:
        for key in (key for key in old if key in new):
            yield from _other_zeros(old[key], new[key], extend(path, key))


def _is_left_out(tree: Tree) -> bool:
    return type(tree) is Node and "left_out" in tree.detail


def _type(tree: Tree) -> object:
    if type(tree) is not Node:
        return type(tree)
    if tree.kind == "dict":
        return dict
    return tree.kind, type_name(tree), str(tree.detail.get("dtype")), str(tree.detail.get("shape"))


def _identity(tree: Tree) -> Hashable:
    """Something that is equal for two trees exactly when their values are."""
    tree = untext(tree)
    content: Hashable
    if type(tree) in LEAVES:
        content = tree if tree == tree else "nan"
    elif type(tree) is list:
        content = tuple(map(_identity, tree))
    elif _type(tree) is dict:
        content = frozenset(Counter(map(_identity, map(list, pairs(tree)))).items())
    elif tree.kind in ("set", "frozenset"):
        content = frozenset(Counter(map(_identity, tree.body)).items())
    elif tree.kind == "ordereddict":
        content = tuple(map(_identity, map(list, pairs(tree.body))))
    elif tree.kind in ("decimal", "datetime", "time", "range") and "NaN" not in tree.body:
        content = scalars.value_of(tree)
    else:
        content = _identity(_content(tree))
    return _type(tree), content


def _content(node: Node) -> Tree:
    if node.kind == "numpy":
        return elements(node)
    has_parts = node.kind in OBJECTS and node.kind != "registered"
    return parts(node) if has_parts or node.fields else node.body


def _compare(old: Tree, new: Tree, path: str) -> list[Difference]:
    old, new = untext(old), untext(new)
    found: list[Difference] = []
    if _is_left_out(old) or _is_left_out(new):
        return []
    if _type(old) != _type(new):
        return [_report(old, new, path)]
    if type(old) is Node and old.kind == "opaque":
        # A stand-in may lack the state that the real object had.
        return _compare(old.fields, new.fields, path) if old.fields and new.fields else []
    if type(old) is list:
        for index, (left, right) in enumerate(itertools.zip_longest(old, new, fillvalue=MISSING)):
            if type(left) is not type(right) or type(left) not in LEAVES or left != right:
                found += _compare(left, right, extend(path, index))
        return found
    if _type(old) is dict:
        before, after = _by_key(old), _by_key(new)
        for slot, (key, _) in (before | after).items():
            left, right = (side[slot][1] if slot in side else MISSING for side in (before, after))
            found += _compare(left, right, _extend(path, key))
        return found
    if type(old) is Node and old.kind not in (*scalars.READERS, "set", "frozenset", "enum"):
        if old.kind == "subclass":
            return _compare(old.body, new.body, path) + _compare(old.fields, new.fields, path)
        found = _compare(_content(old), _content(new), path)
        if found or old.kind != "ordereddict" or _identity(old) == _identity(new):
            return found
        return [Difference(path, *([form(list(row)) for row in pairs(side.body)] for side in (old, new)))]
    if _identity(old) == _identity(new):
        return []
    return _inside_json(old, new, path) or [_report(old, new, path)]


def _by_key(tree: Tree) -> dict[Hashable, tuple[Tree, Tree]]:
    # Keys that are logged alike (nan, things logged by type) are told apart by their order.
    seen: Counter[Hashable] = Counter()
    rows: dict[Hashable, tuple[Tree, Tree]] = {}
    for key, item in pairs(tree):
        identity = _identity(key)
        seen[identity] += 1
        rows[identity, seen[identity]] = (untext(key), item)
    return rows


def _extend(path: str, key: Tree) -> str:
    return extend(path, key) if type(key) in LEAVES else f"{path}[{json.dumps(form(key, typed=True))}]"


def _inside_json(old: Tree, new: Tree, path: str) -> list[Difference]:
    """Compares two texts as JSON. The bodies of HTTP requests are long ones that differ in one field."""
    if type(old) not in (str, bytes):
        return []
    try:
        left, right = json.loads(old), json.loads(new)
        if type(left) in (dict, list) and type(right) in (dict, list):
            return _compare(left, right, path)
    except (ValueError, RecursionError):
        pass
    return []


def _report(old: Tree, new: Tree, path: str) -> Difference:
    if old is MISSING or new is MISSING:
        return Difference(path, *(side if side is MISSING else form(side) for side in (old, new)))
    # A list and a tuple, say, look the same in JSON unless they are made to name their types.
    typed = form(old) == form(new)
    return Difference(path, form(old, typed), form(new, typed))
