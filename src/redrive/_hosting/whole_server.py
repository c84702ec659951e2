"""The wrapper of a live ASGI app under `redrive record`, which makes one run of all that the app does."""

import asyncio
import collections
import contextvars
import functools
import traceback
from collections.abc import Callable
from typing import Any

from redrive._hosting.asgi import Send, with_header
from redrive._hosting.service import Begun, Request, Service, leave_other_runs
from redrive.adapters.servers.asgi import App, Client, Message
from redrive.adapters.servers.whole_server import Connection, WholeServer
from redrive.engine.program import served_agent
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.serving.notifier import Notifier
from redrive.scheduler.task import acting_as


class Recorded:
    """An ASGI app that passes each request to the run. It is that run's `Server`, and its `Audience`."""

    def __init__(
        self, load: Callable[[], App], service: Service, when_ended: Callable[[ActiveRun], None]
    ) -> None:
        self._load, self._service, self._when_ended = load, service, when_ended
        self._waiting: collections.deque[Connection | None] = collections.deque()
        self._news: collections.deque[Message] = collections.deque()
        self._notifier = Notifier()
        self._begun: Begun | None = None
        self._ending: Answer | None = None

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        leave_other_runs()
        begun = self._begun or self._begin()
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        returned: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()

        def tell(error: BaseException | None) -> None:
            if not returned.done():
                returned.set_result(error)

        self._put(Connection(scope, Client(receive, with_header(send, begun.run.id)), tell))
        if error := await returned:
            raise error

    def _begin(self) -> Begun:
        begun = self._service.begin("server", lambda secrets: Request("server", ()), "asyncio")
        if begun is None:
            raise RuntimeError("redrive cannot record this server, for the reason above.")
        self._begun, agent = begun, functools.partial(WholeServer(self).serve, self._load)
        contextvars.copy_context().run(
            begun.run.visit, functools.partial(served_agent.first_task, "server", agent, self)
        )
        return begun

    async def _live(self, receive: Any, send: Send) -> None:
        """Plays the app's lifespan to the server. The run is on disk before the server hears of its end."""
        await receive()
        await self._notifier.until(lambda: self._news or self._ending)
        started = self._next_news("startup")
        if started["type"] == "lifespan.startup.complete":
            await send(started)
            await receive()
        self._put(None)
        await self._notifier.until(lambda: self._ending)
        await send(self._next_news("shutdown") if started["type"] == "lifespan.startup.complete" else started)

    def _next_news(self, of: str) -> Message:
        if self._news:
            return self._news.popleft()
        if error := self._ending and self._ending.error:
            return {"type": f"lifespan.{of}.failed", "message": "".join(traceback.format_exception(error))}
        return {"type": f"lifespan.{of}.complete"}

    def _put(self, connection: Connection | None) -> None:
        self._waiting.append(connection)
        self._notifier.notify()

    async def accept(self) -> Connection | None:
        await self._notifier.until(lambda: self._waiting)
        return self._waiting.popleft()

    async def tell(self, message: Message) -> None:
        self._news.append(message)
        self._notifier.notify()

    def yielded(self, item: Any) -> None:
        raise AssertionError("an app is no generator")

    def on_disconnect(self, stop: Callable[[], object]) -> None:
        """No client's leaving ends a server."""

    def finish(self, ending: Answer) -> None:
        assert self._begun
        with self._begun.hooks:
            self._begun.run.end(ending, lambda: None)
        with acting_as(None):
            self._begun.run.writer.commit()
            self._when_ended(self._begun.run)
            self._ending = ending
            self._notifier.notify()
