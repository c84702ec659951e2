"""Hooks `sqlite3.connect` and the methods of connections.

The agent gets our `Connection` for a file. In a replay it is connected to an empty database in memory, so all
but its queries work as ever. The native classes are hooked too, for connections in memory, from before the
run or from a tool.
"""

import contextlib
import functools
import os
import sqlite3
import sys
import urllib.parse
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.databases.sqlite import reach
from redrive.adapters.databases.sqlite.cursor import Cursor, note_transaction, query
from redrive.adapters.isolation import write_overlay
from redrive.adapters.proxies import leak
from redrive.adapters.stdlib.files import paths
from redrive.engine.guard import client
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import BODY, Effect, current_run
from redrive.engine.run.isolation import Refused
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, ambient, here

# Where `factory` is among the arguments after the database.
_FACTORY = 4


# Extended in ways that their stubs forbid.
_Connection: Any = sqlite3.Connection
_Cursor: Any = sqlite3.Cursor
# The native methods, as they were before `_hook_native_classes`.
_native = dict(vars(_Connection))
_STATEMENTS = ("execute", "executemany", "executescript")
_METHODS = ("cursor", "commit", "rollback", "serialize", "blobopen", "__exit__")
_DEFINING = ("create_function", "create_aggregate", "create_window_function", "enable_load_extension")
_CURSOR_FIX = "make the cursor in the agent, or call the connection's own execute"
_OLD_RUN_FIX = "record it again with this redrive"


