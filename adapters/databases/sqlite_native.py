"""Connections that the agent did not get from our `connect`: from before the run, or from a tool."""

import contextlib
import functools
import sqlite3
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.remote import leak
from redrive.adapters.stdlib import paths
from redrive.engine.calls import BODY, current_run
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, here

_Connection: Any = sqlite3.Connection
_Cursor: Any = sqlite3.Cursor
_execute, _fetchall = _Cursor.execute, _Cursor.fetchall
_METHODS = "cursor execute executemany executescript commit rollback serialize backup blobopen __exit__"
_CURSOR_FIX = "make the cursor in the agent, or call the connection's own execute"

# Each one's file, by address, since a connection takes no weak reference. "" is memory.
files: dict[int, str] = {}
# The run and the tool whose body last changed each.
changed_by: dict[int, tuple[str, str]] = {}


def _watch(connection: Any, args: tuple[Any, ...]) -> None:
    """For a statement that is no call. A database in memory is agent state, like a list."""
    if here.task is None:
        call = (body := BODY.get()) and body.outermost
        if call and call.type == "tool" and args and sql.describe(args[0], {})[1] == "write":
            changed_by[id(connection)] = call.run.id, call.name
    elif (change := changed_by.pop(id(connection), None)) and (run := current_run()) and run.id == change[0]:
        task, tool = here.task, change[1]
        text = f"the tool {tool} changed an SQLite database in memory, which a replay will not do again"
        with acting_as(None):
            run.warn_of(task, "memory", f"{text}; keep it in a file, or use --open {tool}")


def _is_on_disk(connection: Any) -> bool:
    if id(connection) not in files:
        # If it is closed or another thread's, the method itself will say so.
        with contextlib.suppress(sqlite3.Error), acting_as(None):
            name = _fetchall(_execute(_Cursor(connection), "pragma database_list"))[0][2]
            files[id(connection)] = name.decode() if isinstance(name, bytes) else name
    return bool(name := files.get(id(connection))) and paths.named(name) is not None


def _lent(native: Callable[..., Any], method: Callable[..., Any], ours: type) -> Callable[..., Any]:
    is_statement = native.__name__.startswith("execute")

    @functools.wraps(native)
    def for_anyone(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_agents = here.task and not isinstance(connection, ours) and _is_on_disk(connection)
        if not is_agents and is_statement:
            _watch(connection, args)
        return (method if is_agents else native)(connection, *args, **kwargs)

    return for_anyone


def _leaking(native: Callable[..., Any]) -> Callable[..., Any]:
    """Looping over a native cursor looks up no method, so its rows cannot be served."""

    @functools.wraps(native)
    def for_anyone(cursor: Any, /, *args: Any) -> Any:
        if here.task and _is_on_disk(cursor.connection):
            leak("using an SQLite cursor from outside the run", _CURSOR_FIX)
        else:
            _watch(cursor.connection, args)
        return native(cursor, *args)

    return for_anyone


def lend_methods(patch: Patch, ours: type) -> None:
    for name in _METHODS.split():
        patch.set(_Connection, name, _lent(patch.get(_Connection, name), getattr(ours, name), ours))
    for name in ("in_transaction", "total_changes"):
        fetch = _lent(patch.get(_Connection, name).__get__, getattr(ours, name).fget, ours)
        patch.set(_Connection, name, property(fetch))
    for name in ("execute", "executemany", "executescript"):
        patch.set(_Cursor, name, _leaking(patch.get(_Cursor, name)))
