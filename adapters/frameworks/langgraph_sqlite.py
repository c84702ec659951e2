"""An async SQLite saver's connection has a thread. It serves bodies, so the world must start it."""

import contextlib
import types
from collections.abc import AsyncIterator
from typing import Any

from redrive.engine.calls import AsyncBody, begin
from redrive.scheduler.task import acting_as


def patch(module: Any) -> None:
    aiosqlite = module.aiosqlite
    original = aiosqlite.connect

    @contextlib.asynccontextmanager
    async def connect(database: Any, **options: Any) -> AsyncIterator[Any]:
        with acting_as(None):
            connection = original(database, **options)

        async def start() -> None:
            await connection

        await _call("sqlite.connect", database, start)
        try:
            yield connection
        finally:
            await _call("sqlite.close", database, connection.close)

    module.aiosqlite = types.SimpleNamespace(**vars(aiosqlite) | {"connect": connect})


async def _call(name: str, database: Any, body: AsyncBody) -> None:
    call = begin("query", name, "read", lambda: {"database": database})
    await (call.aask(body) if call else body())
