"""Adapts libraries whose I/O is native, where no hook sees it. Their entry points become calls or leaks."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from redrive.adapters.databases import sql
from redrive.adapters.proxies import leak
from redrive.engine.guard import notices
from redrive.engine.run.calls import Effect, begin
from redrive.scheduler.patching.patch import Patch
from redrive.scheduler.task import acting_as, here

_CHROMA: dict[Effect, str] = {
    "read": "get_collection list_collections count_collections _count _get _peek _query",
    "write": "create_collection get_or_create_collection delete_collection reset "
    "_modify _add _update _upsert _delete",
}


def _before(first: Callable[..., None], original: Any) -> Any:
    def checked(*args: Any, **kwargs: Any) -> Any:
        if here.task:
            first(*args, **kwargs)
        return original(*args, **kwargs)

    return checked


def adapt_curl(module: Any, patch: Patch) -> None:
    leaking = functools.partial(_before, lambda *args, **kwargs: leak("a request through curl_cffi"))
    patch.wrap(patch.get(module, "Curl"), "perform", leaking)
    patch.wrap(patch.get(module, "AsyncCurl"), "add_handle", leaking)


def adapt_duckdb(module: Any, patch: Patch) -> None:
    """Makes changing a DuckDB file a leak. A replay may query again, and rebuild what is in memory."""

    def check(connection: Any, /, query: object = "", *args: Any, **kwargs: Any) -> None:
        if sql.describe(query, {})[1] == "write":
            with acting_as(None), connection.cursor() as apart:
                files = apart.execute(
                    "select 1 from duckdb_databases() where path > '' and not readonly"
                ).fetchall()
            if files:
                leak("changing a DuckDB file")

    patch.need(module.DuckDBPyConnection, "cursor")
    for name in ("execute", "executemany", "sql", "query"):
        patch.wrap(module.DuckDBPyConnection, name, functools.partial(_before, check))


def adapt_chroma(module: Any, patch: Patch) -> None:
    """Makes the methods below Chroma's collections calls, as they take plain data.

    Embedding stays agent code.
    """
    cls = module.RustBindingsAPI
    patch.wrap(cls, "start", _opening_its_files)
    for effect, names in _CHROMA.items():
        for name in names.split():
            patch.wrap(cls, name, functools.partial(_as_query, f"chroma {name.lstrip('_')}", effect))


def _opening_its_files(start: Any) -> Any:
    """Lets Chroma open its files under the guard. Their content reaches the agent only through calls."""

    def opening(*args: Any, **kwargs: Any) -> Any:
        with notices.during(notices.Phase.LIBRARY):
            return start(*args, **kwargs)

    return opening


def _as_query(name: str, effect: Effect, method: Any) -> Any:
    signature = inspect.signature(method)

    def query(*args: Any, **kwargs: Any) -> Any:
        def given() -> dict[str, Any]:
            return dict(list(signature.bind(*args, **kwargs).arguments.items())[1:])

        call = begin("query", name, effect, given) if here.task else None
        return call.ask(lambda: method(*args, **kwargs)) if call else method(*args, **kwargs)

    return query
