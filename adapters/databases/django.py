"""Adapts Django's database layer above its connection, whatever the driver.

The connection is the world's. So a replay has none, and does not care whether the recording's was open.
"""

import collections
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

from redrive.adapters import seams
from redrive.adapters.databases import sql, values
from redrive.adapters.proxies import leak, repeatable
from redrive.engine.events.rules import Since
from redrive.engine.run import isolation
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Effect
from redrive.engine.run.reads import Kind, read
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as

# Cached properties of a connection that ask the server. So may any of its features.
_ASKING = ("pg_version", "mysql_server_data", "oracle_version")


class _Absent:
    """What a replay has for the driver's connection."""

    def __getattr__(self, name: str) -> NoReturn:
        isolation.refuse("a database connection")


class _Uses:
    """What one run has had of its connections."""

    def __init__(self) -> None:
        self.opened: weakref.WeakSet[Any] = weakref.WeakSet()
        self.facts: dict[str, Any] = {}


_runs: weakref.WeakKeyDictionary[ActiveRun, _Uses] = weakref.WeakKeyDictionary()


def _run() -> ActiveRun | None:
    return seams.agents_run(Since.HOSTED_APPS)


def _uses(run: ActiveRun) -> _Uses:
    return _runs.get(run) or _runs.setdefault(run, _Uses())


def _request(wrapper: Any, name: str, effect: Effect = "read", **args: Any) -> seams.Request:
    return seams.Request(
        "query", f"sql {name}", effect, args | ({} if wrapper.alias == "default" else {"to": wrapper.alias})
    )


def _is_real(wrapper: Any) -> bool:
    return type(wrapper.connection) is not _Absent


class Cursor:
    """A DB-API cursor. Unless it is for `iterator()`, a statement's rows come with its result."""

    arraysize = 1

    def __init__(self, wrapper: Any, make: Callable[[], Any], *, is_streamed: bool) -> None:
        self._wrapper, self._make, self.is_streamed = wrapper, make, is_streamed
        self._real: Any = None
        self.description: Any = None
        self.lastrowid: Any = None
        self.rowcount = -1
        self._rows: collections.deque[Any] = collections.deque()

    def real(self) -> Any:
        if self._real is None:
            self._wrapper.ensure_connection()
            self._real = self._make()
        return self._real

    def execute(self, statement: Any, *parameters: Any) -> Self:
        return self._send("execute", statement, parameters)

    def executemany(self, statement: Any, rows: Any) -> Self:
        return self._send("executemany", statement, (repeatable(rows),))

    def callproc(self, name: str, *parameters: Any) -> Self:
        return self._send("callproc", name, parameters)

    def _send(self, method: str, text: Any, parameters: tuple[Any, ...]) -> Self:
        def body() -> dict[str, Any]:
            getattr(real := self.real(), method)(text, *parameters)
            return self._answer(real.fetchall() if real.description and not self.is_streamed else [])

        given = {"parameters": values.pack(parameters[0])} if parameters and parameters[0] else {}
        statement, args = sql.describe_fully(f"call {text}" if method == "callproc" else text, given)
        self._rows.clear()
        self._ask(_request(self._wrapper, statement.word, statement.effect, **args), body)
        return self

    def _answer(self, rows: Any) -> dict[str, Any]:
        real = self._real
        columns = real.description and [tuple(each) for each in real.description]
        return {
            "columns": columns,
            "rows": rows,
            "rowcount": real.rowcount,
            "lastrowid": getattr(real, "lastrowid", None),
        }

    def _ask(self, request: seams.Request, body: Callable[[], dict[str, Any]]) -> None:
        answer = seams.ask(request, body, _pack, _unpack) if _run() else body()
        self.description = answer["columns"] and tuple(values.Column(*each) for each in answer["columns"])
        self.rowcount, self.lastrowid = answer["rowcount"], answer["lastrowid"]
        self._rows += answer["rows"]

    def fetchmany(self, size: int | None = None) -> list[Any]:
        size = self.arraysize if size is None else size
        if self.is_streamed:
            self._ask(
                _request(self._wrapper, "fetch", size=size), lambda: self._answer(self.real().fetchmany(size))
            )
        return [self._rows.popleft() for _ in range(min(size, len(self._rows)))]

    def fetchall(self) -> list[Any]:
        if self.is_streamed:
            self._ask(_request(self._wrapper, "fetch"), lambda: self._answer(self.real().fetchall()))
        return [self._rows.popleft() for _ in range(len(self._rows))]

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany(1)), None)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def close(self) -> None:
        with acting_as(None):
            real, self._real = self._real, None
            if real is not None:
                real.close()

    def __getattr__(self, name: str) -> Any:
        leak(f"using .{name} of a database cursor")
        with acting_as(None):
            return getattr(self.real(), name)


