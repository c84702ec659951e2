"""The adapter for mcp 1, whose session reads the transport and runs the callbacks in one loop.

So there are two sessions. The agent's reads its messages from the inbox. The world's has the real streams,
and sends the requests.
"""

import functools
import inspect
import logging
from collections.abc import AsyncGenerator
from typing import Any, Self

import anyio
import attrs
from anyio.streams.memory import MemoryObjectStreamStatistics

from redrive.adapters.frameworks.mcp.connection import (
    Channel,
    Listener,
    Stream,
    ask,
    is_agent,
    route_of,
    set_route,
)
from redrive.scheduler.patching.patch import Patch

_logger = logging.getLogger("mcp.client")


@attrs.frozen
class _Classes:
    """The SDK's classes that the relay needs."""

    session: Any
    envelope: Any
    message: Any


def adapt(package: Any, patch: Patch) -> None:
    base = patch.get(patch.module("mcp.shared.session"), "BaseSession")
    classes = _Classes(
        patch.get(package, "ClientSession"),
        patch.get(patch.module("mcp.shared.message"), "SessionMessage"),
        patch.get(patch.module("mcp.types"), "JSONRPCMessage"),
    )
    patch.need_parameters(base.__init__, "read_stream", "write_stream", "read_timeout_seconds")
    patch.need_parameters(classes.session.__init__, "read_timeout_seconds", "message_handler")
    patch.need_parameters(patch.get(base, "send_request"), "request", "result_type", "progress_callback")
    patch.need_parameters(patch.get(base, "send_notification"), "notification")
    patch.wrap(base, "__init__", functools.partial(_with_stand_ins, classes))
    patch.wrap(base, "send_request", _request_as_call)
    patch.wrap(base, "send_notification", _notification_as_call)


def _with_stand_ins(classes: _Classes, init: Any) -> Any:
    signature = inspect.signature(init)

    def __init__(session: Any, read_stream: Any, write_stream: Any, *args: Any, **kwargs: Any) -> None:
        if is_agent() and isinstance(read_stream, Stream):
            given = signature.bind(session, read_stream, write_stream, *args, **kwargs).arguments
            relay = _Relay(classes, read_stream, write_stream, given.get("read_timeout_seconds"))
            read_stream = write_stream = _StandIn(relay)
            set_route(session, Channel(relay))
        else:
            set_route(session, Channel.without_connection())
        init(session, read_stream, write_stream, *args, **kwargs)

    return __init__


class _AsSent:
    """A result type that keeps the server's JSON, which is what the log has in mcp 2 as well."""

    model_validate = dict


def _request_as_call(send: Any) -> Any:
    signature = inspect.signature(send)

    async def send_request(session: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any) -> Any:
        route = route_of(session)
        call = route.begin(*_method_and_params(request))
        if call is None:
            return await send(_sender(session), request, result_type, *args, **kwargs)
        bound = signature.bind(session, request, _AsSent, *args, **kwargs)
        if route.listener and not call.inner and (on_progress := bound.arguments.get("progress_callback")):
            bound.arguments["progress_callback"] = route.listener.relayed(on_progress)
        result = await call.aask(lambda: send(_sender(session), *bound.args[1:], **bound.kwargs))
        return result_type.model_validate(result)

    return send_request


def _notification_as_call(send: Any) -> Any:
    async def send_notification(session: Any, notification: Any, *args: Any, **kwargs: Any) -> None:
        async def body() -> None:
            await send(_sender(session), notification, *args, **kwargs)

        call = route_of(session).begin(*_method_and_params(notification))
        await (call.aask(body) if call else body())

    return send_notification


def _sender(session: Any) -> Any:
    relay = route_of(session).listener
    return relay.worlds_session if relay else session


def _as_json(model: Any) -> Any:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


def _method_and_params(message: Any) -> tuple[str, Any]:
    fields = _as_json(message)
    return fields["method"], fields.get("params")


class _Relay(Listener):
    """Passes messages between the two sessions."""

    def __init__(self, classes: _Classes, incoming: Stream, outgoing: Any, timeout: Any) -> None:
        super().__init__(incoming.connection)
        self._classes, self._incoming, self._outgoing, self._timeout = classes, incoming, outgoing, timeout
        # The methods of the server's requests that await a reply, by id.
        self._asked: dict[Any, str] = {}
        self._take: Any = None

    @functools.cached_property
    def worlds_session(self) -> Any:
        async def on_message(message: Any) -> None:
            if isinstance(message, Exception):
                self.inbox.put("error", message)

        return self._classes.session(
            self._answers, self._outgoing, read_timeout_seconds=self._timeout, message_handler=on_message
        )

    @functools.cached_property
    def _answers(self) -> "_Pipe":
        return _Pipe(self._sorted())

    async def _sorted(self) -> AsyncGenerator[Any]:
        """Gives the world's session what belongs to its requests, and puts the rest in the inbox."""
        async with self._incoming:
            async for item in self._incoming:
                if isinstance(item, Exception):
                    yield item
                elif method := getattr(item.message.root, "method", None):
                    if method == "notifications/progress":
                        yield item
                    self.inbox.put("message", _as_json(item.message))
                else:
                    await self.inbox.drained()
                    yield item
        await self.inbox.drained()

    async def _receive(self) -> None:
        async with self.worlds_session:
            self.inbox.wake()
            await self._answers.closed.wait()

    async def next_message(self) -> Any:
        """The next message for the agent's session. It takes one at a time, so callbacks keep their order."""
        self._take = self._take or await self.start(self._receive)
        while chunk := await self._take():
            kind, *message = chunk.value
            if kind == "error":
                return message[0]
            if kind == "message":
                if "id" in (fields := message[0]):
                    self._asked[fields["id"]] = fields["method"]
                return self._classes.envelope(self._classes.message.model_validate(fields))
            try:
                await self.report_progress(*message)
            except Exception as error:
                _logger.error("Progress callback raised an exception: %s", error)
        raise StopAsyncIteration

    async def reply(self, item: Any) -> None:
        fields = _as_json(item.message)
        if "method" in fields:
            # It has not come through `send_request`, so it is a leak.
            await self._outgoing.send(item)
            return
        name = f"reply to {self._asked.pop(fields['id'], 'a request')}"
        await ask(
            name, lambda: self._outgoing.send(item), {"reply": fields.get("result", fields.get("error"))}
        )


class _Pipe:
    """The read stream of the world's session."""

    def __init__(self, items: AsyncGenerator[Any]) -> None:
        self._items, self.closed = items, anyio.Event()

    def __aiter__(self) -> AsyncGenerator[Any]:
        return self._items

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.closed.set()
        await self._items.aclose()


class _StandIn:
    """Both streams of the agent's session."""

    def __init__(self, relay: _Relay) -> None:
        self._relay, self._is_open = relay, True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await self._relay.next_message()

    async def send(self, item: Any) -> None:
        await self._relay.reply(item)

    def statistics(self) -> MemoryObjectStreamStatistics:
        """Clients look at this to tell whether the server has gone."""
        return MemoryObjectStreamStatistics(0, 0, int(self._is_open), int(self._is_open), 0, 0)

    async def aclose(self) -> None:
        self._is_open = False
        self._relay.inbox.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()
