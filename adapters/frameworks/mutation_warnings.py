"""Notices what a framework's tool does that no result brings back, so that `record` can say so."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from redrive.engine.run.calls import current_body
from redrive.engine.tools import mutations
from redrive.scheduler.task import here


class _Several(mutations.Watch):
    def __init__(self, *watches: mutations.Watch) -> None:
        self._watches = watches

    def look(self, changes: object = None) -> None:
        for each in self._watches:
            each.look(changes)


def watch(tool: str, fn: Any, arguments: Mapping[str, Any], owner: object = None) -> mutations.Watch | None:
    """Frameworks also take methods, partials and objects as tools, and these hold memory of their own."""
    if (task := here.task) is None:
        return None
    held = dict(arguments)
    while isinstance(fn, functools.partial):
        held |= {f"its argument {n}": each for n, each in enumerate(fn.args, 1)} | fn.keywords
        fn = fn.func
    if callable(fn) and not inspect.isroutine(fn):
        fn = fn.__call__
    owner = getattr(fn, "__self__", owner)
    held |= {f"self.{name}": value for name, value in _attributes(owner).items()}
    watched = mutations.Watcher(tool, fn).watch(held)
    if watched is None or owner is None:
        return watched
    # Only those that the code names, since a framework keeps its counts and caches in a tool too.
    names = getattr(getattr(inspect.unwrap(fn), "__code__", None), "co_names", ())
    probes: Any = {f"self.{name}": lambda name=name: (_attributes(owner).get(name),) for name in names}
    return _Several(watched, mutations.Watch(task, tool, probes))


def _attributes(owner: object) -> dict[str, Any]:
    own = {} if inspect.ismodule(owner) else getattr(owner, "__dict__", {})
    return {**own, **(getattr(owner, "__pydantic_private__", None) or {})}


def report_use(what: str) -> None:
    """For a body that steers the run that called it."""
    body = current_body()
    if body and not body.run.scheduler.over:
        call = body.outermost
        text = f"the tool {call.name} used {what}, which a replay will not do again"
        call.run.warn_of(call.task, "memory", f"{text}; use --open {call.name}")