def _pack(answer: dict[str, Any]) -> dict[str, Any]:
    rows = values.pack_rows(answer["rows"])
    sql.learn_secrets(tuple(each[0] for each in answer["columns"] or ()), rows)
    return answer | {"columns": values.pack(answer["columns"]), "rows": rows}


def _unpack(packed: dict[str, Any]) -> dict[str, Any]:
    return packed | {"columns": values.unpack(packed["columns"]), "rows": values.unpack_rows(packed["rows"])}


# A connection's methods


def _connecting(connect: Any) -> Any:
    """The first use in a run is a call, whether or not that opens the connection."""

    def connected(wrapper: Any) -> None:
        if not (run := _run()):
            return connect(wrapper)  # type: ignore[no-any-return]
        if wrapper in _uses(run).opened and wrapper.connection is not None:
            return None

        def body() -> bool:
            connect(wrapper)
            return bool(wrapper.autocommit)

        def stand_in(autocommit: bool) -> None:
            if wrapper.connection is None:
                with acting_as(None):
                    # It leaves some of them on the wrapper.
                    wrapper.get_connection_params()
                vars(wrapper).update(
                    in_atomic_block=False, savepoint_ids=[], atomic_blocks=[], run_on_commit=[]
                )
                vars(wrapper).update(needs_rollback=False, closed_in_transaction=False, errors_occurred=False)
                wrapper.connection, wrapper.autocommit = _Absent(), autocommit
                run.before_going_live(functools.partial(_reconnect, wrapper))

        if wrapper in _uses(run).opened:
            # A check of its health has closed it. A replay has no such check, and so never comes here.
            with acting_as(None):
                return connect(wrapper)  # type: ignore[no-any-return]
        seams.hide_login(wrapper.settings_dict.get("PASSWORD"), "password")
        seams.ask(_request(wrapper, "connect"), body, unpack=stand_in)
        _uses(run).opened.add(wrapper)
        return None

    return connected


def _reconnect(wrapper: Any) -> None:
    if not _is_real(wrapper):
        if wrapper.in_atomic_block or not wrapper.autocommit:
            raise isolation.Refused("a transaction was open, and the database has since rolled it back")
        wrapper.connection = None


def _as_call(name: str, effect: Effect) -> Callable[[Any], Any]:
    def wrap(method: Any) -> Any:
        def called(wrapper: Any, *args: Any) -> Any:
            if not ((run := _run()) and wrapper in _uses(run).opened):
                with acting_as(None):
                    return method(wrapper, *args)

            def body() -> None:
                wrapper.ensure_connection()
                method(wrapper, *args)

            return seams.ask(_request(wrapper, name, effect, **({"to_be": args[0]} if args else {})), body)

        return called

    return wrap


def _housekeeping(*, forgets: bool) -> Callable[[Any], Any]:
    """For what closes a connection, or may. With `forgets`, the run's next use is a call again."""

    def wrap(method: Any) -> Any:
        def kept(wrapper: Any) -> Any:
            if run := _run():
                if forgets and not wrapper.in_atomic_block:
                    _uses(run).opened.discard(wrapper)
                with acting_as(None):
                    return method(wrapper) if _is_real(wrapper) else None
            return method(wrapper) if _is_real(wrapper) else None

        return kept

    return wrap


