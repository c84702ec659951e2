"""`sqlite3`. A query of a database on disk is a call; a database in memory is the agent's own state.

On replay a connection is to an empty database in memory, so all but its queries work as ever.
"""

import functools
import os
import re
import sqlite3
from collections.abc import Callable
from types import ModuleType
from typing import Any

from redrive.adapters.databases.sqlite_cursor import Cursor, query
from redrive.adapters.remote import leak
from redrive.adapters.stdlib import paths
from redrive.engine.calls import Effect
from redrive.engine.reads import Kind, read
from redrive.scheduler.rebinding import Replacement, rebind
from redrive.scheduler.task import acting_as

_OPTIONS = ("timeout", "detect_types", "isolation_level", "check_same_thread", "factory", "cached_statements")
# Extended in ways that its stub forbids.
_Connection: Any = sqlite3.Connection


def _on_new_cursor(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(Connection.cursor(self), name)(*args)


def _call(name: str, effect: Effect) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: query(
        name, effect, {}, lambda: getattr(_Connection, name)(self, *args, **kwargs)
    )


def _attribute(name: str) -> property:
    fetch = getattr(_Connection, name).__get__
    return property(lambda self: read(f"sqlite {name}", lambda: fetch(self), kind=Kind.EXACT))


def _leaking(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        leak(f"using .{name} of an SQLite database")
        return getattr(_Connection, name)(self, *args, **kwargs)

    return method


class Connection(_Connection):  # type: ignore[misc]
    execute, executemany, executescript = map(_on_new_cursor, ("execute", "executemany", "executescript"))
    commit, rollback, serialize = (
        _call("commit", "write"),
        _call("rollback", "read"),
        _call("serialize", "read"),
    )
    in_transaction, total_changes = _attribute("in_transaction"), _attribute("total_changes")
    backup, blobopen = _leaking("backup"), _leaking("blobopen")

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        return super().cursor(_mixed(factory, Cursor))

    def __exit__(self, *exc_info: Any) -> Any:
        name = "commit" if exc_info[0] is None else "rollback"
        return query(name, "write", {}, lambda: _Connection.__exit__(self, *exc_info))


@functools.cache
def _mixed(theirs: Any, ours: type) -> Any:
    """The user's subclass, with ours between it and the native class."""
    if theirs is ours.__base__:
        return ours
    if isinstance(theirs, type) and issubclass(theirs, ours.__bases__):
        return theirs if issubclass(theirs, ours) else type(theirs.__name__, (theirs, ours), {})
    leak("an SQLite factory that is no subclass", "give a subclass")
    return theirs


def _connect_for_agent(original: Callable[..., Any], database: Any, *args: Any, **options: Any) -> Any:
    options |= dict(zip((*_OPTIONS, "uri"), args, strict=False))
    name = os.fsdecode(database)
    in_memory = name in ("", ":memory:") or (
        name.startswith("file:") and "memory" in re.split("[:?&=]", name)
    )
    if in_memory or (file := paths.named(name.removeprefix("file:"))) is None:
        return original(database, **options)
    options["factory"] = _mixed(options.get("factory", _Connection), Connection)
    real: list[Any] = []
    query("connect", "write", {"database": file.name}, lambda: real.append(original(database, **options)))
    with acting_as(None):
        return real[0] if real else original(":memory:", **options)


def patch(module: ModuleType) -> None:
    rebind([(module.connect, Replacement(module.connect, _connect_for_agent))])
