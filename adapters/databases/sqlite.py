"""`sqlite3`. A query of a database on disk is a call; a database in memory is the agent's own state.

On replay a connection is to an empty database in memory, so all but its queries work as ever.
"""

import contextlib
import functools
import os
import sqlite3
import sys
import urllib.parse
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sqlite_clock, sqlite_native, sqlite_reach
from redrive.adapters.databases.sqlite_cursor import Cursor, note_transaction, query
from redrive.adapters.remote import leak
from redrive.adapters.stdlib import paths, scratch
from redrive.engine.calls import Effect, current_run
from redrive.engine.reads import Kind, read
from redrive.engine.seal import Refused
from redrive.scheduler.patching import Patch
from redrive.scheduler.task import acting_as

# Where `factory` is among the arguments after the database.
_FACTORY = 4
# Extended in ways that its stub forbids.
_Connection: Any = sqlite3.Connection
# Its methods as they were, before they were lent ours.
_native = dict(vars(_Connection))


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
    """The user's subclass, with ours between it and the native class."""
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
    """Connects with our class. Each option stays where it was given, for this Python to accept or refuse."""
    if len(args) > _FACTORY:
        args = (*args[:_FACTORY], _mixed(args[_FACTORY], Connection), *args[_FACTORY + 1 :])
    else:
        options = options | {"factory": _mixed(options.get("factory", _Connection), Connection)}
    return lambda database: original(database, *args, **options)


def _connect_for_agent(original: Callable[..., Any], /, database: Any, *args: Any, **options: Any) -> Any:
    if (file := paths.named(_file_in(database))) is None:
        connection = original(database, *args, **options)
        sqlite_reach.of(connection).file = ""
        if _file_in(database) is None:
            sqlite_reach.of(connection).clock = sqlite_clock.replace_in(connection)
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
    if (run := current_run()) and run.on_going_live is not None:
        with acting_as(None):
            connection = connect(database)
        run.on_going_live.append(lambda: _refuse_transaction(connection, file.name))
        return connection
    with acting_as(None):
        stand_in = connect(":memory:")
    stand_in.stands_in_for = file.name
    return stand_in


def _refuse_transaction(connection: Any, name: str) -> None:
    if connection.replayed_transaction is not None:
        raise Refused(f"a transaction on {name} was open, and SQLite has since rolled it back")


def _connect_to_copy(original: Callable[..., Any], /, database: Any, *args: Any, **options: Any) -> Any:
    if not scratch.is_spared(file := _file_in(database)):
        return original(database, *args, **options)
    # With no name it is temporary, and goes to the disk only if it is large.
    copy = _as_ours(original, args, options)("")
    copy.stands_in_for = file
    if file and scratch.is_there(file):
        uri = f"file:{urllib.parse.quote(os.fsencode(file))}?mode=rw"
        with contextlib.closing(original(uri, uri=True)) as real:
            real.backup(copy)
    return copy


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect/handle":
        sqlite_reach.notice_new(args[0])


def adapt(module: Any, patch: Patch) -> None:
    patch.then(sys.addaudithook, _audit)
    sqlite_native.lend_methods(patch, Connection, query)
    patch.rebind((module.connect, scratch.Sparing(module.connect, _connect_for_agent, _connect_to_copy)))
