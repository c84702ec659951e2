"""What an MCP server says unasked: notifications, progress and its own requests.

The world queues these, and the agent takes them as the chunks of one call, so that its callbacks replay.
"""

import collections
import functools
import itertools
import logging
import types
from typing import Any

import anyio

from redrive.adapters.frameworks.mcp_connection import Connection, ask
from redrive.engine.answers import Chunk
from redrive.engine.calls import begin
from redrive.scheduler.task import acting_as

_logger = logging.getLogger("mcp.client")


class _Inbox:
    """The world's side. It runs the real dispatcher."""

    def __init__(self) -> None:
        self._messages: collections.deque[list[Any]] = collections.deque()
        self._changed: anyio.Event | None = None
        self._replies: dict[int, Any] = {}
        self._numbers = itertools.count()
        self._scope: anyio.CancelScope | None = None
        self._is_awaited = self._is_over = False

    async def start(self, connection: Connection, dispatcher: Any, run: Any) -> Chunk:
        async def on_error(error: Exception) -> None:
            self.put("error", error)

        def intercept(method: str, params: Any) -> bool:
            self.put("notification", method, params)
            return True

        async def dispatch() -> None:
            try:
                with scope:
                    await run(dispatcher, self._on_request, None, intercept, task_status=status)
            finally:
                self._is_over = True
                self._wake()

        dispatcher.on_stream_exception = on_error
        scope = self._scope = anyio.CancelScope()
        status = types.SimpleNamespace(started=self._wake)
        connection.submit(dispatch)
        await self._change()
        return Chunk(["listening"])

    def stop(self) -> None:
        with acting_as(None):
            self._is_over = True
            self._wake()
            if self._scope:
                self._scope.cancel()

    def put(self, *message: Any) -> None:
        self._messages.append(list(message))
        self._wake()

    async def take(self) -> Chunk | None:
        self._is_awaited = True
        self._wake()
        while not (self._messages or self._is_over):
            await self._change()
        self._is_awaited = False
        return Chunk(self._messages.popleft()) if self._messages else None

    async def drained(self) -> None:
        """An answer must not overtake what the server said before it. Nor may it be lost meanwhile."""
        with anyio.CancelScope(shield=True):
            while not self._is_over and (self._messages or not self._is_awaited):
                await self._change()

    async def reply(self, number: int, outcome: Any) -> None:
        self._replies[number] = outcome
        self._wake()

    async def _on_request(self, context: Any, method: str, params: Any) -> Any:
        number = next(self._numbers)
        self.put("request", number, context.request_id, method, params)
        while number not in self._replies:
            await self._change()
        if isinstance(outcome := self._replies.pop(number), Exception):
            raise outcome
        return outcome

    async def _change(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def _wake(self) -> None:
        changed, self._changed = self._changed, None
        if changed:
            changed.set()


class Listener:
    """The agent's side. It stands in for the dispatcher's loop."""

    def __init__(self, on_request: Any, on_notify: Any, intercept: Any, on_error: Any) -> None:
        self.inbox = _Inbox()
        self._on_request, self._on_notify = on_request, on_notify
        self._intercept, self._on_error = intercept, on_error
        self._progress: dict[int, Any] = {}

    def relayed(self, on_progress: Any) -> Any:
        """A progress callback for the world to call."""
        number = len(self._progress)
        self._progress[number] = on_progress

        async def relay(*progress: Any) -> None:
            self.inbox.put("progress", number, *progress)

        return relay

    async def listen(self, connection: Connection, dispatcher: Any, run: Any, task_status: Any) -> None:
        call = begin("mcp", "mcp listen", "read", dict)
        assert call
        try:
            await call.aask(lambda: self.inbox.start(connection, dispatcher, run))
            task_status.started()
            async with anyio.create_task_group() as group:
                while chunk := await call.aask(self.inbox.take):
                    kind, *message = chunk.value
                    if not (kind == "notification" and self._intercept and self._intercept(*message)):
                        group.start_soon(self.mcp_callback, kind, message)
                group.cancel_scope.cancel()
        finally:
            self.inbox.stop()

    async def mcp_callback(self, kind: str, message: list[Any]) -> None:
        try:
            if kind == "request":
                await self._answer(*message)
            elif kind == "progress":
                await self._progress[message[0]](*message[1:])
            elif kind == "notification":
                await self._on_notify(None, *message)
            elif self._on_error:
                await self._on_error(*message)
        except Exception:
            # The dispatcher, too, lets no callback end the session.
            _logger.exception("A callback for an MCP %s failed", kind)

    async def _answer(self, number: int, id: Any, method: str, params: Any) -> None:
        try:
            outcome = await self._on_request(types.SimpleNamespace(request_id=id), method, params)
        except Exception as error:
            outcome = error
        await ask(
            f"reply to {method}", functools.partial(self.inbox.reply, number, outcome), {"reply": outcome}
        )
