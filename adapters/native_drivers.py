"""Libraries whose I/O is in native code, where no hook sees it: each has a row that names its doors."""

import functools
import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.remote import leak
from redrive.engine.calls import Effect, begin
from redrive.scheduler.patching import Patch
from redrive.scheduler.rebinding import patch_native
from redrive.scheduler.task import acting_as, here

_SHAPES = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_WAITING = [
    f"_{shape}UnaryMultiCallable.{way}" for shape in ("Unary", "Stream") for way in ("with_call", "future")
]
# By module: what the user is told, and the methods that reach the world.
_LEAKS = {
    "psycopg2": (
        "using psycopg2",
        [
            "_connect",
            *(f"extensions.cursor.{name}" for name in ("execute", "executemany", "callproc", "copy_expert")),
        ],
    ),
    "curl_cffi": ("a request through curl_cffi", ["Curl.perform", "AsyncCurl.add_handle"]),
    "grpc._channel": ("a gRPC call", [*(f"_{shape}MultiCallable.__call__" for shape in _SHAPES), *_WAITING]),
    "grpc.aio._channel": ("a gRPC call", [f"{shape}MultiCallable.__call__" for shape in _SHAPES]),
}
_CHROMA: dict[Effect, str] = {
    "read": "get_collection list_collections count_collections _count _get _peek _query",
    "write": "create_collection get_or_create_collection delete_collection reset "
    "_modify _add _update _upsert _delete",
}


def _before(owner: Any, name: str, first: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if here.task:
            first(*args, **kwargs)
        return original(*args, **kwargs)

    try:
        setattr(owner, name, checked)
    except TypeError:
        patch_native(owner, **{name: checked})


def adapt_leaks(module: Any) -> None:
    what, doors = _LEAKS[module.__name__]
    for door in doors:
        path, _, name = door.rpartition(".")
        _before(attrgetter(path)(module) if path else module, name, lambda *args, **kwargs: leak(what))


def adapt_duckdb(module: Any) -> None:
    """A replay may ask again, and build again what is in memory, but must change no file."""

    def check(connection: Any, /, query: object = "", *args: Any, **kwargs: Any) -> None:
        if sql.describe(query, {})[1] == "write":
            with acting_as(None), connection.cursor() as apart:
                files = apart.execute(
                    "select 1 from duckdb_databases() where path > '' and not readonly"
                ).fetchall()
            if files:
                leak("changing a DuckDB file")

    for name in ("execute", "executemany", "sql", "query"):
        _before(module.DuckDBPyConnection, name, check)


def adapt_chroma(module: Any) -> None:
    """Below its collections all is plain data, so those are calls. Embedding stays agent code."""
    cls = module.RustBindingsAPI
    for effect, names in _CHROMA.items():
        for name in names.split():
            setattr(cls, name, _as_query(f"chroma {name.lstrip('_')}", effect, getattr(cls, name)))


def _as_query(name: str, effect: Effect, method: Any) -> Any:
    signature = inspect.signature(method)

    @functools.wraps(method)
    def query(*args: Any, **kwargs: Any) -> Any:
        def given() -> dict[str, Any]:
            return dict(list(signature.bind(*args, **kwargs).arguments.items())[1:])

        call = begin("query", name, effect, given) if here.task else None
        return call.ask(lambda: method(*args, **kwargs)) if call else method(*args, **kwargs)

    return query


def adapt_grpc(package: Any, patch: Patch) -> None:
    patch.when_imported("grpc._channel", adapt_leaks)
    patch.when_imported("grpc.aio._channel", adapt_leaks)
