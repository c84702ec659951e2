"""Hooks SQLAlchemy's engine, pool, connections, dialects and sessions."""

import functools
import inspect
import time
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.databases.sqlalchemy import dialects, sharing
from redrive.adapters.databases.sqlalchemy.asking import ask, outside_greenlet, request
from redrive.adapters.databases.sqlalchemy.checkout import Checkout, following, is_following
from redrive.adapters.databases.sqlalchemy.cursor import Cursor
from redrive.adapters.seams import agents_run
from redrive.engine.run.calls import current_body, follow_trace
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, ambient, here

# The engine and its pool


def _checking_out(raw_connection: Any) -> Any:
    def checked_out(engine: Any) -> Any:
        if not (run := agents_run()) or dialects.is_in_memory(engine):
            return raw_connection(engine)
        checkout = Checkout(engine, functools.partial(raw_connection, engine))
        checkout.join(run)
        return checkout

    return checked_out


def _disposing(dispose: Any) -> Any:
    def disposed(engine: Any, close: bool = True) -> None:
        if close and agents_run() and not dialects.is_in_memory(engine):
            ask(engine.dialect, request("dispose"), engine.pool.dispose)
            close = False
        dispose(engine, close)

    return disposed


def _invalidating_all(invalidate: Any) -> Any:
    def invalidated(pool: Any, connection: Any, exception: Any = None, _checkin: bool = True) -> None:
        if type(connection) is not Checkout:
            return invalidate(pool, connection, exception, _checkin)  # type: ignore[no-any-return]
        with acting_as(None):
            invalidate(pool, connection._real, exception, False)
        if _checkin and connection.is_valid:
            connection.invalidate(exception)

    return invalidated


def _finalizing(finalize: Any) -> Any:
    """The garbage collector may close a lost connection in the midst of a task, which must not wait."""

    def finalized(*args: Any, **kwargs: Any) -> None:
        if kwargs.get("fairy") is not None or not here.thread:
            return finalize(*args, **kwargs)  # type: ignore[no-any-return]
        with acting_as(None):
            outside_greenlet(functools.partial(finalize, *args, **kwargs))

    return finalized


def _as_read(count: Any) -> Any:
    def counted(pool: Any) -> Any:
        if not agents_run():
            return count(pool)
        return read(f"sql pool {count.__name__}", lambda: count(pool), kind=Kind.EXACT)

    return counted


# Connections


def _adopt(connection: Any) -> None:
    """Puts a `Checkout` in front of a pooled connection that a tool or the program took before."""
    pooled = connection._dbapi_connection
    if pooled is not None and type(pooled) is not Checkout and not dialects.is_in_memory(connection.engine):
        connection._dbapi_connection = Checkout(connection.engine, None, pooled)


