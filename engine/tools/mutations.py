"""Notices a tool's body changing memory that the agent can see, which a replay will not do again."""

import collections
import contextlib
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import attrs

from redrive.engine.run.active_run import run_of
from redrive.engine.run.project import is_project_file
from redrive.engine.tools.handles import is_handle
from redrive.engine.values.bytecode import names_if_it_stores
from redrive.scheduler.task import Task, here
from redrive.store.codec.sizes import LEAVES

_CONTAINERS = (list, dict, set, bytearray, collections.deque)
# Of a container that would take the count beyond this, only the length is watched.
_MOST_ITEMS = 256


def _base(value: object) -> Any:
    """The built-in container that it is, if any. `isinstance` would wake a lazy proxy."""
    cls = type(value)
    return next((base for base in _CONTAINERS if issubclass(cls, base)), None) if cls not in LEAVES else None


def _attributes(value: object) -> dict[str, Any]:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def _mark(value: object) -> object:
    """An address, since holding an object puts off its finalizer. Text is held, so none takes its place."""
    return (id(value), value) if type(value) in (str, bytes, int, float) else id(value)


def _state(value: Any) -> list[object]:
    """Item by item, down through the containers and the user's objects in it. It runs none of their code."""
    items: list[object] = []
    containers, room = [value], _MOST_ITEMS
    for container in containers:
        base = _base(container)
        items.append(length := base.__len__(container))
        if length > room or base is bytearray:
            continue
        room -= length
        inside = list(dict.values(container) if base is dict else base.__iter__(container))
        items += map(_mark, (*dict.keys(container), *inside) if base is dict else inside)
        for each in inside:
            if _base(each):
                containers.append(each)
            elif _is_users(type(each)):
                containers.append(_attributes(each))
    return items


def _is_users_class(cls: type) -> bool:
    module = cls.__module__
    return module != "builtins" and is_project_file(getattr(sys.modules.get(module), "__file__", None))


_is_users: Callable[[type], bool] = functools.lru_cache(1024)(_is_users_class)


def _has_method_that_stores(value: object, names: tuple[str, ...]) -> bool:
    methods = (getattr(type(value), name, None) for name in names) if _is_users(type(value)) else ()
    return any(inspect.isfunction(each) and names_if_it_stores(each.__code__) for each in methods)


def _containers(name: str, value: object) -> Iterator[tuple[str, Any]]:
    if _base(value):
        yield name, value
    elif type(value) in (types.SimpleNamespace, threading.local):
        yield name, value.__dict__
    elif _is_users(type(value)):
        attributes = _attributes(value)
        yield from ((f"{name}.{key}", each) for key, each in attributes.items() if _base(each))
        yield name, attributes


@attrs.frozen(eq=False)
class _Probe:
    """Of one of the containers that `owner` is made of."""

    owner: object
    container: Any

    def __call__(self) -> object:
        return _state(self.container)


@runtime_checkable
class Logging(Protocol):
    """`Changes` that can tell which objects they cover."""

    def covers(self, value: object) -> bool: ...


class Watch:
    def __init__(self, task: Task, tool: str, probes: dict[str, Callable[[], object]]) -> None:
        self._task, self._tool = task, tool
        self._before = {name: (probe, probe()) for name, probe in probes.items()}

    def look(self, changes: object = None) -> None:
        """What the call's `changes` cover is logged, and a replay does it again."""
        changed: list[str] = []
        for name, (probe, before) in list(self._before.items()):
            # Another thread's body may be changing it as we look.
            with contextlib.suppress(RuntimeError):
                if probe() != before and (run := run_of(self._task)):
                    del self._before[name]
                    if type(probe) is _Probe and isinstance(changes, Logging) and changes.covers(probe.owner):
                        continue
                    # An object is looked at after its attributes, which name the change better.
                    if any(each.startswith(f"{name}.") for each in changed):
                        continue
                    changed.append(name)
                    text = f"the tool {self._tool} changed {name}, which a replay will not do again"
                    run.warn_of(
                        self._task, "memory", f"{text}; return the change, or use --open {self._tool}"
                    )


class Watcher:
    def __init__(self, tool: str, fn: Any) -> None:
        self._tool, self._fn = tool, inspect.unwrap(getattr(fn, "__func__", fn))
        self._code: Any = getattr(self._fn, "__code__", None)
        self._is_users = self._code is not None and is_project_file(self._code.co_filename)

    @functools.cached_property
    def _stores(self) -> bool:
        return names_if_it_stores(self._code) is not None

    def watch(self, given: Mapping[str, Any]) -> Watch | None:
        """For the agent, just before it calls the function as a tool."""
        task, fn = here.task, self._fn
        if task is None or not self._is_users:
            return None
        if not self._stores:
            # Then only a method of one of the user's objects could change anything.
            named = map(fn.__globals__.get, self._code.co_names)
            values = *named, *map(_contents, fn.__closure__ or ()), *given.values()
            if not any(map(_is_users, map(type, values))):
                return None
        return _watch(task, self._tool, fn, given)


def _watch(task: Task, tool: str, fn: Any, arguments: Mapping[str, Any]) -> Watch | None:
    code = fn.__code__
    names = names_if_it_stores(code)
    variables: dict[str, Callable[[], Any]] = {
        name: functools.partial(fn.__globals__.get, name) for name in (names[0] if names else code.co_names)
    }
    for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
        variables[name] = functools.partial(_contents, cell)
    probes: dict[str, Callable[[], object]] = {
        name: functools.partial(lambda get: _mark(get()), get)
        for name, get in variables.items()
        if names and name in names[1]
    }
    for name, value in {**{name: get() for name, get in variables.items()}, **arguments}.items():
        if (names or _has_method_that_stores(value, code.co_names)) and not is_handle(value):
            for label, container in _containers(name, value):
                probes.setdefault(label, _Probe(value, container))
    with contextlib.suppress(RuntimeError):
        return Watch(task, tool, probes) if names or probes else None
    return None


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