def _making_a_cursor(create: Any) -> Any:
    def created(wrapper: Any, name: str | None = None) -> Any:
        make = functools.partial(create, wrapper, name)
        return Cursor(wrapper, make, is_streamed=bool(name)) if _run() else make()

    return created


def _streaming(chunked_cursor: Any) -> Any:
    def chunked(wrapper: Any) -> Any:
        if type((made := chunked_cursor(wrapper)).cursor) is Cursor:
            made.cursor.is_streamed = True
        return made

    return chunked


_CONNECTIONS_METHODS = {
    "ensure_connection": _connecting,
    "create_cursor": _making_a_cursor,
    "chunked_cursor": _streaming,
    "_commit": _as_call("commit", "write"),
    "_rollback": _as_call("rollback", "read"),
    "_set_autocommit": _as_call("set autocommit", "read"),
    "_close": _housekeeping(forgets=True),
    "close_if_unusable_or_obsolete": _housekeeping(forgets=True),
    "close_if_health_check_failed": _housekeeping(forgets=False),
}


class _Fact:
    """Stands in for a cached property that may ask the server. It is a read, once in each run."""

    def __init__(self, name: str, cached: Any) -> None:
        self._name, self._cached = name, cached

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self._cached

        def fetch() -> Any:
            own = vars(instance)
            return own[self._name] if self._name in own else self._cached.__get__(instance, owner)

        if not (run := _run()):
            return fetch()
        source = f"sql {getattr(instance, 'alias', None) or instance.connection.alias} {self._name}"
        if source not in (facts := _uses(run).facts):
            facts[source] = read(source, fetch, kind=Kind.SETTING)
        return facts[source]

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = value

    def __delete__(self, instance: object) -> None:
        vars(instance).pop(self._name, None)


def _adapt_facts(cls: type, names: tuple[str, ...] | None = None) -> None:
    for name, member in list(vars(cls).items()):
        is_cached = type(member).__name__ == "cached_property" or (
            name == "max_query_params" and type(member) is property
        )
        if is_cached and (names is None or name in names):
            setattr(cls, name, _Fact(name, member))


def _wrap_methods(table: dict[str, Callable[[Any], Any]], cls: type) -> None:
    for name, wrap in table.items():
        if inspect.isfunction(method := vars(cls).get(name)):
            setattr(cls, name, functools.wraps(method)(wrap(method)))


def _adapt_connection(cls: type) -> None:
    _wrap_methods(_CONNECTIONS_METHODS, cls)
    _adapt_facts(cls, _ASKING)


def _quoting_last(last_executed_query: Any) -> Any:
    """With `DEBUG`, each statement is put into words for the logger, by the driver."""

    def quoted(operations: Any, cursor: Any, statement: Any, parameters: Any) -> Any:
        if type(cursor) is not Cursor:
            return last_executed_query(operations, cursor, statement, parameters)
        with acting_as(None):
            return (
                last_executed_query(operations, cursor._real, statement, parameters)
                if cursor._real
                else statement
            )

    return quoted


def _composing(compose_sql: Any) -> Any:
    def composed(operations: Any, *args: Any) -> Any:
        compose = functools.partial(compose_sql, operations, *args)
        return read("sql composed", compose, kind=Kind.EXACT) if _run() else compose()

    return composed


def adapt_connections(module: Any, patch: Patch) -> None:
    base = module.BaseDatabaseWrapper
    patch.need(base, *_CONNECTIONS_METHODS, "in_atomic_block", "savepoint_ids", "run_on_commit")
    patch.then(_adapt_connection, base)
    patch.for_each_subclass(base, _adapt_connection)


def adapt_features(module: Any, patch: Patch) -> None:
    features = module.BaseDatabaseFeatures
    patch.then(_adapt_facts, features)
    patch.for_each_subclass(features, _adapt_facts)


def adapt_operations(models: Any, patch: Patch) -> None:
    """Waits for the models, since their module and this one import each other."""
    module = patch.module("django.db.backends.base.operations")
    adapt = functools.partial(
        _wrap_methods, {"last_executed_query": _quoting_last, "compose_sql": _composing}
    )
    patch.for_each_subclass(module.BaseDatabaseOperations, adapt)