def _adopting(method: Any) -> Any:
    def adopted(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        if here.task and type(connection._dbapi_connection) is not Checkout and agents_run():
            _adopt(connection)
        return method(connection, *args, **kwargs)

    return adopted


def _making_a_cursor(create_cursor: Any) -> Any:
    def created(context: Any) -> Any:
        if run := agents_run():
            _adopt(connection := context.root_connection)
            context._dbapi_connection = connection._dbapi_connection
            if type(context._dbapi_connection) is Checkout:
                sharing.name(run, connection)
        return create_cursor(context)

    return created


def _is_begun(fetch: Any) -> bool:
    """Whether the recording had a transaction to commit here, which a tool may have begun."""
    return bool(read("sql in transaction", fetch, lambda made_up: False))


def _committing(commit: Any) -> Any:
    def committed(connection: Any) -> None:
        is_ours = agents_run() and not dialects.is_in_memory(connection.engine)
        if is_ours and _is_begun(connection.in_transaction) and connection.get_transaction() is None:
            with following():
                connection.begin()
        commit(connection)

    return committed


def _beginning(begin: Any) -> Any:
    """If a tool began the transaction, the listeners ran there."""
    return lambda *args: None if is_following.get() else begin(*args)


# Dialects


def _as_statement(method: Any) -> Any:
    def sent(dialect: Any, cursor: Any, statement: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(cursor) is Cursor:
            parameters = () if method.__name__ == "do_execute_no_params" else args[:1]
            return cursor.send(
                statement, parameters, lambda real: method(dialect, real, statement, *args, **kwargs)
            )
        if (
            (body := current_body())
            and body.type != "query"
            and sql.examine(str(statement)).effect == "write"
        ):
            context = kwargs.get("context", args[-1] if args else None)
            if connection := getattr(context, "root_connection", None):
                sharing.note_write(connection)
        return method(dialect, cursor, statement, *args, **kwargs)

    return sent


def _as_call(method: Any) -> Any:
    def called(dialect: Any, connection: Any, /, *args: Any) -> Any:
        if type(connection) is not Checkout:
            return method(dialect, connection, *args)
        if not agents_run():
            return method(dialect, connection.real().dbapi_connection, *args)
        name, given = method.__name__.replace("_", " "), {"to": args[0]} if args else {}
        return connection.call(name, given, lambda real: method(dialect, real, *args), is_setting=bool(args))

    return called


def _detecting_autocommit(method: Any) -> Any:
    def detected(dialect: Any, connection: Any) -> Any:
        if type(connection) is Checkout and agents_run():
            return connection._begins == "none"
        return method(dialect, connection)

    return detected


def _judging_an_error(is_disconnect: Any) -> Any:
    def judged(dialect: Any, error: Any, connection: Any, cursor: Any) -> Any:
        if type(connection) is not Checkout:
            return is_disconnect(dialect, error, connection, cursor)
        real = cursor._real if type(cursor) is Cursor else cursor
        fetch = functools.partial(is_disconnect, dialect, error, connection._real, real)
        return read("sql disconnected", lambda: bool(fetch()), lambda made_up: False)

    return judged


# Every method to which SQLAlchemy hands a driver's object, but for those that only use the DB-API on it.
_DIALECTS_METHODS = {
    **dict.fromkeys(("do_execute", "do_executemany", "do_execute_no_params"), _as_statement),
    **{
        f"{verb}_{setting}": _as_call
        for verb in ("get", "set")
        for setting in ("isolation_level", "readonly", "deferrable")
    },
    "do_ping": _as_call,
    "detect_autocommit_setting": _detecting_autocommit,
    "is_disconnect": _judging_an_error,
}


def _adapt_dialect(cls: type) -> None:
    for name, wrap in _DIALECTS_METHODS.items():
        if inspect.isfunction(method := vars(cls).get(name)):
            setattr(cls, name, functools.wraps(method)(wrap(method)))


def _adapt_mysql(module: Any, patch: Patch) -> None:
    patch.need(module.base.MySQLDialect, "_set_mariadb", "_server_ansiquotes")


# Sessions


def _naming_its_session(connection_for_bind: Any) -> Any:
    def named(transaction: Any, bind: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (run := agents_run()) and not dialects.is_in_memory(bind.engine):
            sharing.name(run, transaction.session)
        return connection_for_bind(transaction, bind, *args, **kwargs)

    return named


def _committing_a_session(commit: Any) -> Any:
    def committed(transaction: Any, /, *args: Any, **kwargs: Any) -> Any:
        if agents_run() and transaction.parent is None and transaction.is_active:
            is_begun = _is_begun(lambda: bool(transaction._connections))
            if is_begun and not transaction._connections and transaction.session.bind is not None:
                transaction.session.connection()
        return commit(transaction, *args, **kwargs)

    return committed


def _adapt_orm(orm: Any, patch: Patch) -> None:
    patch.need(orm.SessionTransaction, "_connections")
    patch.wrap(orm.SessionTransaction, "_connection_for_bind", _naming_its_session)
    patch.wrap(orm.SessionTransaction, "commit", _committing_a_session)
    for verb in sharing.ENDINGS:
        patch.wrap(orm.Session, verb, functools.partial(sharing.ending, verb))
    for name in ("add", "delete"):
        patch.wrap(orm.Session, name, sharing.changing_rows)
    patch.wrap(orm.Session, "flush", sharing.flushing)


def _unlogged_clock() -> float:
    """SQLAlchemy times its compiler for the logger's sake, and only while its cache is cold."""
    return ambient(time.perf_counter)() if agents_run() else time.perf_counter()


def adapt(module: Any, patch: Patch) -> None:
    default, pool, connection = (
        patch.module("sqlalchemy.engine.default"),
        module.pool,
        module.engine.Connection,
    )
    patch.need(module.util.concurrency, "in_greenlet")
    patch.need(pool.Pool, "_reset_on_return")
    patch.need(patch.get(pool.base, "_ConnectionFairy"), "_close_special", "_connection_record")
    patch.need(connection, "_dbapi_connection")
    patch.wrap(module.engine.Engine, "raw_connection", _checking_out)
    patch.wrap(module.engine.Engine, "dispose", _disposing)
    patch.wrap(pool.Pool, "_invalidate", _invalidating_all)
    patch.wrap(pool.base, "_finalize_fairy", _finalizing)
    for name in ("checkedin", "checkedout", "overflow"):
        patch.wrap(pool.QueuePool, name, _as_read)
    patch.set(connection, "connection", property(_adopting(connection.connection.fget)))
    for name in ("close", "invalidate", "detach"):
        patch.wrap(connection, name, _adopting)
    patch.wrap(connection, "commit", _committing)
    patch.wrap(connection, "_begin_impl", _beginning)
    for verb in sharing.ENDINGS:
        patch.wrap(connection, verb, functools.partial(sharing.ending, verb))
    patch.wrap(default.DefaultExecutionContext, "create_cursor", _making_a_cursor)
    for timed in (default, patch.module("sqlalchemy.sql.compiler")):
        patch.set(timed, "perf_counter", _unlogged_clock)
    patch.then(_adapt_dialect, default.DefaultDialect)
    patch.for_each_subclass(default.DefaultDialect, _adapt_dialect)
    patch.then(follow_trace.__setitem__, sharing.LIBRARY, sharing.follow)
    patch.when_imported("sqlalchemy.orm", _adapt_orm)
    patch.when_imported("sqlalchemy.dialects.mysql", _adapt_mysql)
