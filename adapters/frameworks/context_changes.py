"""What a tool changes in the context that its framework hands it: usage, state, plain-data deps.

Tools share these objects and change them in place, so the log holds assignments: what was where as
each result was admitted.
"""

import collections
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

from redrive.engine.run.active_run import run_of
from redrive.engine.run.project import is_project_file
from redrive.engine.tools.handles import is_handle
from redrive.scheduler.task import acting_as, here
from redrive.store import codec
from redrive.store.codec import objects
from redrive.store.codec.classes import derives_from

_LEAVES = frozenset({str, bytes, int, float, bool, type(None)})
_ABSENT = object()
_DEEPEST = 50
Path = list[Any]


class _Picture:
    """Shallow copies of all the containers under one root, by address."""

    def __init__(self, root: object) -> None:
        self.root = root
        self.retake()

    def retake(self) -> None:
        self.seen: dict[int, tuple[object, dict[Any, Any]]] = {}
        pending = [self.root]
        while pending:
            node = pending.pop()
            if id(node) not in self.seen and (parts := _parts(node, self.root)) is not None:
                self.seen[id(node)] = node, parts
                pending += [part for part in parts.values() if type(part) not in _LEAVES]


# Each root as it was last logged, for as long as tools that overlap are using it.
_logged: weakref.WeakValueDictionary[int, _Picture] = weakref.WeakValueDictionary()


class ContextChanges:
    """The `Changes` of one call of `tool`, to the objects in `roots`."""

    at_admission = True

    def __init__(self, tool: str, **roots: object) -> None:
        roots = {name: root for name, root in roots.items() if not is_handle(root)}
        self._tool, self._roots, self._task = tool, roots, here.task
        self._pictures: dict[str, tuple[_Picture, _Picture]] = {}
        self._is_in_memory = False
        with acting_as(None):
            for name, root in roots.items() if self._task else ():
                # An overlapping tool may have changed what this one starts from, and not be logged yet.
                shared = _logged.get(id(root)) or _logged.setdefault(id(root), _Picture(root))
                self._pictures[name] = shared, _Picture(root)

    def covers(self, value: object) -> bool:
        return any(id(value) in own.seen for _, own in self._pictures.values())

    def collect(self) -> Any:
        self._is_in_memory = True
        changes = []
        for name, (shared, own) in self._pictures.items():
            for path, action, value in _differences(own.root, [name], (shared, own), set()):
                changes.append([path, action, self._loggable(path, value)])
            shared.retake()
            # A stream is collected from again, at its next chunk.
            own.seen, self._pictures[name] = shared.seen, (own, own)
        return changes or None

    def apply(self, changes: Any) -> None:
        if self._is_in_memory:
            # Another tool may have gone further since.
            return
        for (name, *keys), action, value in changes:
            root = node = self._roots.get(name)
            for key in keys if action == "fill" else keys[:-1]:
                node = (_parts(node, root) or {}).get(key)
            # What is not there yet comes whole, with the result of the tool that made it.
            if (parts := _parts(node, root)) is None:
                continue
            if action == "fill":
                _fill(node, value)
            elif action == "remove":
                if keys[-1] in parts:
                    _remove(node, keys[-1])
            # An equal value stays, since the agent may hold it under another name too.
            elif keys[-1] not in parts or _encoded(parts[keys[-1]]) != _encoded(value):
                _assign(node, keys[-1], value)

    def _loggable(self, path: Path, value: object) -> object:
        try:
            # A tool on another thread may go on changing it.
            return codec.snapshot(value)
        except (codec.Unencodable, MemoryError):
            run = self._task and run_of(self._task)
            if run and self._task:
                where, kind = ".".join(map(str, path)), type(value).__name__
                fix = f"use --open {self._tool}, or add the type with redrive.register"
                text = f"the tool {self._tool} put a {kind} in {where}, which cannot be logged; {fix}"
                run.warn_of(self._task, "memory", text)
            return codec.by_type(value)


def _encoded(value: object) -> bytes:
    return codec.encode(value, lenient=True)


def _parts(node: Any, root: object) -> dict[Any, Any] | None:
    """None for what is not looked into, such as a library's client. It runs none of the object's code."""
    cls = type(node)
    if issubclass(cls, dict):
        return dict(dict.items(node))
    for base in (list, tuple, collections.deque):
        if issubclass(cls, base):
            return dict(enumerate(base.__iter__(node)))
    if issubclass(cls, set):
        return dict.fromkeys(set.__iter__(node))
    is_record = cls is types.SimpleNamespace or derives_from(cls, "pydantic.main", "BaseModel")
    if is_record or (node is root and hasattr(cls, "__dataclass_fields__")) or is_users(cls):
        return objects.state(node)
    return None


def is_users(cls: type) -> bool:
    module = cls.__module__
    return module == "__main__" or is_project_file(getattr(sys.modules.get(module), "__file__", None))


def _differences(
    node: Any, path: Path, pictures: tuple[_Picture, ...], visited: set[int]
) -> Iterator[tuple[Path, str, Any]]:
    before = [picture.seen[id(node)][1] for picture in pictures if id(node) in picture.seen]
    if not before or id(node) in visited or len(path) > _DEEPEST:
        return
    visited.add(id(node))
    now = _parts(node, pictures[0].root) or {}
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
        elif type(part) not in _LEAVES:
            yield from _differences(part, [*path, key], pictures, visited)


def _fill(node: Any, members: Any) -> None:
    node.intersection_update(members)
    node.update(members)


def _remove(node: Any, key: Any) -> None:
    if isinstance(node, dict | list | collections.deque):
        del node[key]
    else:
        object.__delattr__(node, key)


def _assign(node: Any, key: Any, value: Any) -> None:
    if isinstance(node, list | collections.deque) and key >= len(node):
        node.append(value)
    elif isinstance(node, dict | list | collections.deque):
        node[key] = value
    else:
        objects.restore(node, {key: value})
