"""Notices a tool's body changing memory that the agent can see, which a replay will not do again."""

import collections
import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from redrive.engine.handles import is_handle
from redrive.engine.project import is_project_file
from redrive.engine.run import run_of
from redrive.scheduler.task import Task, here

_CONTAINERS = (list, dict, set, bytearray, collections.deque)
_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "popleft"}
    | {"remove", "reverse", "setdefault", "sort", "update"}
    | {"heappop", "heappush", "insort", "setattr", "shuffle"}
)
_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR", "STORE_SLICE", "STORE_GLOBAL", "STORE_DEREF")
# Of a container that would take the count beyond this, only the length is watched.
_MOST_ITEMS = 256


@functools.cache
def _names_if_it_stores(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]] | None:
    """The globals that it names, and the variables that it binds anew. None if it changes nothing."""
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, types.CodeType)]
    steps = [step for each in codes for step in dis.get_instructions(each)]
    if not any(
        step.opname in _STORES or step.argrepr in ("+=", "|=") or str(step.argval) in _MUTATORS
        for step in steps
    ):
        return None
    named = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")}
    return frozenset(named), frozenset(s.argval for s in steps if s.opname in ("STORE_GLOBAL", "STORE_DEREF"))


def _state(value: Any) -> tuple[Any, ...]:
    """Compared by identity, item by item, down through the containers and the user's objects in it."""
    items: list[Any] = []
    containers, room = [value], _MOST_ITEMS
    for container in containers:
        if len(container) > room or isinstance(container, bytearray):
            items.append(sys.intern(str(len(container))))
            continue
        room -= len(container)
        inside = list(container.values() if isinstance(container, dict) else container)
        items += (*container, *inside) if isinstance(container, dict) else inside
        for each in inside:
            if isinstance(each, _CONTAINERS):
                containers.append(each)
            elif _is_users(type(each)):
                containers.append(getattr(each, "__dict__", ()))
    return tuple(items)


def _is_users_class(cls: type) -> bool:
    module = cls.__module__
    return module != "builtins" and is_project_file(getattr(sys.modules.get(module), "__file__", None))


_is_users: Callable[[type], bool] = functools.lru_cache(1024)(_is_users_class)


def _has_method_that_stores(value: object, names: tuple[str, ...]) -> bool:
    methods = (getattr(type(value), name, None) for name in names) if _is_users(type(value)) else ()
    return any(inspect.isfunction(each) and _names_if_it_stores(each.__code__) for each in methods)


def _containers(name: str, value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, _CONTAINERS):
        yield name, value
    elif _is_users(type(value)):
        attributes = getattr(value, "__dict__", {})
        yield from (
            (f"{name}.{key}", each) for key, each in attributes.items() if isinstance(each, _CONTAINERS)
        )
        yield name, attributes


class Watch:
    def __init__(self, task: Task, tool: str, probes: dict[str, Callable[[], tuple[Any, ...]]]) -> None:
        self._task, self._tool = task, tool
        self._before = {name: (probe, probe()) for name, probe in probes.items()}

    def look(self) -> None:
        changed: list[str] = []
        for name, (probe, before) in list(self._before.items()):
            # Another thread's body may be changing it as we look.
            with contextlib.suppress(RuntimeError):
                if list(map(id, probe())) != list(map(id, before)) and (run := run_of(self._task)):
                    del self._before[name]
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
        return _names_if_it_stores(self._code) is not None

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
    names = _names_if_it_stores(code)
    variables: dict[str, Callable[[], Any]] = {
        name: functools.partial(fn.__globals__.get, name) for name in (names[0] if names else code.co_names)
    }
    for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
        variables[name] = functools.partial(_contents, cell)
    probes: dict[str, Callable[[], tuple[Any, ...]]] = {
        name: functools.partial(lambda get: (get(),), get)
        for name, get in variables.items()
        if names and name in names[1]
    }
    for name, value in {**{name: get() for name, get in variables.items()}, **arguments}.items():
        if (names or _has_method_that_stores(value, code.co_names)) and not is_handle(value):
            for label, container in _containers(name, value):
                probes.setdefault(label, functools.partial(_state, container))
    with contextlib.suppress(RuntimeError):
        return Watch(task, tool, probes) if names or probes else None
    return None


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
