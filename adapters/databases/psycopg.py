"""Adapts psycopg 3. The agent gets proxies for its connections and pools, which its tools may share."""

import collections
import functools
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any, Literal

import psycopg

from redrive.adapters.databases import sql
from redrive.adapters.proxies import Method, Remote, leak, real_of, unlogged
from redrive.engine.run import isolation
from redrive.engine.run.calls import Effect, current_run
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_FIX = "open it inside the run, or use it only in functions marked @redrive.tool"


def _plain(value: Any) -> Any:
    """Unwraps psycopg's own wrappers, which would be logged by type alone, and so not compared."""
    if type(value) in (list, tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if type(value).__module__.startswith("psycopg") and not isinstance(value, int | float):
        return value.obj if hasattr(value, "obj") else repr(value)
    return value


def _statement(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Effect, Any]:
    named = dict(zip(("query", "params"), args, strict=False)) | kwargs
    query = named.pop("query", "")
    if isinstance(query, psycopg.sql.Composable):
        try:
            query = query.as_string(None)
        except (psycopg.Error, TypeError, ValueError):
            query = repr(query)
    return sql.describe(query, _plain(named))


def _pack(rows: Any) -> Any:
    """Logs named rows as tuples and names.

    Their class is made on the spot, so a replay could not import it.
    """
    first = rows[0] if type(rows) is list and rows else rows
    if type(first).__module__ != "psycopg.rows":
        return {"rows": rows}
    return {"rows": tuple(rows) if first is rows else list(map(tuple, rows)), "names": first._fields}


def _unpack(packed: Any) -> Any:
    rows = packed["rows"]
    if "names" not in packed:
        return rows
    make = _row_class(packed["names"])._make
    return list(map(make, rows)) if type(rows) is list else make(rows)


@functools.lru_cache(256)
def _row_class(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Row", names)


Column = collections.namedtuple("Column", "name type_code display_size internal_size precision scale null_ok")


class _Postgres(Remote):
    """The base of the proxies for psycopg's objects."""

    _type = "query"


class _Cursor(_Postgres):
    """The base of the proxies for sync and async cursors."""

    _attributes = ("rowcount", "rownumber", "statusmessage", "closed", "arraysize", "name")

    @property
    def description(self) -> Any:
        def fetch() -> Any:
            return (columns := real_of(self).description) and list(map(tuple, columns))

        if here.task is None:
            return real_of(self).description
        return (columns := read("postgres columns", fetch, kind=Kind.EXACT)) and list(
            map(Column._make, columns)
        )

    def __iter__(self) -> Any:
        return self

    __aiter__ = __iter__


def _kinds(how: Literal["blocks", "awaited"]) -> tuple[type[Remote], type[Remote]]:
    """Makes the proxy classes for a connection and for a pool, either sync or async."""
    a = "a" if how == "awaited" else ""
    prefix, enter, leave = "Async" if a else "", f"__{a}enter__", f"__{a}exit__"

    def kind(base: type[Remote], name: str, members: dict[str, Any]) -> type[Remote]:
        managed = {enter: Method(how, gives="self"), leave: Method(how, "write")}
        poses_as = getattr(psycopg, prefix + name, None)
        return type(name, (base,), {"_poses_as": poses_as, **managed, "close": Method(how), **members})

    def fetch() -> Method:
        return Method(how, pack=_pack, unpack=_unpack)

    cursor = kind(
        _Cursor,
        "Cursor",
        {name: fetch() for name in ("fetchone", "fetchmany", "fetchall", f"__{a}next__")}
        | {"execute": Method(how, _statement, "self")}
        | {"executemany": Method(how, _statement), "scroll": Method(how), "nextset": Method("instant")},
    )
    transaction = kind(_Postgres, "Block", {})
    settings = ("autocommit", "read_only", "deferrable", "isolation_level")
    connection = kind(
        _Postgres,
        "Connection",
        {"_attributes": ("closed", "broken", *settings), "execute": Method(how, _statement, cursor)}
        | {"cursor": Method("instant", unlogged("cursor"), cursor)}
        | {"transaction": Method("instant", gives=_entering(transaction, enter, how, _Postgres))}
        | {"commit": Method(how, "write"), "rollback": Method(how)}
        | {f"set_{name}": Method(how) for name in settings},
    )
    pool = kind(
        _Postgres,
        "Pool",
        {"_attributes": ("closed", "name", "min_size", "max_size"), "get_stats": Method("instant")}
        | {"connection": Method("instant", gives=_entering(transaction, enter, how, connection))}
        | {"getconn": Method(how, gives=connection)}
        | {name: Method(how, unlogged(name)) for name in ("putconn", "open", "wait", "check", "resize")},
    )
    return connection, pool


def _entering(base: type[Remote], enter: str, how: Any, gives: type[Remote]) -> type[Remote]:
    return type("Block", (base,), {enter: Method(how, gives=gives)})


_KINDS = {"": _kinds("blocks"), "Async": _kinds("awaited")}


def _opening(how: Any, name: str, gives: type[Remote]) -> Callable[..., Any]:
    method = Method(how, unlogged(name), gives)
    return lambda function, args, kwargs: method.start(_Postgres("postgres"), lambda: function, args, kwargs)


def _hook(patch: Patch, cls: Any, opening: Callable[..., Any]) -> Callable[..., Any]:
    """Patches a connection class, and returns its new `connect`."""
    connect, wait = patch.get(cls, "connect").__func__, patch.get(cls, "wait")

    @functools.wraps(connect)
    def connecting(cls: Any, *args: Any, **kwargs: Any) -> Any:
        return opening(functools.partial(connect, cls), args, kwargs)

    @functools.wraps(wait)
    def waiting(*args: Any, **kwargs: Any) -> Any:
        # Its sockets are native, so nothing else would notice.
        leak("a query on a connection that the agent did not open", _FIX)
        isolation.refuse_if_sealed("a query of PostgreSQL")
        return wait(*args, **kwargs)

    patch.set(cls, "connect", classmethod(connecting))
    patch.set(cls, "wait", waiting)
    return MethodType(connecting, cls)


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module, "Cursor", "AsyncCursor")
    # For the codec, which logs its errors.
    patch.need(module.Error, "_info", "_pgconn")
    patch.need(module.rows, "namedtuple_row")
    patch.need(module.sql.Composable, "as_string")
    connect = _hook(patch, module.Connection, _opening("blocks", "connect", _KINDS[""][0]))
    _hook(patch, module.AsyncConnection, _opening("awaited", "connect", _KINDS["Async"][0]))
    patch.rebind((module.connect, connect))


def adapt_pools(module: Any, patch: Patch) -> None:
    for prefix, (_, kind) in _KINDS.items():
        pool = patch.get(module, f"{prefix}ConnectionPool")

        def new(cls: Any, *args: Any, _kind: Any = kind, **kwargs: Any) -> Any:
            """Makes the pool as the world, since its workers serve tools too."""
            if here.task and current_run():
                return _opening("instant", "pool", _kind)(cls, args, kwargs)
            return object.__new__(cls)

        patch.add(pool, "__new__", staticmethod(new))
        patch.then(setattr, kind, "_poses_as", pool)
