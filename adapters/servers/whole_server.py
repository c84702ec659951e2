"""An ASGI app, from its import to its shutdown, as the agent of one run. Each request is a task of it."""

import asyncio
import functools
import itertools
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import attrs

from redrive.adapters.servers import asgi, lifespan
from redrive.adapters.servers.asgi import App, Client, Message
from redrive.engine.run import waits
from redrive.engine.run.calls import begin
from redrive.scheduler.core import scheduler_of
from redrive.scheduler.task import acting_as, here


@attrs.frozen
class Connection:
    """A request that the server has for the app."""

    scope: Message
    client: Client
    # Hears when the app has returned, and of its error.
    returned: Callable[[BaseException | None], None]


class Server(Protocol):
    """The live server, whose methods are called as the world."""

    async def accept(self) -> Connection | None:
        """The next request, or None once the server is stopping."""

    async def tell(self, message: Message) -> None:
        """Passes on what the app says of its lifespan."""


class WholeServer:
    """Keeps the order that a server does: the start-up, then the requests, and after them the shutdown."""

    def __init__(self, server: Server | None) -> None:
        self._server, self._scope = server, lifespan.new_scope()

    async def serve(self, load: Callable[[], App]) -> None:
        app, news, is_ready = load(), asyncio.Queue[Message](), asyncio.Event()

        async def send(message: Message) -> None:
            await self._tell(message)
            is_ready.set()

        async def lifespan() -> None:
            try:
                await app(self._scope, news.get, send)
            except Exception:
                # An app that never asks for its first message has no lifespan.
                if news.empty():
                    raise
            finally:
                is_ready.set()

        news.put_nowait({"type": "lifespan.startup"})
        life = asyncio.create_task(lifespan())
        await is_ready.wait()
        if life.done():
            await life
            await self._tell({"type": "lifespan.startup.complete"})
        await self._take_requests(app)
        news.put_nowait({"type": "lifespan.shutdown"})
        await life

    async def _tell(self, message: Message) -> None:
        async def tell() -> None:
            assert self._server
            await self._server.tell(message)

        await (waits.for_the_world(here.task, "the server", tell) if here.task else tell())

    async def _take_requests(self, app: App) -> None:
        running: dict[asyncio.Task[None], None] = {}

        def forget(task: asyncio.Task[None]) -> None:
            del running[task]
            # The server has had it, and has logged it.
            _ = task.cancelled() or task.exception()

        for number in itertools.count(1):
            if (request := await self._accept(app, number)) is None:
                break
            running[task := asyncio.create_task(request())] = None
            task.add_done_callback(forget)
        await asyncio.gather(*running, return_exceptions=True)

    async def _accept(self, app: App, number: int) -> Callable[[], Coroutine[Any, Any, None]] | None:
        own: list[Connection | None] = []

        async def body() -> Message | None:
            assert self._server and call
            own.append(connection := await self._server.accept())
            return asgi.scope_to_log(connection.scope, call.run.secrets) if connection else None

        call = begin("input", "accept", "read", lambda: {"request": number})
        assert call
        if (logged := await call.aask(body)) is None:
            return None
        connection, state = own[0] if own else None, self._scope["state"]
        scope = (
            connection.scope | {"state": dict(state)} if connection else asgi.scope_from_log(logged, state)
        )
        exchange = asgi.Exchange(connection.client if connection else None, number)
        return functools.partial(request, app, scope, exchange, connection)


async def request(app: App, scope: Message, exchange: asgi.Exchange, connection: Connection | None) -> None:
    failure = None
    try:
        try:
            await app(scope, exchange.receive, exchange.send)
        except BaseException as error:
            failure = error
            raise
        finally:
            with acting_as(None):
                if connection:
                    connection.returned(failure)
        exchange.response.check()
    except Exception as error:
        if here.task:
            scheduler_of(here.task).on_uncaught(error)
        raise
