"""What a tool does to the context that one of the table's frameworks lends it."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs

from redrive.adapters.frameworks.context_changes import ContextChanges
from redrive.adapters.frameworks.unlogged import report_use
from redrive.engine.calls import current_body
from redrive.scheduler.patching import Patch


@attrs.define(eq=False, kw_only=True)
class Context:
    """Describes one framework's context, by dotted paths of attributes that begin at it."""

    # As `module:Class`: that of the context, under "", and of each object that the paths lead through.
    classes: dict[str, str]
    # Where its state is.
    state: tuple[str, ...] = ()
    # A method that brings that state up to date.
    settle: str = ""
    # Methods whose effects no result brings back.
    steering: tuple[str, ...] = ()
    # Earlier versions may lack any of this.
    since: str = "0"
    _loaded: set[type] = attrs.field(init=False, factory=set)

    def is_one(self, value: object) -> bool:
        return not self._loaded.isdisjoint(type(value).__mro__)

    def plan(self, patch: Patch) -> None:
        """Each class is looked at as its module is loaded, and so before there is an instance of it."""
        for module in dict.fromkeys(each.partition(":")[0] for each in self.classes.values()):
            patch.when_imported(module, self._adapt_classes, since=self.since)

    def _adapt_classes(self, module: Any, patch: Patch) -> None:
        for way, reference in self.classes.items():
            home, _, title = reference.partition(":")
            if home == module.__name__ and patch.has(module, title, since=self.since):
                self._adapt_class(way, patch.get(module, title), patch)

    def _adapt_class(self, way: str, cls: type, patch: Patch) -> None:
        if not way:
            patch.then(self._loaded.add, cls)
        for path in filter(None, [*self.classes, *self.state, self.settle, *self.steering]):
            holder, _, name = path.rpartition(".")
            if holder == way and patch.has(cls, name, since=self.since) and path in self.steering:
                # Where it is defined, since other stores than the default one inherit it from there.
                owner = next(base for base in cls.__mro__ if name in vars(base))
                patch.wrap(owner, name, functools.partial(_reporting_use, name))


class Lent(ContextChanges):
    """The changes that one call of `tool` makes to `context`, which is of this `kind`."""

    def __init__(self, tool: str, context: object, kind: Context) -> None:
        super().__init__(tool, **{path: _follow(context, path.split(".")) for path in kind.state})
        self._settle = _follow(context, kind.settle.split(".")) if kind.settle else None
        self.steered: dict[tuple[int, str], str] = {}
        for path in kind.steering:
            *way, method = path.split(".")
            self.steered[id(_follow(context, way)), method] = way[0] if way else method

    def collect(self) -> Any:
        if self._settle:
            self._settle()
        return super().collect()


def _follow(value: object, names: Sequence[str]) -> Any:
    """The names were checked as their classes were loaded, but a context need not have a session."""
    return functools.reduce(lambda holder, name: getattr(holder, name, None), names, value)


def _reporting_use(name: str, method: Any) -> Any:
    def steering(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        body = current_body()
        lent = body and body.outermost.changes
        # An agent that the tool has started has a context of its own.
        if isinstance(lent, Lent) and (what := lent.steered.get((id(owner), name))):
            report_use(f"its context's {what}")
        return method(owner, *args, **kwargs)

    return steering
