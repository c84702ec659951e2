"""What a tool's body changes in the agent's memory, which a replay must do without running that body.

`ContextChanges` logs the changes to the objects that a framework hands a tool, and a replay makes them again.
`MutationWatcher` notices any other change, and warns of it.
"""

import copy
import functools
import inspect
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from redrive.engine.run.active_run import run_of
from redrive.engine.tools.handles import is_handle
from redrive.engine.values import snapshots
from redrive.engine.values.bytecode import names_if_it_stores
from redrive.engine.values.snapshots import Snapshot
from redrive.scheduler.origins import Origin, is_users_class, is_users_source, origin_of_class
from redrive.scheduler.task import Task, acting_as, here
from redrive.store import codec
from redrive.store.events import MarkType

# Each root as it was last logged, for as long as tools that overlap are using it.
_logged: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


class ContextChanges:
    """The `Changes` that one call of `tool` makes to `roots`, such as a framework's usage, state and deps.

    Tools share these objects and change them in place, so the log holds assignments: what was where as each
    result was admitted.
    """

    at_admission = True

    def __init__(self, tool: str, **roots: object) -> None:
        roots = {name: root for name, root in roots.items() if not is_handle(root)}
        self._tool, self._roots, self._task = tool, roots, here.task
        self._before: dict[str, tuple[Snapshot, Snapshot]] = {}
        self.is_in_memory = False
        with acting_as(None):
            for name, root in roots.items() if self._task else ():
                # An overlapping tool may have changed what this one starts from, and not be logged yet.
                shared = _logged.get(id(root)) or _logged.setdefault(id(root), Snapshot(root))
                self._before[name] = shared, Snapshot(root)

    def covers(self, value: object) -> bool:
        return any(value in own for _, own in self._before.values())

    def collect(self) -> Any:
        self.is_in_memory = True
        changes = []
        for name, (shared, own) in self._before.items():
            for keys, action, value in own.edits(shared):
                if self._includes(path := [name, *keys]):
                    changes.append([path, action, self._loggable(path, value)])
            shared.retake()
            # A stream is collected from again, at its next chunk.
            self._before[name] = (now := copy.copy(shared)), now
        return changes or None

    def _includes(self, path: snapshots.Path) -> bool:
        """False for a place that a subclass sees to in another way."""
        return True

    def _warn(self, what: str, fix: str = "") -> None:
        if self._task and (run := run_of(self._task)):
            text = f"the tool {self._tool} {what}; use --open {self._tool}{fix}"
            run.warn_of(self._task, MarkType.MEMORY, text)

    def apply(self, changes: Any) -> None:
        # If the body ran, another tool may have gone further since.
        if not self.is_in_memory:
            for (name, *keys), action, value in changes:
                snapshots.apply_edit(self._roots.get(name), keys, action, value)

    def _loggable(self, path: snapshots.Path, value: object) -> object:
        try:
            # A tool on another thread may go on changing it.
            return codec.snapshot(value)
        except (codec.Unencodable, MemoryError):
            where = ".".join(map(str, path)).replace("__dict__.", "")
            what = f"put a {type(value).__name__} in {where}, which cannot be logged"
            self._warn(what, ", or add the type with redrive.register")
            return codec.by_type(value)


class _Probe(NamedTuple):
    """One place in memory: its name for the user, how to read it, and what that gave before the call."""

    name: str
    read: Callable[[], object]
    before: object
    # For a container, the object that it is or is part of. None for a variable.
    owner: object = None

    def has_changed(self) -> bool:
        try:
            return self.read() != self.before
        except RuntimeError:
            # Another thread's body is changing it.
            return False
        except Exception:
            # It holds another object now, and the two cannot be compared, as arrays cannot.
            return True


class MutationWatch:
    """The places that one call of a tool might change."""

    def __init__(self, task: Task, tool: str) -> None:
        self._task, self._tool = task, tool
        self.probes: list[_Probe] = []

    def add(self, name: str, read: Callable[[], object], owner: object = None) -> None:
        self.probes.append(_Probe(name, read, read(), owner))

    def report(self, changes: object = None) -> None:
        """Warns once of each place that has changed, unless the call's `changes` log it."""
        changed: list[str] = []
        for probe in self.probes[:]:
            if probe.has_changed() and (run := run_of(self._task)):
                self.probes = [each for each in self.probes if each is not probe]
                if probe.owner is not None and (
                    (isinstance(changes, ContextChanges) and changes.covers(probe.owner))
                    # An object comes after its attributes, which name the change better.
                    or any(each.startswith(f"{probe.name}.") for each in changed)
                ):
                    continue
                changed.append(probe.name)
                text = f"the tool {self._tool} changed {probe.name}, which a replay will not do again"
                run.warn_of(
                    self._task, MarkType.MEMORY, f"{text}; return the change, or use --open {self._tool}"
                )


