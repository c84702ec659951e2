"""Watched expressions. Their variables must be found again in other re-drives and at other events."""

import builtins
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import attrs

from redrive.engine.debug import evaluation
from redrive.engine.debug.positions import Change, Position
from redrive.engine.debug.rendering import fingerprint, render
from redrive.engine.debug.stacks import Scope, TaskStacks, local_names, variables

# Two variables often share one of these by accident.
_ATOMS = (int, float, str, bytes, bool, tuple, frozenset, type(None))


@attrs.frozen
class Location:
    """Where a variable is kept: in a module, or with `task` in that task's innermost call of a function."""

    name: str
    module: str
    task: str | None = None
    function: str = ""

    @classmethod
    def of(cls, name: str, scope: Scope) -> "Location":
        module = scope.globals.get("__name__", "")
        if name in local_names(scope.code):
            return cls(name, module, scope.task, scope.code.co_qualname)
        return cls(name, module)


@attrs.frozen
class Watch:
    """A watched expression, in a form that can be sent to any re-drive."""

    number: int
    expression: str
    # Each name's locations: its own, then one that has the same object for longer. Empty if it has none yet.
    locations: dict[str, tuple[Location, ...]]
    set_at: Position

    @property
    def is_local(self) -> bool:
        return any(locations and locations[0].task for locations in self.locations.values())

    @property
    def since(self) -> Position | None:
        """Where a search must begin at the latest, to meet the frames that the names are in."""
        return Position() if not all(self.locations.values()) else self.set_at if self.is_local else None


def locations_of(expression: str, selected: Scope, scopes: list[Scope]) -> dict[str, tuple[Location, ...]]:
    found: dict[str, tuple[Location, ...]] = {}
    for name in evaluation.names_in(expression):
        location = Location.of(name, selected)
        if location.task:
            found[name] = location, *_first_holder(selected.variables.get(name), scopes)
        elif name in selected.globals:
            found[name] = (location,)
        elif not hasattr(builtins, name):
            found[name] = tuple(_first_with(name, scopes))
    return found


def _first_holder(value: Any, scopes: Iterable[Scope]) -> Iterator[Location]:
    for scope in () if isinstance(value, _ATOMS) else scopes:
        for name, each in scope.variables.items():
            if each is value and scope.is_own:
                yield Location.of(name, scope)
                return


def _first_with(name: str, scopes: Iterable[Scope]) -> Iterator[Location]:
    for scope in scopes:
        if scope.is_own and (name in scope.variables or name in scope.globals):
            yield Location.of(name, scope)
            return


class Watching:
    """Evaluates one watch throughout one search, and reports its changes."""

    def __init__(self, watch: Watch, *, counts_first_value: bool) -> None:
        self._watch, self._counts_first_value = watch, counts_first_value
        self._code = evaluation.compiled(watch.expression)
        self._locations = dict(watch.locations)
        # A frame keeps its variables after its function has returned, and they may change still.
        self._frames: dict[Location, FrameType] = {}
        self._fingerprint: bytes | None = None
        self._text: str | None = None
        self.lacks = ""

    def track(self, stacks: TaskStacks) -> None:
        """Finds the frames that hold the watch's variables now."""
        for name, locations in self._locations.items():
            if not locations:
                scopes = (live.scope() for live in stacks.all_frames() if live.is_own)
                locations = self._locations[name] = tuple(_first_with(name, scopes))
            for location in locations:
                for live in stacks.own_stack(location.task) if location.task else ():
                    if live.frame.f_code.co_qualname == location.function and live.task == location.task:
                        self._frames[location] = live.frame

    def _namespace(self) -> dict[str, Any]:
        namespace = {}
        for name, locations in self._locations.items():
            for location in locations:
                if location.task is None:
                    holder = getattr(sys.modules.get(location.module), "__dict__", {})
                else:
                    holder = variables(self._frames[location]) if location in self._frames else {}
                if location.name in holder:
                    namespace[name] = holder[location.name]
                    break
        return namespace

    def look(self) -> Change | None:
        """Returns the change since the last look. While a name has no value, the old value stands."""
        try:
            value = evaluation.evaluate(self._code, self._namespace())
            now, error = fingerprint(value), None
        except NameError as missing:
            self.lacks = "" if self._fingerprint else evaluation.summary(missing)
            return None
        except BaseException as raised:
            error = f"({evaluation.summary(raised)})"
            now = error.encode(errors="replace")
        self.lacks = ""
        if now == self._fingerprint:
            return None
        old, self._fingerprint, self._text = self._text, now, error or render(value)
        if old is None and not self._counts_first_value:
            return None
        return Change(self._watch.number, self._watch.expression, old, self._text)
