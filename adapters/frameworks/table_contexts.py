"""What a tool does to the context that one of the table's frameworks lends it."""

import functools
from collections.abc import Sequence
from typing import Any

from redrive.adapters.frameworks.context_changes import ContextChanges
from redrive.adapters.frameworks.seams import replace
from redrive.adapters.frameworks.unlogged import report_use
from redrive.engine.calls import current_body

_watched: set[tuple[type, str]] = set()


class Lent(ContextChanges):
    """`state`, `settle` and `steering` are paths from a context, as in the table's rows."""

    def __init__(
        self, tool: str, context: object, state: Sequence[str], settle: str, steering: Sequence[str]
    ) -> None:
        super().__init__(tool, **{path: _follow(context, path.split(".")) for path in state})
        self._settle = _follow(context, settle.split("."))
        self.steered: dict[tuple[int, str], str] = {}
        for path in steering:
            *way, method = path.split(".")
            if hasattr(owner := _follow(context, way), method):
                self.steered[id(owner), method] = way[0] if way else method
                _watch(type(owner), method)

    def collect(self) -> Any:
        if self._settle:
            self._settle()
        return super().collect()


def _follow(value: object, names: Sequence[str]) -> Any:
    return functools.reduce(lambda holder, name: getattr(holder, name, None), names, value)


def _watch(cls: type, name: str) -> None:
    def reported(method: Any) -> Any:
        def steering(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            body = current_body()
            lent = body and body.outermost.changes
            # An agent that the tool has started has a context of its own.
            if isinstance(lent, Lent) and (what := lent.steered.get((id(owner), name))):
                report_use(f"its context's {what}")
            return method(owner, *args, **kwargs)

        return steering

    if (cls, name) not in _watched:
        _watched.add((cls, name))
        replace(cls, name, reported)
