"""Connections that are not of our class: in memory, from before the run, or from a tool."""

import functools
import sqlite3
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sql, sqlite_reach
from redrive.adapters.remote import leak
from redrive.adapters.stdlib import paths
from redrive.engine.calls import BODY, current_run
from redrive.engine.guard import client
from redrive.engine.run import ActiveRun
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as, here

_Connection: Any = sqlite3.Connection
_Cursor: Any = sqlite3.Cursor
_STATEMENTS = ("execute", "executemany", "executescript")
_METHODS = ("cursor", "commit", "rollback", "serialize", "blobopen", "__exit__")
_DEFINING = ("create_function", "create_aggregate", "create_window_function", "enable_load_extension")
_CURSOR_FIX = "make the cursor in the agent, or call the connection's own execute"
_OLD_RUN_FIX = "record it again with this redrive"


def _as_no_call(connection: Any, method: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Gives the arguments to run a statement with. A database in memory is agent state, like a list."""
    known = sqlite_reach.of(connection)
    if known.clock:
        known.clock.begin(is_one_statement=method == "execute")
    if here.task is None and args:
        call = (body := BODY.get()) and body.outermost
        if call and call.type == "tool" and sql.describe(args[0], {})[1] == "write":
            known.changed_by = call.run.id, call.name
        elif not call and sqlite_reach.names_a_file(args[0]):
            known.file = None
        return sqlite_reach.sparing_files(connection, args[0]), *args[1:]
    change, known.changed_by = known.changed_by, None
    if change and (task := here.task) and (run := current_run()) and run.id == change[0]:
        text = f"the tool {change[1]} changed an SQLite database in memory, which a replay will not do again"
        with acting_as(None):
            run.warn_of(task, "memory", f"{text}; keep it in a file, or use --open {change[1]}")
    return args


def _is_on_disk(connection: Any) -> bool:
    if sqlite_reach.of(connection).is_attached:
        return True
    return bool(file := sqlite_reach.file_of(connection)) and paths.named(file) is not None


def _leak_unless_copied(run: ActiveRun, what: str, fix: str) -> None:
    """An old log has nothing of this, so it is done again, on the supervisor's copy of the file."""
    if run.effect_rules or not client.lets_files_change:
        leak(f"reaching a file from {what}", fix)


def _reaches_out(connection: Any, method: str, args: tuple[Any, ...]) -> bool:
    """Whether a statement of the agent's takes a database in memory to a file, and so is a call."""
    if not (args and sqlite_reach.names_a_file(args[0]) and (run := current_run())):
        return False
    if not run.effect_rules:
        _leak_unless_copied(run, "an SQLite database in memory", _OLD_RUN_FIX)
        return False
    # A lone VACUUM INTO leaves the database as it was, and still the agent's own.
    sqlite_reach.of(connection).is_attached = method != "execute" or sql.first_word(args[0]) != "vacuum"
    return True


def _lent(native: Callable[..., Any], method: Callable[..., Any], ours: type) -> Callable[..., Any]:
    name = native.__name__
    is_statement = name in _STATEMENTS

    @functools.wraps(native)
    def for_anyone(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_agents = here.task and not isinstance(connection, ours)
        if is_agents and (_is_on_disk(connection) or (is_statement and _reaches_out(connection, name, args))):
            return method(connection, *args, **kwargs)
        return native(connection, *(_as_no_call(connection, name, args) if is_statement else args), **kwargs)

    return for_anyone


def _leaking(native: Callable[..., Any]) -> Callable[..., Any]:
    """Looping over a native cursor looks up no method, so its rows cannot be served."""

    @functools.wraps(native)
    def for_anyone(cursor: Any, /, *args: Any) -> Any:
        if here.task and _is_on_disk(cursor.connection):
            leak("using an SQLite cursor from outside the run", _CURSOR_FIX)
        elif here.task and args and sqlite_reach.names_a_file(args[0]) and (run := current_run()):
            fix = "call the connection's own execute, and make cursors only after that"
            _leak_unless_copied(run, "a cursor of an SQLite database in memory", fix)
        else:
            args = _as_no_call(cursor.connection, native.__name__, args)
        return native(cursor, *args)

    return for_anyone


def _backing_up(native: Callable[..., Any], ours: type, as_call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(native)
    def backup(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get("target")
        body = functools.partial(native, connection, *args, **kwargs)
        if not (run := here.task and current_run()):
            return body()
        if isinstance(connection, ours) or _is_on_disk(connection):
            leak("using .backup of an SQLite database")
        elif isinstance(target, ours) or (isinstance(target, _Connection) and _is_on_disk(target)):
            if run.effect_rules:
                return as_call(target, "backup", "write", {}, body)
            # An old log has no such call, but has all that was then read from the target.
            if not run.source.is_live and run.on_going_live is None:
                return None
            leak("a backup of an SQLite database in memory", _OLD_RUN_FIX)
        return body()

    return backup


def _defining(native: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(native)
    def define(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("deterministic"):
            sqlite_reach.of(connection).has_functions = True
        return native(connection, *args, **kwargs)

    return define


def lend_methods(patch: Patch, ours: type, as_call: Callable[..., Any]) -> None:
    for name in (*_STATEMENTS, *_METHODS):
        patch.set(_Connection, name, _lent(patch.get(_Connection, name), getattr(ours, name), ours))
    patch.set(_Connection, "backup", _backing_up(patch.get(_Connection, "backup"), ours, as_call))
    for name in ("in_transaction", "total_changes"):
        fetch = _lent(patch.get(_Connection, name).__get__, getattr(ours, name).fget, ours)
        patch.set(_Connection, name, property(fetch))
    for name in _STATEMENTS:
        patch.set(_Cursor, name, _leaking(patch.get(_Cursor, name)))
    # Python can be built without extensions.
    for name in filter(vars(_Connection).__contains__, _DEFINING):
        patch.set(_Connection, name, _defining(patch.get(_Connection, name)))