class MutationWatcher:
    """Watches each call of one function: the globals, cells and arguments that the function names."""

    def __init__(self, tool: str, fn: Any) -> None:
        self._tool, self._fn = tool, inspect.unwrap(getattr(fn, "__func__", fn))
        self._code: Any = getattr(self._fn, "__code__", None)
        self._is_users = self._code is not None and is_users_source(self._code.co_filename)

    @functools.cached_property
    def _stores(self) -> tuple[frozenset[str], frozenset[str]] | None:
        return names_if_it_stores(self._code)

    def watch(self, given: Mapping[str, Any]) -> MutationWatch | None:
        """Called as the agent, just before the call. Gives None if the call can change nothing."""
        task, fn = here.task, self._fn
        if task is None or not self._is_users:
            return None
        if not self._stores:
            # Then only a method of one of the user's objects could change anything.
            named = map(fn.__globals__.get, self._code.co_names)
            values = *named, *map(_contents, fn.__closure__ or ()), *given.values()
            if Origin.PROJECT not in map(origin_of_class, map(type, values)):
                return None
        watch = MutationWatch(task, self._tool)
        try:
            for name, (read, owner) in self._places(given).items():
                watch.add(name, read, owner)
        except RuntimeError:
            return None
        return watch if self._stores or watch.probes else None

    def _places(self, given: Mapping[str, Any]) -> dict[str, tuple[Callable[[], object], object]]:
        fn, code = self._fn, self._code
        named, rebound = self._stores or (code.co_names, ())
        variables: dict[str, Callable[[], Any]] = {
            name: functools.partial(fn.__globals__.get, name) for name in named
        }
        for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
            variables[name] = functools.partial(_contents, cell)
        places: dict[str, tuple[Callable[[], object], object]] = {
            name: (functools.partial(lambda get: snapshots.identity(get()), get), None)
            for name, get in variables.items()
            if name in rebound
        }
        for name, value in {**{name: get() for name, get in variables.items()}, **given}.items():
            if (self._stores or _has_method_that_stores(value, code.co_names)) and not is_handle(value):
                for label, container in _containers(name, value):
                    places.setdefault(label, (functools.partial(snapshots.fingerprint, container), value))
        return places


def watch_callable(
    tool: str, fn: Any, arguments: Mapping[str, Any], owner: object = None
) -> MutationWatch | None:
    """Watches a call of a framework's tool, which may be a method, a partial or an object with attributes."""
    if here.task is None:
        return None
    held = dict(arguments)
    while isinstance(fn, functools.partial):
        held |= {f"its argument {n}": each for n, each in enumerate(fn.args, 1)} | fn.keywords
        fn = fn.func
    if callable(fn) and not inspect.isroutine(fn):
        fn = fn.__call__
    owner = getattr(fn, "__self__", owner)
    held |= {f"self.{name}": value for name, value in _attributes(owner).items()}
    watch = MutationWatcher(tool, fn).watch(held)
    if watch and owner is not None:
        # Only those that the code names, since a framework keeps its counts and caches in a tool too.
        for name in getattr(getattr(inspect.unwrap(fn), "__code__", None), "co_names", ()):
            watch.add(f"self.{name}", functools.partial(lambda key: (_attributes(owner).get(key),), name))
    return watch


def _attributes(owner: object) -> dict[str, Any]:
    own = {} if inspect.ismodule(owner) else getattr(owner, "__dict__", {})
    return {**own, **(getattr(owner, "__pydantic_private__", None) or {})}


def _has_method_that_stores(value: object, names: tuple[str, ...]) -> bool:
    methods = (getattr(type(value), name, None) for name in names) if is_users_class(type(value)) else ()
    return any(inspect.isfunction(each) and names_if_it_stores(each.__code__) for each in methods)


def _containers(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """The containers that `value` is made of, each with its name for the user."""
    if snapshots.is_container(value):
        yield name, value
    elif type(value) in (types.SimpleNamespace, threading.local):
        yield name, value.__dict__
    elif (attributes := snapshots.users_attributes(value)) is not None:
        yield from (
            (f"{name}.{key}", each) for key, each in attributes.items() if snapshots.is_container(each)
        )
        yield name, attributes


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
