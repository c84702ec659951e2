"""Snapshots of an object graph, which tell what a tool changed in it. Taking one runs no method or property.

A `Snapshot` holds the objects, and gives the edits that would repeat the change on a copy of the graph. A
`fingerprint` comes from the same walk, but is bounded and holds no object, so it only tells that there was
one.
"""

import collections
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from redrive.scheduler.origins import is_users_class
from redrive.store import codec
from redrive.store.codec import objects
from redrive.store.codec.classes import derives_from
from redrive.store.codec.sizes import LEAVES

# The keys, indexes and attribute names that lead from the root to a place.
Path = list[Any]
# A path; "set", "remove" or, for a set's members, "fill"; and the new value. Logs hold these.
Edit = tuple[Path, str, Any]

_MUTABLE = (list, dict, set, bytearray, collections.deque)
_EDITABLE = (dict, list, tuple, collections.deque, set)
# Of a container that would take a fingerprint beyond this many items, only the length is kept.
_MOST_ITEMS = 256
_DEEPEST = 50
_ABSENT = object()


def _walk(root: object, visit: Callable[[Any], Iterable[object]]) -> None:
    """Visits `root`, and breadth first each object that a visit gives, but for numbers and text."""
    nodes = [root]
    for node in nodes:
        for part in visit(node):
            if type(part) not in LEAVES:
                nodes.append(part)


def _base_of(value: object, bases: tuple[type, ...]) -> Any:
    """Which of the built-in containers `bases` it is, if any. `isinstance` would wake a lazy proxy."""
    if not issubclass(cls := type(value), bases):
        return None
    return cls if cls in bases else next(base for base in bases if issubclass(cls, base))


def is_container(value: object) -> bool:
    return issubclass(type(value), _MUTABLE)


def users_attributes(value: object) -> dict[str, Any] | None:
    """The `__dict__` of an instance of one of the user's classes, and None for any other object."""
    if not is_users_class(type(value)):
        return None
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def identity(value: object) -> object:
    """An address, since holding an object puts off its finalizer. Text is held, so none takes its place."""
    return (id(value), value) if type(value) in (str, bytes, int, float) else id(value)


def fingerprint(root: object) -> list[object]:
    """A value that differs once the container `root`, or a container or user's object in it, has changed."""
    found: list[object] = []
    room = _MOST_ITEMS

    def visit(node: Any) -> Iterable[object]:
        nonlocal room
        if (base := _base_of(node, _MUTABLE)) is None:
            base, node = dict, users_attributes(node)
            if node is None:
                return ()
        found.append(length := base.__len__(node))
        if length > room or base is bytearray:
            return ()
        room -= length
        parts = list(dict.values(node) if base is dict else base.__iter__(node))
        found.extend(map(identity, (*dict.keys(node), *parts) if base is dict else parts))
        return parts

    _walk(root, visit)
    return found


class Snapshot:
    """Shallow copies of the containers and records under `root`. Other objects are not entered."""

    def __init__(self, root: object) -> None:
        self.root = root
        self.retake()

    def retake(self) -> None:
        # By address. Each node is held, so that no other takes its address.
        self._copies: dict[int, tuple[object, dict[Any, Any]]] = {}
        _walk(self.root, self._copy)

    def _copy(self, node: object) -> Iterable[object]:
        if id(node) in self._copies or (parts := _parts(self.root, node)) is None:
            return ()
        self._copies[id(node)] = node, parts
        return parts.values()

    def __contains__(self, node: object) -> bool:
        return id(node) in self._copies

    def edits(self, *others: "Snapshot") -> Iterator[Edit]:
        """What turns this snapshot, or any of `others` of the same root, into the graph as it is now."""
        return self._edits(self.root, [], (*others, self), set())

    def _edits(
        self, node: Any, path: Path, snapshots: Sequence["Snapshot"], visited: set[int]
    ) -> Iterator[Edit]:
        before = [each._copies[id(node)][1] for each in snapshots if id(node) in each._copies]
        if not before or id(node) in visited or len(path) >= _DEEPEST:
            return
        visited.add(id(node))
        now = _parts(self.root, node) or {}
        if isinstance(node, set):
            if any(parts.keys() != now.keys() for parts in before):
                yield path, "fill", set(now)
            return
        # From the end, so that a list's indexes hold.
        for key in reversed({key: None for parts in before for key in parts if key not in now}):
            yield [*path, key], "remove", None
        for key, part in now.items():
            if any(parts.get(key, _ABSENT) is not part for parts in before):
                yield [*path, key], "set", part
            elif type(part) not in LEAVES:
                yield from self._edits(part, [*path, key], snapshots, visited)


def apply_edit(root: object, path: Path, action: str, value: Any) -> None:
    node: Any = root
    for key in path if action == "fill" else path[:-1]:
        node = (_parts(root, node) or {}).get(key)
    # What is not there yet comes whole, with the edit that makes it.
    if (parts := _parts(root, node)) is None:
        return
    if action == "fill":
        node.intersection_update(value)
        node.update(value)
        return
    key, has_items = path[-1], isinstance(node, dict | list | collections.deque)
    if action == "remove":
        if key in parts and has_items:
            del node[key]
        elif key in parts:
            object.__delattr__(node, key)
    # An equal value stays, since the agent may hold it under another name too.
    elif key not in parts or codec.encode(parts[key], lenient=True) != codec.encode(value, lenient=True):
        if not has_items:
            objects.restore(node, {key: value})
        elif isinstance(node, dict) or key < len(node):
            node[key] = value
        else:
            node.append(value)


def _parts(root: object, node: Any) -> dict[Any, Any] | None:
    """The items or fields that `node` has now. None if a snapshot of `root` does not enter it."""
    if (base := _base_of(node, _EDITABLE)) is dict:
        return dict(dict.items(node))
    if base:
        return dict.fromkeys(set.__iter__(node)) if base is set else dict(enumerate(base.__iter__(node)))
    cls: type = type(node)
    is_record = cls is types.SimpleNamespace or derives_from(cls, "pydantic.main", "BaseModel")
    if is_record or (node is root and hasattr(cls, "__dataclass_fields__")) or is_users_class(cls):
        return objects.state(node)
    return None
