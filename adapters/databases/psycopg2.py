"""Adapts psycopg2. The agent gets proxies for its connections and pools, which its tools may share."""

import types
from collections.abc import Callable
from typing import Any

from psycopg2 import extensions  # type: ignore[import-untyped]

from redrive.adapters.databases import sql, values
from redrive.adapters.proxies import Method, Remote, leak, real_of, unlogged
from redrive.adapters.seams import agents_run
from redrive.engine.run import isolation
from redrive.engine.run.calls import Effect
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import here

_FIX = "open it inside the run, or use it only in functions marked @redrive.tool"
_SENDING = {
    extensions.cursor: "execute executemany callproc copy_expert copy_from copy_to",
    extensions.connection: "commit tpc_commit tpc_prepare lobject poll",
}


def _statement(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Effect, Any]:
    named = dict(zip(("query", "vars"), args, strict=False)) | kwargs
    query = named.pop("query", "")
    if isinstance(query, str | bytes):
        return sql.describe(query, values.pack(named))
    # It is composed, and only the connection can quote its parts.
    return sql.describe(_composed(query), values.pack(named))


def _composed(part: Any) -> str:
    if hasattr(part, "seq"):
        return "".join(map(_composed, part.seq))
    if hasattr(part, "strings"):
        return ".".join('"{}"'.format(each.replace('"', '""')) for each in part.strings)
    if hasattr(part, "wrapped"):
        return repr(values.pack(part.wrapped))
    return str(part.as_string(None)) if hasattr(part, "as_string") else repr(part)


def _quoting(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Effect, Any]:
    return "mogrify", "read", _statement(args, kwargs)[2]


class _Rows(Method):
    """A method that gives rows. A live agent gets the driver's own, and a replay rebuilds them."""

    def start(
        self, of: Remote, find: Callable[[], Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        own: list[Any] = []

        def fetch(*args: Any, **kwargs: Any) -> Any:
            own.append(find()(*args, **kwargs))
            return values.pack(own[0])

        if not here.task:
            return super().start(of, find, args, kwargs)
        logged = super().start(of, lambda: fetch, args, kwargs)
        return own[0] if own else values.unpack(logged)


class _Postgres(Remote):
    """The base of the proxies for psycopg2's objects."""

    _type = "query"


class _Cursor(_Postgres):
    """A proxy for a cursor."""

    _poses_as = extensions.cursor
    _attributes = (
        "rowcount",
        "rownumber",
        "lastrowid",
        "statusmessage",
        "query",
        "closed",
        "arraysize",
        "name",
    )
    execute = Method("blocks", _statement)
    executemany = Method("blocks", _statement)
    callproc = Method("blocks", "write")
    mogrify = Method("instant", _quoting)
    fetchone = _Rows("blocks")
    fetchmany = _Rows("blocks")
    fetchall = _Rows("blocks")
    scroll = Method("blocks")
    close = Method("blocks")

    @property
    def description(self) -> Any:
        own: list[Any] = []

        def fetch() -> Any:
            own.append(real_of(self).description)
            return own[0] and [list(each) for each in own[0]]

        logged = read("postgres columns", fetch, kind=Kind.EXACT)
        return own[0] if own else logged and tuple(values.Column(*each) for each in logged)

    def __enter__(self) -> "_Cursor":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __iter__(self) -> "_Cursor":
        return self

    def __next__(self) -> Any:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row


class _Connection(_Postgres):
    """A proxy for a connection."""

    _poses_as = extensions.connection
    _attributes = (
        "closed",
        "status",
        "encoding",
        "autocommit",
        "isolation_level",
        "readonly",
        "server_version",
    )
    __enter__ = Method("instant", gives="self")
    __exit__ = Method("blocks", "write")
    commit = Method("blocks", "write")
    rollback = Method("blocks")
    close = Method("blocks")
    set_session = Method("blocks")
    set_isolation_level = Method("blocks")
    set_client_encoding = Method("blocks")
    get_transaction_status = Method("instant")
    get_parameter_status = Method("instant")
    _cursor = Method("instant", unlogged("cursor"), _Cursor, name="cursor")

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        cursor = self._cursor(*args, **kwargs)
        if type(cursor) is _Cursor:
            vars(cursor)["connection"] = self
        return cursor


class _Pool(_Postgres):
    """A proxy for a pool."""

    _attributes = ("closed", "minconn", "maxconn")
    getconn = Method("blocks", gives=_Connection)
    putconn = Method("blocks", unlogged("putconn"))
    closeall = Method("blocks")


def _opening(name: str, gives: type[Remote], function: Any, args: Any, kwargs: Any) -> Any:
    return Method("blocks", unlogged(name), gives).start(
        _Postgres("postgres"), lambda: function, args, kwargs
    )


def _connecting(connect: Any) -> Any:
    def connected(*args: Any, **kwargs: Any) -> Any:
        if not agents_run() or kwargs.get("async_") or kwargs.get("async"):
            return connect(*args, **kwargs)
        return _opening("connect", _Connection, connect, args, kwargs)

    return connected


def _leaking(native: Any) -> Any:
    def sent(*args: Any, **kwargs: Any) -> Any:
        # Its sockets are native, so nothing else would notice.
        leak("using a psycopg2 connection that the agent did not open", _FIX)
        isolation.refuse_if_sealed("a query of PostgreSQL")
        return native(*args, **kwargs)

    return sent


def _reading(native: Any) -> Any:
    """Wraps a function that works out text from a connection's settings, and takes no proxy for one."""

    def quoted(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(each, Remote) for each in (*args, *kwargs.values())):
            return native(*args, **kwargs)
        return read(
            f"postgres {native.__name__} {_composed(args[0]) if args else ''}",
            lambda: native(*map(real_of, args), **{name: real_of(each) for name, each in kwargs.items()}),
            kind=Kind.EXACT,
        )

    return quoted


def _registering(register_type: Any) -> Any:
    def registered(kind: Any, scope: Any = None) -> None:
        if not isinstance(scope, Remote):
            register_type(kind, scope)
        elif scope._real is not None:
            register_type(kind, scope._real)

    return registered


def _adapt_sql(module: Any, patch: Patch) -> None:
    patch.wrap(module.Literal, "as_string", _reading)


def _adapt_pools(module: Any, patch: Patch) -> None:
    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        """Makes the pool as the world, since it serves tools too."""
        if agents_run():
            return _opening("pool", _Pool, cls, args, kwargs)
        return object.__new__(cls)

    for pool in (module.SimpleConnectionPool, module.ThreadedConnectionPool):
        patch.add(pool, "__new__", staticmethod(new))


def adapt(module: Any, patch: Patch) -> None:
    native = patch.get(module.Error, "diag")

    def diag(error: Any) -> Any:
        """The codec leaves a rebuilt error's in its `__dict__`."""
        logged = vars(error).get("diag")
        return types.SimpleNamespace(**logged) if logged else native.__get__(error)

    patch.set(module.Error, "diag", property(diag))
    patch.wrap(module, "connect", _connecting)
    patch.wrap(module, "_connect", _leaking)
    for cls, names in _SENDING.items():
        for name in names.split():
            patch.wrap(cls, name, _leaking)
    patch.wrap(extensions, "quote_ident", _reading)
    patch.wrap(extensions, "register_type", _registering)
    patch.when_imported("psycopg2.sql", _adapt_sql)
    patch.when_imported("psycopg2.pool", _adapt_pools)
