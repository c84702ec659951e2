"""A connection to an MCP server. It lives in the body of one long call, so a replay never makes it."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import anyio

from redrive.adapters.remote import leak
from redrive.adapters.stdlib import unkept
from redrive.engine.calls import AsyncBody, begin, current_run
from redrive.engine.reads import read
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.task import acting_as, here

Job = Callable[[], Coroutine[Any, Any, None]]


async def ask(
    name: str,
    body: AsyncBody,
    args: Any = None,
    details: Any = None,
    may_end: Callable[[], bool] | None = None,
) -> Any:
    """A call that is about the connection, and changes nothing on the server."""
    call = begin("mcp", f"mcp {name}", "read", lambda: args or {}, details)
    if call is None:
        return await body()
    call.may_end = may_end
    return await call.aask(body)


class Connection:
    """The world's side: the real transport, and the jobs that use it."""

    def __init__(self, transport: Callable[[], Any]) -> None:
        self._transport = transport
        self.streams: Any = None
        self.is_hung_up = False
        self._opened = anyio.Event()
        self._submit, self._jobs = anyio.create_memory_object_stream[Job](math.inf)

    async def hold(self) -> None:
        async with self._transport() as self.streams, anyio.create_task_group() as group:
            self._opened.set()
            async for job in self._jobs:
                group.start_soon(job)
            group.cancel_scope.cancel()

    async def opened(self) -> None:
        await self._opened.wait()

    def session_id(self) -> Any:
        return read("mcp session id", lambda: self.streams and self.streams[2](), lambda made_up: None)

    def submit(self, job: Job) -> None:
        self._submit.send_nowait(job)

    def hang_up(self) -> None:
        self.is_hung_up = True
        with acting_as(None):
            self._submit.close()

    def forget(self) -> None:
        with acting_as(None):
            self._jobs.close()


class Stream:
    """What the agent gets in place of each of a transport's streams, to hand to a session."""

    def __init__(self, connection: Connection, index: int) -> None:
        self.connection, self._index = connection, index

    def _real(self) -> Any:
        leak("using an MCP transport's streams", "hand them to ClientSession as they are")
        return self.connection.streams[self._index]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real(), name)

    def __aiter__(self) -> Any:
        return aiter(self._real())

    async def __aenter__(self) -> Any:
        return await self._real().__aenter__()

    async def __aexit__(self, *exc_info: object) -> Any:
        return await self._real().__aexit__(*exc_info)


def in_world(client: Any, *, gives_session_id: bool = False) -> Any:
    """Wraps a function such as `stdio_client`. In mcp 1, that of HTTP gives a getter after its streams."""

    @contextlib.asynccontextmanager
    async def connecting(*args: Any, **options: Any) -> AsyncIterator[Any]:
        if run := here.task and current_run():
            server: Any = args[0] if args else options.get("server", options.get("url"))
            env = getattr(server, "env", None)
            added = unkept.additions(run, env) if env else {}
            if (real_env := unkept.without_stand_ins(env)) is not env:
                args = (server.model_copy(update={"env": real_env}), *args[1:])
                options.pop("server", None)
            connection = Connection(lambda: client(*args, **options))
            more = [connection.session_id] if gives_session_id else []
            transport = _connected(connection, _described(run.secrets, server), added, *more)
        else:
            transport = client(*args, **options)
        async with transport as streams:
            yield streams

    return connecting


def _described(secrets: Secrets, server: Any) -> dict[str, Any]:
    """Is shown but not compared, since paths and ports differ between machines."""
    if not hasattr(server, "command"):
        return {"url": str(server)}
    command = [server.command, *server.args]
    with acting_as(None):
        secrets.learn_command_line(command)
    return {"command": command}


@contextlib.asynccontextmanager
async def _connected(
    connection: Connection, server: dict[str, Any], env: dict[str, str | None], *more: Any
) -> AsyncIterator[Any]:
    failures: list[Exception] = []
    ended = anyio.Event()

    async def mcp_connection() -> None:
        try:
            args = {"env": env} if env else None
            await ask(
                "connection", connection.hold, args, details=server, may_end=lambda: connection.is_hung_up
            )
        except Exception as error:
            # As in the real transport, a failure cancels the block that uses it.
            failures.append(error)
            group.cancel_scope.cancel()
        finally:
            ended.set()

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(mcp_connection)
            try:
                await ask("connect", connection.opened)
                yield Stream(connection, 0), Stream(connection, 1), *more
            finally:
                connection.hang_up()
                # An error in the block would otherwise cancel the goodbye to the server.
                await ended.wait()
    except Exception:
        if not failures:
            raise
    finally:
        connection.forget()
    if failures:
        raise failures[0]
