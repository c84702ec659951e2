"""Adapts aiohttp's websocket client."""

from collections.abc import Callable
from typing import Any

from redrive.adapters import seams
from redrive.adapters.proxies import Method
from redrive.adapters.websockets.messages import Websocket, as_data, connecting, method, receiving
from redrive.scheduler.patching.patch import Patch

# The library's own methods that only call those which the proxy has.
_BORROWED = (
    *("send_json", "send_json_bytes", "receive_str", "receive_bytes", "receive_json"),
    *("__aiter__", "__anext__", "__aenter__", "__aexit__"),
)


def _closing(*, code: int = 1000, message: bytes = b"") -> dict[str, Any]:
    return {"code": int(code), "reason": message}


def _frame(message: bytes, opcode: int, compress: object = None) -> dict[str, Any]:
    return as_data(message) | {"opcode": int(opcode)}


def _message(message: bytes = b"") -> dict[str, Any]:
    return as_data(message)


class _Response(Websocket):
    """A proxy for a `ClientWebSocketResponse`."""

    _attributes = ("closed", "close_code", "protocol", "compress", "client_notakeover")
    receive = receiving("receive", is_async=True)
    send_str = method("send_str", "send", "write", as_data, is_async=True)
    send_bytes = method("send_bytes", "send", "write", as_data, is_async=True)
    send_frame = method("send_frame", "send", "write", _frame, is_async=True)
    ping = method("ping", "ping", "read", _message, is_async=True)
    pong = method("pong", "pong", "read", _message, is_async=True)
    close = method("close", "close", "write", _closing, is_async=True)
    exception = Method("instant")
    get_extra_info = Method("instant")

    def _data_in(self, message: Any) -> tuple[Any, Callable[[Any], Any]]:
        return message.data, lambda data: message._replace(data=data)


def _connecting(connect: Any) -> Any:
    async def connected(session: Any, url: Any, **options: Any) -> Any:
        if not (run := seams.agents_run()):
            return await connect(session, url, **options)
        own = options.get("headers") or {}
        headers = [*session.headers.items(), *(own.items() if hasattr(own, "items") else own)]
        whole = session._build_url(url).update_query(options.get("params") or {})
        request, proxy, attach = connecting(_Response, run, str(whole), headers)
        await seams.aask(request, lambda: connect(session, url, **options), attach)
        return proxy

    return connected


def adapt(client: Any, patch: Patch) -> None:
    patch.need(client.ClientSession, "_build_url")
    patch.wrap(client.ClientSession, "_ws_connect", _connecting)
    patch.then(setattr, _Response, "_poses_as", patch.get(client, "ClientWebSocketResponse"))
    for name in _BORROWED:
        if borrowed := getattr(client.ClientWebSocketResponse, name, None):
            patch.add(_Response, name, borrowed)
