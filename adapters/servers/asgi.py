"""An ASGI request or websocket as a run's agent."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
import attrs

from redrive.adapters.http import headers
from redrive.adapters.servers import left_behind
from redrive.adapters.servers.responses import Response
from redrive.engine.run import waits
from redrive.engine.run.calls import Call, begin
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler.task import here

Message = dict[str, Any]
App = Callable[..., Awaitable[None]]
# The rest of a scope is the server's or a middleware's own.
_LOGGED = (
    *("type", "asgi", "http_version", "method", "scheme", "path", "raw_path", "query_string", "root_path"),
    *("client", "server", "subprotocols", "extensions"),
)


@attrs.frozen
class Client:
    """The server's side of one connection. A replay has none."""

    receive: Callable[[], Awaitable[Message]]
    send: Callable[[Message], Awaitable[None]]


def scope_to_log(scope: Mapping[str, Any], secrets: Secrets) -> dict[str, Any]:
    hidden = headers.hide_in_request(secrets, headers.as_text(scope.get("headers", ())))
    logged = {name: scope[name] for name in _LOGGED if name in scope}
    return logged | {"headers": [list(each) for each in hidden], "state": "state" in scope}


def scope_from_log(logged: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, Any]:
    """`state` is what the lifespan left for each request."""
    scope = {name: each for name, each in logged.items() if name != "state"}
    scope["headers"] = [(name.encode("latin-1"), each.encode("latin-1")) for name, each in logged["headers"]]
    return scope | ({"state": dict(state)} if logged["state"] else {})


def title_of(scope: Mapping[str, Any]) -> str:
    return f"{scope.get('method', 'websocket')} {scope['path']}"


class Exchange:
    """The `receive` and `send` that the app is given. `number` tells apart the requests of one run."""

    def __init__(self, client: Client | None, number: int | None = None) -> None:
        self.response = Response()
        # The beginning of what the client has sent.
        self.received: list[bytes] = []
        self._client, self._args = client, {} if number is None else {"request": number}
        self._body: LoggedStream | None = None
        self._completed: anyio.Event | None = None

    async def serve(self, app: App, scope: Message, returned: Callable[[BaseException | None], None]) -> int:
        """The agent of a run for one request. `returned` hears when the app has, and of its error."""
        try:
            await app(scope, self.receive, self.send)
        except Exception as error:
            returned(error)
            await left_behind.await_them()
            raise
        returned(None)
        await left_behind.await_them()
        return self.response.check()

    async def receive(self) -> Message:
        own: list[Message] = []

        async def body() -> Message:
            assert self._client
            own.append(await self._client.receive())
            return self._to_log(own[0], call) if call else own[0]

        call = begin("input", "receive", "read", lambda: self._args)
        message: Message = await (call.aask(body) if call else body())
        if own:
            return own[0]
        if message.pop("after_response", False) and not self.response.is_complete:
            # In another order, or beside a live model, the client must not seem to leave half way.
            self._completed = self._completed or anyio.Event()
            await self._completed.wait()
        return message

    def _to_log(self, message: Message, call: Call) -> Message:
        if message["type"] == "http.disconnect" and self.response.is_complete:
            return {**message, "after_response": True}
        if message["type"] != "http.request" or call.inner:
            return message
        data, is_last = bytes(message.get("body", b"")), not message.get("more_body")
        self.received = self.received or [data]
        if is_last and self._body is None:
            return {**message, "body": data}
        # A credential may be cut between two pieces.
        self._body = self._body or LoggedStream(call.run.streams, "the request's body", has_events=False)
        [safe] = self._body.feed(
            call.seq, [data], lambda texts: {"value": {**message, "body": texts[0]}}, is_last=is_last
        )
        return {**message, "body": safe}

    async def send(self, message: Message) -> None:
        self._log(message)
        client = self._client
        if task := here.task:
            await waits.for_the_world(task, "the client", lambda: _awaited(client, message))
        elif client:
            await client.send(message)

    def _log(self, message: Message) -> None:
        response = self.response
        match message.get("type", "").partition("."):
            case (_, _, "response.start" | "http.response.start"):
                response.head(message["status"], message.get("headers") or ())
            case (_, _, "response.body" | "http.response.body"):
                response.body(message.get("body", b""))
                response.is_complete = not message.get("more_body")
                if response.is_complete and self._completed:
                    self._completed.set()
            case ("websocket", _, "accept"):
                response.head(101, message.get("headers") or ())
            case ("websocket", _, "send" | "close"):
                response.message({name: each for name, each in message.items() if each is not None})


async def _awaited(client: Client | None, message: Message) -> None:
    assert client
    await client.send(message)
