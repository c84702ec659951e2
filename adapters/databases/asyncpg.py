"""Adapts asyncpg. The agent gets proxies for its connections and pools, which its tools may share."""

import uuid
from collections.abc import Callable, Generator
from typing import Any

import asyncpg  # type: ignore[import-untyped]
from asyncpg.protocol import protocol  # type: ignore[import-untyped]

from redrive.adapters.databases import sql
from redrive.adapters.proxies import Method, Remote, arguments, real_of, unlogged
from redrive.engine.run.calls import Effect
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.patching.rebinding import for_agent


def _statement(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Effect, Any]:
    named = arguments(args[1:], kwargs)
    return sql.describe(args[0] if args else named.pop("query", named.pop("command", "")), named)


def _pack(value: Any) -> Any:
    if isinstance(value, asyncpg.Record):
        return {"$columns": list(value.keys()), "values": _pack(list(value.values()))}
    if isinstance(value, uuid.UUID):
        # asyncpg's own subclass has native state.
        return uuid.UUID(int=value.int)
    return list(map(_pack, value)) if type(value) is list else value


def _unpack(value: Any) -> Any:
    if type(value) is dict and "$columns" in value:
        positions = {name: at for at, name in enumerate(value["$columns"])}
        return protocol._create_record(positions, tuple(_unpack(value["values"])))
    return list(map(_unpack, value)) if type(value) is list else value


def _rows(describe: Any = "read") -> Method:
    return Method("awaited", describe, pack=_pack, unpack=_unpack)


class _Postgres(Remote):
    """The base of the proxies for asyncpg's objects."""

    _type = "query"


def _awaitable(gives: Any) -> Callable[[Remote], Generator[Any, None, Any]]:
    method = Method("awaited", unlogged("open"), gives)

    def wait(self: Remote) -> Generator[Any, None, Any]:
        async def real() -> Any:
            return await real_of(self)

        waiting: Generator[Any, None, Any] = method.start(self, lambda: real, (), {}).__await__()
        return waiting

    return wait


class _Transaction(_Postgres):
    """A proxy for a transaction."""

    __aenter__ = Method("awaited")
    __aexit__ = Method("awaited", "write")
    start = Method("awaited")
    commit = Method("awaited", "write")
    rollback = Method("awaited")


class _Cursor(_Postgres):
    """A proxy for a cursor, or for its iterator."""

    __anext__ = _rows()
    fetch = _rows()
    fetchrow = _rows()
    forward = Method("awaited")


class _CursorFactory(_Postgres):
    """A proxy for what `cursor()` returns, which is awaited or looped over."""

    __aiter__ = Method("instant", gives=_Cursor)
    __await__ = _awaitable(_Cursor)


class _Prepared(_Postgres):
    """A proxy for a prepared statement."""

    fetch = _rows("write")
    fetchrow = _rows("write")
    fetchval = _rows("write")
    executemany = _rows("write")
    cursor = Method("instant", gives=_CursorFactory)
    get_statusmsg = Method("instant")


class _Queried(_Postgres):
    """The methods that connections and pools have in common."""

    execute = _rows(_statement)
    executemany = _rows(_statement)
    fetch = _rows(_statement)
    fetchmany = _rows(_statement)
    fetchrow = _rows(_statement)
    fetchval = _rows(_statement)
    copy_records_to_table = Method("awaited", "write")
    close = Method("awaited")
    terminate = Method("instant")


class _Connection(_Queried):
    """A proxy for a connection."""

    _poses_as = asyncpg.Connection
    transaction = Method("instant", gives=_Transaction)
    cursor = Method("instant", _statement, _CursorFactory)
    prepare = Method("awaited", _statement, _Prepared)
    set_type_codec = Method("awaited")
    is_closed = Method("instant")
    is_in_transaction = Method("instant")


class _Acquiring(_Postgres):
    """A proxy for what `Pool.acquire()` returns."""

    __aenter__ = Method("awaited", gives=_Connection)
    __aexit__ = Method("awaited")
    __await__ = _awaitable(_Connection)


class _Pool(_Queried):
    """A proxy for a pool."""

    _poses_as = asyncpg.Pool
    __aenter__ = Method("awaited", gives="self")
    __aexit__ = Method("awaited")
    __await__ = _awaitable("self")
    acquire = Method("instant", gives=_Acquiring)
    release = Method("awaited", unlogged("release"))
    get_size = Method("instant")
    get_idle_size = Method("instant")


def _opening(method: Method) -> Callable[..., Any]:
    return lambda original, *args, **kwargs: method.start(
        _Postgres("postgres"), lambda: original, args, kwargs
    )


def adapt(module: Any, patch: Patch) -> None:
    patch.need(module, "Record")
    patch.need(protocol, "_create_record")
    methods = {
        module.connect: Method("awaited", unlogged("connect"), _Connection),
        module.create_pool: Method("instant", unlogged("pool"), _Pool),
    }
    patch.rebind(*for_agent({each: _opening(method) for each, method in methods.items()}))
