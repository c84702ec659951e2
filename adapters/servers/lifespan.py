"""An ASGI app's lifespan as a start-up run, which ends as soon as the app says that it is ready."""

from collections.abc import Awaitable, Callable

import anyio

from redrive.adapters.servers.asgi import App, Client, Message
from redrive.engine.program.hosting import FailedRequest
from redrive.engine.run.answers import Answer


def new_scope() -> Message:
    return {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": {}}


class Lifespan:
    """The agent of that run. Its task lives on: in the world, or in a replay never to take another step."""

    def __init__(self, client: Client | None, end_run: Callable[[Answer], Awaitable[None]]) -> None:
        """The server's first message has been taken already."""
        self._client, self._end_run = client, end_run
        # An app that never asks for that message has no lifespan.
        self.is_supported = self._has_ended = False

    async def lifespan(self, app: App, scope: Message) -> None:
        try:
            await app(scope, self._receive, self._send)
        except GeneratorExit:
            raise
        except BaseException as error:
            await self._end(Answer("error", {}, error=error))
            raise
        await self._end(Answer("ok", {}))

    async def _end(self, ending: Answer) -> None:
        if not self._has_ended:
            self._has_ended = True
            await self._end_run(ending)

    async def _receive(self) -> Message:
        if not self.is_supported:
            self.is_supported = True
            return {"type": "lifespan.startup"}
        if self._client is None:
            await anyio.sleep_forever()
        assert self._client
        return await self._client.receive()

    async def _send(self, message: Message) -> None:
        if message["type"] == "lifespan.startup.failed":
            why = "".join(message.get("message", "").strip().splitlines()[-1:])
            await self._end(Answer("error", {}, error=FailedRequest(f"The app could not start: {why}")))
        await self._end(Answer("ok", {}))
        if self._client:
            await self._client.send(message)
