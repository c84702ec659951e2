"""The wrapper of a live ASGI app. Each run is a guest on the server's loop, in a task of its own."""

import contextvars
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from redrive._hosting import naming
from redrive._hosting.service import HEADER, Begun, Request, Service, Wrapper, leave_other_runs
from redrive.adapters.servers import asgi
from redrive.adapters.servers.asgi import App, Client, Exchange, Message
from redrive.adapters.servers.lifespan import Lifespan
from redrive.engine.program import served_agent
from redrive.engine.run.answers import Answer
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.serving.notifier import Notifier
from redrive.scheduler import real
from redrive.scheduler.task import acting_as, here
from redrive.store.writing import background

Send = Callable[[Message], Awaitable[None]]
_HEADS = ("http.response.start", "websocket.accept", "websocket.http.response.start")


def with_header(send: Send, run: str) -> Send:
    def sending(message: Message) -> Awaitable[None]:
        if message["type"] in _HEADS:
            message = {
                **message,
                "headers": [*(message.get("headers") or ()), (HEADER.encode(), run.encode())],
            }
        return send(message)

    return sending


class Recorded(Wrapper):
    """An ASGI app that records another."""

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        kind, service = scope["type"], self._service
        if here.task is None:
            leave_other_runs()
            is_wanted = service.wants(scope["path"]) if "path" in scope else service.selection.sample
            if is_wanted and naming.name_app(service, "asgi", (self, self.app, scope.get("app"))):
                if kind == "lifespan":
                    return await self._start_up(scope, Client(receive, send))
                if begun := self._begin("request", functools.partial(self._describe, scope)):
                    client = Client(receive, with_header(send, begun.run.id))
                    return await _Request(service, begun, Exchange(client)).serve(self.app, scope)
        await self.app(scope, receive, send)
        return None

    def _begin(self, stage: str, describe: Callable[[Secrets], Request]) -> Begun | None:
        if trio.lowlevel.in_trio_task():
            return self._service.begin(stage, describe, "trio", trio.current_time() - real.monotonic())
        return self._service.begin(stage, describe, "asyncio")

    def _describe(self, scope: Message, secrets: Secrets) -> Request:
        logged = asgi.scope_to_log(scope, secrets)
        return Request(
            asgi.title_of(scope), [logged], self._service.selection.tags_for(scope["path"], logged["headers"])
        )

    async def _start_up(self, scope: Message, client: Client) -> None:
        notifier, endings = Notifier(), list[BaseException | None]()

        async def end_run(ending: Answer) -> None:
            if begun:
                self._service.end_startup(begun, ending, is_wanted=life.is_supported)

        async def lifespan() -> None:
            try:
                await life.lifespan(self.app, scope)
                endings.append(None)
            except GeneratorExit:
                raise
            except BaseException as error:
                endings.append(error)
            notifier.notify()

        async def send(message: Message) -> None:
            # The server may end its process by a signal next.
            background.commit_all()
            await client.send(message)

        life = Lifespan(Client(client.receive, send), end_run)
        await client.receive()
        if not (begun := self._begin("lifespan", lambda secrets: Request("lifespan", ()))):
            return await life.lifespan(self.app, scope)
        contextvars.copy_context().run(begun.run.visit, lifespan)
        await notifier.until(lambda: endings)
        if error := endings.pop():
            raise error


class _Request:
    """The server's side of one recorded request. It is the `Audience` of the run's first task."""

    def __init__(self, service: Service, begun: Begun, exchange: Exchange) -> None:
        self._service, self._begun, self._exchange = service, begun, exchange
        self._notifier = Notifier()
        self._error: BaseException | None = None
        self._has_returned = self._has_ended = self._is_closed = False

    async def serve(self, app: App, scope: Message) -> None:
        run = self._begun.run
        agent = functools.partial(self._exchange.serve, app, scope, self._returned)
        contextvars.copy_context().run(
            run.visit, functools.partial(served_agent.first_task, "request", agent, self)
        )
        try:
            await self._notifier.until(lambda: self._has_returned)
        except GeneratorExit:
            raise
        except BaseException:
            run.source.disconnect(lambda: None)
            await self._notifier.surely_until(lambda: self._has_returned)
            raise
        if self._error:
            try:
                raise self._error
            finally:
                self._error = None
        # The client has its answer. This only lets whoever called the app open the run.
        await self._notifier.surely_until(lambda: self._is_closed or not self._has_ended)

    def _returned(self, error: BaseException | None) -> None:
        if not self._has_returned:
            self._has_returned, self._error = True, error
            with acting_as(None):
                self._notifier.notify()

    def yielded(self, item: Any) -> None:
        raise AssertionError("an app is no generator")

    def on_disconnect(self, stop: Callable[[], object]) -> None:
        self._begun.run.on_disconnect(stop)

    def finish(self, ending: Answer) -> None:
        self._has_ended = True
        self._returned(ending.error)
        self._service.end(self._begun, ending, self._exchange.received, self._closed)

    def _closed(self) -> None:
        self._is_closed = True
        self._notifier.notify()
