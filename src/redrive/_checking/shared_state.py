"""Names the project's globals that have changed since requests began, which is why most replays fail."""

import collections
import itertools
import types
from collections.abc import Iterator
from typing import Any

from redrive.engine.run.project import project_globals
from redrive.scheduler.origins import is_users_class

_PLAIN = (str, bytes, int, float, bool, type(None))
_CONTAINERS = (dict, list, set, collections.deque)
_DEEPEST, _WIDEST = 3, 50

_first: dict[str, object] = {}
_modules: set[str] = set()


def note_new_modules() -> None:
    """Takes the state of the modules that were not there the last time."""
    found = [each for each in project_globals() if each[0] not in _modules]
    _modules.update(module for module, _, _ in found)
    _first.update(_states(found))


def changed() -> list[str]:
    now = dict(_states([each for each in project_globals() if each[0] in _modules]))
    return [name for name, state in now.items() if _first.get(name, _first) != state]


def _states(found: list[tuple[str, str, Any]]) -> Iterator[tuple[str, object]]:
    seen: set[int] = set()
    for module, name, value in found:
        if not name.startswith("__"):
            yield from _within(f"{module}.{name}", value, _DEEPEST, seen)


def _within(name: str, value: Any, depth: int, seen: set[int]) -> Iterator[tuple[str, object]]:
    """The state of a value and of the user's attributes in it. What has two names gets the first."""
    cls = type(value)
    if issubclass(cls, types.ModuleType | types.FunctionType) or (cls not in _PLAIN and id(value) in seen):
        return
    seen.add(id(value))
    yield name, _digest(value, _DEEPEST)
    attributes = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ and depth else {}
    if not (is_users_class(value if issubclass(cls, type) else cls) or cls is types.SimpleNamespace):
        # Starlette's `app.state`.
        state = attributes.get("state")
        attributes = {
            f"state.{key}": each for key, each in getattr(state, "__dict__", {}).get("_state", {}).items()
        }
    for key, each in attributes.items():
        if not key.startswith("__"):
            yield from _within(f"{name}.{key}", each, depth - 1, seen)


def _digest(value: Any, depth: int) -> object:
    """Holds no value, since those may be a customer's."""
    if type(value) in _PLAIN:
        return hash((value,))
    if not (depth and issubclass(type(value), _CONTAINERS)):
        return id(value)
    # In one step, since requests go on meanwhile.
    items = list(itertools.islice(value.values() if isinstance(value, dict) else value, _WIDEST))
    return len(value), *(_digest(each, depth - 1) for each in items)
