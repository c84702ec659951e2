"""What an MCP server says unasked: notifications, progress and its own requests.

The world queues these, and the agent takes them as the chunks of one call, so that its callbacks replay.
"""

import collections
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from redrive.adapters.frameworks.mcp_connection import Connection, Job
from redrive.engine.answers import Chunk
from redrive.engine.calls import begin
from redrive.scheduler.task import acting_as


class Inbox:
    """The world's side. It runs the loop that reads the real transport."""

    def __init__(self) -> None:
        self._messages: collections.deque[list[Any]] = collections.deque()
        self._changed: anyio.Event | None = None
        self._replies: dict[int, Any] = {}
        self._numbers = itertools.count()
        self._scope: anyio.CancelScope | None = None
        self._is_awaited = self._is_over = False

    async def start(self, connection: Connection, receive: Job) -> Chunk:
        """`receive` calls `wake` once requests can be sent."""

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
        """An answer must not overtake what the server said before it."""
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
    """The agent's side. Each line of the SDK has a subclass, which hands the messages to a session."""

    def __init__(self, connection: Connection) -> None:
        self.inbox, self.connection = Inbox(), connection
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
        call = begin("mcp", "mcp listen", "read", dict)
        assert call
        await call.aask(lambda: self.inbox.start(self.connection, receive))
        return lambda: call.aask(self.inbox.take)
