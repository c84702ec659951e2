"""A watched expression, whose variables must be found again in other re-drives and at other events."""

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

# The same object by accident, as often as not.
_ATOMS = (int, float, str, bytes, bool, tuple, frozenset, type(None))


@attrs.frozen
class Home:
    """A variable of a module, or with `task` of that task's innermost call of a function."""

    name: str
    module: str
    task: str | None = None
    function: str = ""

    @classmethod
    def of(cls, name: str, scope: Scope) -> "Home":
        module = scope.globals.get("__name__", "")
        if name in local_names(scope.code):
            return cls(name, module, scope.task, scope.code.co_qualname)
        return cls(name, module)


@attrs.frozen
class Watch:
    number: int
    expression: str
    # Each name's homes: its own, then one that has the same object for longer. None if it has none yet.
    homes: dict[str, tuple[Home, ...]]
    set_at: Position

    @property
    def is_local(self) -> bool:
        return any(homes and homes[0].task for homes in self.homes.values())

    @property
    def since(self) -> Position | None:
        """Where a search must begin at the latest, to meet the frames that the names are in."""
        return Position() if not all(self.homes.values()) else self.set_at if self.is_local else None


def homes_of(expression: str, selected: Scope, scopes: list[Scope]) -> dict[str, tuple[Home, ...]]:
    found: dict[str, tuple[Home, ...]] = {}
    for name in evaluation.names_in(expression):
        home = Home.of(name, selected)
        if home.task:
            found[name] = home, *_first_holder(selected.variables.get(name), scopes)
        elif name in selected.globals:
            found[name] = (home,)
        elif not hasattr(builtins, name):
            found[name] = tuple(_first_with(name, scopes))
    return found


def _first_holder(value: Any, scopes: Iterable[Scope]) -> Iterator[Home]:
    for scope in () if isinstance(value, _ATOMS) else scopes:
        for name, each in scope.variables.items():
            if each is value and scope.is_own:
                yield Home.of(name, scope)
                return


def _first_with(name: str, scopes: Iterable[Scope]) -> Iterator[Home]:
    for scope in scopes:
        if scope.is_own and (name in scope.variables or name in scope.globals):
            yield Home.of(name, scope)
            return


class Watching:
    """One watch in one search."""

    def __init__(self, watch: Watch, *, counts_first_value: bool) -> None:
        self._watch, self._counts_first_value = watch, counts_first_value
        self._code = evaluation.compiled(watch.expression)
        self._homes = dict(watch.homes)
        # A frame keeps its variables after its function has returned, and they may change still.
        self._frames: dict[Home, FrameType] = {}
        self._fingerprint: bytes | None = None
        self._text: str | None = None
        self.lacks = ""

    def track(self, scene: TaskStacks) -> None:
        for name, homes in self._homes.items():
            if not homes:
                scopes = (live.scope() for live in scene.all_frames() if live.is_own)
                homes = self._homes[name] = tuple(_first_with(name, scopes))
            for home in homes:
                for live in scene.own_stack(home.task) if home.task else ():
                    if live.frame.f_code.co_qualname == home.function and live.task == home.task:
                        self._frames[home] = live.frame

    def _namespace(self) -> dict[str, Any]:
        namespace = {}
        for name, homes in self._homes.items():
            for home in homes:
                if home.task is None:
                    holder = getattr(sys.modules.get(home.module), "__dict__", {})
                else:
                    holder = variables(self._frames[home]) if home in self._frames else {}
                if home.name in holder:
                    namespace[name] = holder[home.name]
                    break
        return namespace

    def look(self) -> Change | None:
        """While one of its names has no value, the expression keeps the value that it had."""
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