def _on_new_cursor(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(Connection.cursor(self), name)(*args)


def _call(name: str, effect: Effect) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        answer = query(self, name, effect, {}, lambda: _native[name](self, *args, **kwargs))
        if name != "serialize":
            note_transaction(self, name)
        return answer

    return method


def _attribute(name: str) -> property:
    fetch = getattr(_Connection, name).__get__
    return property(lambda self: read(f"sqlite {name}", lambda: fetch(self), kind=Kind.EXACT))


def _leaking(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        leak(f"using .{name} of an SQLite database")
        return _native[name](self, *args, **kwargs)

    return method


class Connection(_Connection):  # type: ignore[misc]
    """A connection to a database on disk, whose statements, commits and rollbacks are calls."""

    # None outside one. Inside, the name of the savepoint that began it, or else "".
    replayed_transaction: str | None = None
    execute, executemany, executescript = map(_on_new_cursor, ("execute", "executemany", "executescript"))
    commit, rollback, serialize = (
        _call("commit", "write"),
        _call("rollback", "read"),
        _call("serialize", "read"),
    )
    in_transaction, total_changes = _attribute("in_transaction"), _attribute("total_changes")
    blobopen = _leaking("blobopen")

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        return _native["cursor"](self, _mixed(factory, Cursor))

    def __exit__(self, *exc_info: Any) -> Any:
        name = "commit" if exc_info[0] is None else "rollback"
        answer = query(self, name, "write", {}, lambda: _Connection.__exit__(self, *exc_info))
        note_transaction(self, name)
        return answer


@functools.cache
def _mixed(theirs: Any, ours: type) -> Any:
    """Returns the user's subclass with ours between it and the native class."""
    if theirs is ours.__base__:
        return ours
    if isinstance(theirs, type) and issubclass(theirs, ours.__bases__):
        return theirs if issubclass(theirs, ours) else type(theirs.__name__, (theirs, ours), {})
    leak("an SQLite factory that is no subclass", "give a subclass")
    return theirs


def _file_in(database: Any) -> str | None:
    name = os.fsdecode(database)
    if not name.startswith("file:"):
        return None if name in ("", ":memory:") else name
    uri = urllib.parse.urlsplit(name)
    path = urllib.parse.unquote(uri.path)
    return None if path == ":memory:" or "mode=memory" in uri.query.split("&") else path


def _as_ours(
    original: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]
) -> Callable[[Any], Any]:
    """Returns a way to connect with our class.

    Each option stays in its place, for Python to accept or refuse.
    """
    if len(args) > _FACTORY:
        args = (*args[:_FACTORY], _mixed(args[_FACTORY], Connection), *args[_FACTORY + 1 :])
    else:
        options = options | {"factory": _mixed(options.get("factory", _Connection), Connection)}
    return lambda database: original(database, *args, **options)


def _connect_for_agent(original: Callable[..., Any], /, database: Any, *args: Any, **options: Any) -> Any:
    if (file := paths.named(_file_in(database))) is None:
        connection = original(database, *args, **options)
        reach.of(connection).file = ""
        if _file_in(database) is None:
            reach.of(connection).clock = reach.replace_clock_and_random(connection)
        return connection
    connect, real = _as_ours(original, args, options), []
    # No call, since a program that keeps its connection makes it in whichever run or tool comes first.
    read(
        f"sqlite connect {file.name}",
        lambda: real.append(connect(database)),
        lambda made_up: None,
    )
    if real:
        return real[0]
    run = current_run()
    if run and (connection := run.prepare_to_go_live(ambient(lambda: connect(database)))) is not None:
        run.before_going_live(lambda: _refuse_transaction(connection, file.name))
        return connection
    with acting_as(None):
        stand_in = connect(":memory:")
    stand_in.stands_in_for = file.name
    return stand_in


def _refuse_transaction(connection: Any, name: str) -> None:
    if connection.replayed_transaction is not None:
        raise Refused(f"a transaction on {name} was open, and SQLite has since rolled it back")


def _connect_to_copy(original: Callable[..., Any], /, database: Any, *args: Any, **options: Any) -> Any:
    if not write_overlay.is_spared(file := _file_in(database)):
        return original(database, *args, **options)
    # With no name it is temporary, and goes to the disk only if it is large.
    copy = _as_ours(original, args, options)("")
    copy.stands_in_for = file
    if file and write_overlay.is_there(file):
        uri = f"file:{urllib.parse.quote(os.fsencode(file))}?mode=rw"
        with contextlib.closing(original(uri, uri=True)) as real:
            real.backup(copy)
    return copy


def _hook_native_classes(patch: Patch) -> None:
    for name in (*_STATEMENTS, *_METHODS):
        patch.set(
            _Connection, name, _ours_if_on_disk(patch.get(_Connection, name), getattr(Connection, name))
        )
    patch.set(_Connection, "backup", _backing_up(patch.get(_Connection, "backup")))
    for name in ("in_transaction", "total_changes"):
        fetch = _ours_if_on_disk(patch.get(_Connection, name).__get__, getattr(Connection, name).fget)
        patch.set(_Connection, name, property(fetch))
    for name in _STATEMENTS:
        patch.set(_Cursor, name, _native_leaking(patch.get(_Cursor, name)))
    # Python can be built without extensions.
    for name in filter(vars(_Connection).__contains__, _DEFINING):
        patch.set(_Connection, name, _defining(patch.get(_Connection, name)))


def _ours_if_on_disk(native: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    """Hooks a native method, so that the agent gets our `method` wherever a file is reached."""
    name = native.__name__
    is_statement = name in _STATEMENTS

    @functools.wraps(native)
    def for_anyone(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_agents = here.task and not isinstance(connection, Connection)
        if is_agents and (_is_on_disk(connection) or (is_statement and _reaches_out(connection, name, args))):
            return method(connection, *args, **kwargs)
        return native(connection, *(_as_no_call(connection, name, args) if is_statement else args), **kwargs)

    return for_anyone


def _is_on_disk(connection: Any) -> bool:
    if reach.of(connection).is_attached:
        return True
    return bool(file := reach.file_of(connection)) and paths.named(file) is not None


def _reaches_out(connection: Any, method: str, args: tuple[Any, ...]) -> bool:
    """Whether a statement of the agent's takes a database in memory to a file, and so is a call."""
    if not (args and reach.names_a_file(args[0]) and (run := current_run())):
        return False
    if not run.effect_rules:
        _leak_unless_copied(run, "an SQLite database in memory", _OLD_RUN_FIX)
        return False
    # A lone VACUUM INTO leaves the database as it was, and still the agent's own.
    reach.of(connection).is_attached = method != "execute" or sql.first_word(args[0]) != "vacuum"
    return True


def _leak_unless_copied(run: ActiveRun, what: str, fix: str) -> None:
    """Reports a leak, unless the log is too old to have this and it is redone on the supervisor's copy."""
    if run.effect_rules or not client.lets_files_change:
        leak(f"reaching a file from {what}", fix)


def _as_no_call(connection: Any, method: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns the arguments for a statement that is not a call, as on a database in memory."""
    known = reach.of(connection)
    if known.clock:
        known.clock.begin(is_one_statement=method == "execute")
    if here.task is None and args:
        call = (body := BODY.get()) and body.outermost
        if call and call.type == "tool" and sql.describe(args[0], {})[1] == "write":
            known.changed_by = call.run.id, call.name
        elif not call and reach.names_a_file(args[0]):
            known.file = None
        return reach.sparing_files(connection, args[0]), *args[1:]
    change, known.changed_by = known.changed_by, None
    if change and (task := here.task) and (run := current_run()) and run.id == change[0]:
        text = f"the tool {change[1]} changed an SQLite database in memory, which a replay will not do again"
        with acting_as(None):
            run.warn_of(task, "memory", f"{text}; keep it in a file, or use --open {change[1]}")
    return args


def _native_leaking(native: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a native cursor on a file a leak.

    Looping over it looks up no method, so rows cannot be served.
    """

    @functools.wraps(native)
    def for_anyone(cursor: Any, /, *args: Any) -> Any:
        if here.task and _is_on_disk(cursor.connection):
            leak("using an SQLite cursor from outside the run", _CURSOR_FIX)
        elif here.task and args and reach.names_a_file(args[0]) and (run := current_run()):
            fix = "call the connection's own execute, and make cursors only after that"
            _leak_unless_copied(run, "a cursor of an SQLite database in memory", fix)
        else:
            args = _as_no_call(cursor.connection, native.__name__, args)
        return native(cursor, *args)

    return for_anyone


def _backing_up(native: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(native)
    def backup(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if args else kwargs.get("target")
        body = functools.partial(native, connection, *args, **kwargs)
        if not (run := here.task and current_run()):
            return body()
        if isinstance(connection, Connection) or _is_on_disk(connection):
            leak("using .backup of an SQLite database")
        elif isinstance(target, Connection) or (isinstance(target, _Connection) and _is_on_disk(target)):
            if run.effect_rules:
                return query(target, "backup", "write", {}, body)
            # An old log has no such call, but has all that was then read from the target.
            return run.skip_or_leak(body, "a backup of an SQLite database in memory", _OLD_RUN_FIX)
        return body()

    return backup


def _defining(native: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(native)
    def define(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("deterministic"):
            reach.of(connection).has_functions = True
        return native(connection, *args, **kwargs)

    return define


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect/handle":
        reach.notice_new(args[0])


def adapt(module: Any, patch: Patch) -> None:
    patch.then(sys.addaudithook, _audit)
    _hook_native_classes(patch)
    patch.rebind(
        (module.connect, write_overlay.Sparing(module.connect, _connect_for_agent, _connect_to_copy))
    )
