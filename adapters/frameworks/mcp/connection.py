"""What the adapters for mcp 1 and 2 share: the connection to a server, and the messages in each direction.

The connection lives in the body of one long call, so a replay never makes it. A `Channel` turns the agent's
requests into calls, and an `Inbox` and a `Listener` bring it what the server says unasked.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

import anyio
import attrs

from redrive.adapters.proxies import leak
from redrive.adapters.stdlib.environment import unlogged_values
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import AsyncBody, Call, Effect, begin, current_body, current_run
from redrive.engine.run.reads import read
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.task import acting_as, here
from redrive.store.events import EVERY_CALL, MarkType

Job = Callable[[], Coroutine[Any, Any, None]]
# The last parts of the names of the methods that change nothing on the server.
_READS = ("initialize", "ping", "discover", "list", "read", "get", "complete", "listen")


async def ask(
    name: str,
    body: AsyncBody,
    args: Any = None,
    details: Any = None,
    may_end: Callable[[], bool] | None = None,
) -> Any:
    """Makes a call that is about the connection, and changes nothing on the server."""
    call = begin("mcp", f"mcp {name}", "read", lambda: args or {}, details)
    if call is None:
        return await body()
    call.may_end = may_end
    return await call.aask(body)


class Connection:
    """The world's side of a connection: the real transport, and the jobs that use it."""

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
            added = unlogged_values.additions(run, env) if env else {}
            if (real_env := unlogged_values.without_stand_ins(env)) is not env:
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
    """The server, to be shown but not compared, since paths and ports differ between machines."""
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


class Inbox:
    """The world's queue of what a server says unasked: notifications, progress and its own requests."""

    def __init__(self) -> None:
        self._messages: collections.deque[list[Any]] = collections.deque()
        self._changed: anyio.Event | None = None
        self._replies: dict[int, Any] = {}
        self._numbers = itertools.count()
        self._scope: anyio.CancelScope | None = None
        self._is_awaited = self._is_over = False

    async def start(self, connection: Connection, receive: Job) -> Chunk:
        """Runs `receive`, the loop that reads the transport. That calls `wake` once requests can be sent."""

        async def dispatch() -> None:
            try:
                with scope:
                    await receive()
            finally:
                self._is_over = True
                self.wake()

        scope = self._scope = anyio.CancelScope()
        connection.submit(dispatch)
        await self._change()
        return Chunk(["listening"])

    def stop(self) -> None:
        with acting_as(None):
            self._is_over = True
            self.wake()
            if self._scope:
                self._scope.cancel()

    def put(self, *message: Any) -> None:
        self._messages.append(list(message))
        self.wake()

    async def take(self) -> Chunk | None:
        self._is_awaited = True
        self.wake()
        while not (self._messages or self._is_over):
            await self._change()
        self._is_awaited = False
        return Chunk(self._messages.popleft()) if self._messages else None

    async def drained(self) -> None:
        """Waits until the agent has taken every message, so that an answer does not overtake them."""
        while not self._is_over and (self._messages or not self._is_awaited):
            await self._change()

    async def request(self, id: Any, method: str, params: Any) -> Any:
        """Gives the agent's reply to a request of the server's, or raises it."""
        number = next(self._numbers)
        self.put("request", number, id, method, params)
        while number not in self._replies:
            await self._change()
        if isinstance(outcome := self._replies.pop(number), Exception):
            raise outcome
        return outcome

    async def reply(self, number: int, outcome: Any) -> None:
        self._replies[number] = outcome
        self.wake()

    def wake(self) -> None:
        changed, self._changed = self._changed, None
        if changed:
            changed.set()

    async def _change(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()


class Listener:
    """Takes an inbox's messages for the agent, as the chunks of one call, so that its callbacks replay.

    Each major version of the SDK has a subclass, which hands the messages to a session.
    """

    def __init__(self, connection: Connection) -> None:
        self.inbox, self.connection = Inbox(), connection
        # The call that gets the messages which the server sends by itself.
        self.call: Call | None = None
        self._progress: dict[int, Any] = {}

    def relayed(self, on_progress: Any) -> Any:
        """A progress callback for the world to call."""
        number = len(self._progress)
        self._progress[number] = on_progress

        async def relay(*progress: Any) -> None:
            self.inbox.put("progress", number, *progress)

        return relay

    async def report_progress(self, number: int, *progress: Any) -> None:
        await self._progress[number](*progress)

    async def start(self, receive: Job) -> Callable[[], Awaitable[Chunk | None]]:
        """Has the world run `receive`. Gives a function that waits for the next message."""
        call = begin("mcp", "mcp listen", "read", dict, channel=EVERY_CALL)
        assert call
        self.call = call
        await call.aask(lambda: self.inbox.start(self.connection, receive))
        return lambda: call.aask(self.inbox.take)


@attrs.frozen
class Channel:
    """How a session's requests reach the other end. The default is for one that is older than the run."""

    # The agent's side of a connection that the world holds.
    listener: Any = None
    # With both ends in the agent, as for a server in this process, nothing crosses to the world.
    is_local: bool = False
    # The call whose body opened the session.
    opener: Call | None = None

    @classmethod
    def without_connection(cls) -> "Channel":
        return cls(is_local=is_agent(), opener=current_body())

    def begin(self, method: str, params: Any) -> Call | None:
        call = None if self.is_local else _begin(method, params)
        if call and self.listener:
            call.behind = self.listener.call
        if call and not call.inner and self.opener and self.opener.run is call.run:
            _report_left_open(self.opener.outermost)
        return call


def is_agent() -> bool:
    return bool(here.task and current_run())


def route_of(sender: Any) -> Channel:
    return getattr(sender, "_redrive_route", None) or Channel()


def set_route(sender: Any, route: Channel) -> None:
    sender._redrive_route = route


def _begin(method: str, params: Any) -> Call | None:
    # `_meta` has the client's version and trace ids, which change with the process.
    args = {key: value for key, value in (params or {}).items() if key != "_meta"}
    if method == "tools/call" and isinstance(args.get("name"), str):
        name, arguments = args.pop("name"), args.pop("arguments", None) or {}
        return begin("tool", name, "write", lambda: arguments | ({"_mcp": args} if args else {}))
    is_read = method.startswith("notifications/") or method.rpartition("/")[2] in _READS
    effect: Effect = "read" if is_read else "write"
    return begin("mcp", f"mcp {method}", effect, lambda: args)


def _report_left_open(call: Call) -> None:
    """Warns of a session that a tool opened. A replay has none, and would have to connect."""
    text = f"the agent used an MCP session that the tool {call.name} left open"
    with acting_as(None):
        call.run.warn_of(
            call.task, MarkType.MEMORY, f"{text}; connect before that tool, or use --open {call.name}"
        )
