"""The proxy that an agent holds for a websocket, whose messages are calls."""

import urllib.parse
from collections.abc import Callable, Iterable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.http import headers as header_rules
from redrive.adapters.proxies import Remote, attach, real_of
from redrive.adapters.seams import Request
from redrive.adapters.websockets.model_calls import ModelCalls
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Effect, current_body
from redrive.engine.run.streams import LoggedStream
from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.streams.cutting import SWALLOWED
from redrive.engine.secrets.streams.scanner import as_kind
from redrive.scheduler.task import acting_as


class Messages:
    """What a run knows of one websocket."""

    def __init__(self, run: ActiveRun, url: str) -> None:
        self.run_id = run.id
        self.label = (
            f"websocket {urllib.parse.urlsplit(url).path or '/'} ({seams.connection_name('websocket')})"
        )
        self.received = 0
        self.stream = LoggedStream(run.streams, f"what came on {self.label}", is_text=True)
        self.model_calls = ModelCalls(url)

    def request(self, verb: str, effect: Effect, args: Any) -> Request:
        return Request("message", f"{self.label} {verb}", effect, args, channel=self.label)

    def to_log(self, data: Any, wrapped: Callable[[Any], Any]) -> Any:
        """The log's copy of a message. A model may spell out a secret over several."""
        call = current_body()
        if not (call and data and isinstance(data, str | bytes)):
            return wrapped(data)
        text = to_bytes(data)
        # One JSON object a line is a form whose deltas the search can follow.
        end = b"\n" if text.startswith(b"{") else b""
        if not (end or isinstance(data, str)):
            return wrapped(data)

        def fields(texts: list[bytes]) -> dict[str, Any]:
            return {
                "value": wrapped(as_kind(type(data), texts[0].removesuffix(end))) if texts[0] else SWALLOWED
            }

        logged = fields(self.stream.feed(call.seq, [text + end], fields))["value"]
        self.model_calls.received(text)
        return logged


class Websocket(Remote):
    """The base of the proxies. Outside its own run, one only passes its methods on."""

    _type = "message"
    _messages: Messages

    def _own(self) -> Messages | None:
        run = seams.agents_run()
        if run and run.id != self._messages.run_id:
            vars(self)["_messages"] = messages = Messages(run, self._messages.model_calls.url)
            run.leak(f"using {self._label}, which another run opened", "open one for each run")
            return messages
        return self._messages if run else None

    def _data_in(self, message: Any) -> tuple[Any, Callable[[Any], Any]]:
        """A received message's text or bytes, and how to make the same message with others."""
        return message, lambda data: data


def connecting(
    kind: type[Websocket], run: ActiveRun, url: str, headers: Iterable[tuple[Any, Any]]
) -> tuple[Request, Websocket, Callable[[Any], None]]:
    """The request to connect, the agent's proxy, and the `pack` that puts the real one behind that."""
    messages = Messages(run, url)
    proxy = kind(messages.label)
    vars(proxy)["_messages"] = messages
    with acting_as(None):
        hidden = header_rules.hide_in_request(run.secrets, header_rules.as_text(headers))
    request = messages.request("connect", "read", {"url": url})
    details = {"headers": list(map(list, hidden))}
    return request._replace(details=details), proxy, lambda real: attach(proxy, real)


def _calling(proxy: Websocket, name: str, args: Any, kwargs: Any) -> Callable[[], Any]:
    return lambda: getattr(real_of(proxy), name)(*args, **kwargs)


def method(name: str, verb: str, effect: Effect, logged: Callable[..., Any], *, is_async: bool) -> Any:
    """A proxy's method that is a call. `logged` is passed its arguments, and gives those to compare."""

    def plan(messages: Messages, args: Any, kwargs: Any) -> tuple[Request, seams.Convert]:
        compared = logged(*args, **kwargs)

        def pack(result: Any) -> Any:
            messages.model_calls.sent(compared.get("data"))
            return result

        return messages.request(verb, effect, compared), pack

    def plain(proxy: Websocket, *args: Any, **kwargs: Any) -> Any:
        body = _calling(proxy, name, args, kwargs)
        if not (messages := proxy._own()):
            return body()
        request, pack = plan(messages, args, kwargs)
        return seams.ask(request, body, pack)

    async def awaited(proxy: Websocket, *args: Any, **kwargs: Any) -> Any:
        body = _calling(proxy, name, args, kwargs)
        if not (messages := proxy._own()):
            return await body()
        request, pack = plan(messages, args, kwargs)
        return await seams.aask(request, body, pack)

    return awaited if is_async else plain


def receiving(name: str, *, is_async: bool) -> Any:
    """A proxy's method that gives the next message."""

    def plan(proxy: Websocket, messages: Messages) -> tuple[Request, seams.Convert]:
        request = messages.request("receive", "read", {"nth": messages.received + 1})
        return request, lambda message: messages.to_log(*proxy._data_in(message))

    def plain(proxy: Websocket, *args: Any, **kwargs: Any) -> Any:
        body = _calling(proxy, name, args, kwargs)
        while messages := proxy._own():
            request, pack = plan(proxy, messages)
            message = seams.ask(request, body, pack)
            messages.received += 1
            if message is not SWALLOWED:
                return message
        return body()

    async def awaited(proxy: Websocket, *args: Any, **kwargs: Any) -> Any:
        body = _calling(proxy, name, args, kwargs)
        while messages := proxy._own():
            request, pack = plan(proxy, messages)
            message = await seams.aask(request, body, pack)
            messages.received += 1
            if message is not SWALLOWED:
                return message
        return await body()

    return awaited if is_async else plain


def as_data(data: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments to compare of a method that sends its first."""
    return {"data": bytes(data) if isinstance(data, bytearray | memoryview) else data}
