"""Logs each response of OpenAI's Realtime and websocket Responses APIs as a model call, for reading.

The messages are what a replay uses. The model call is made of them when the response ends, inside the call
that received that end, and has the form of a request to the Responses API over HTTP.
"""

import json
import urllib.parse
from typing import Any

from redrive.adapters.providers.lenient_json import Object, obj, parse
from redrive.adapters.providers.routes import OVER_WEBSOCKET, find_route
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import begin

_ENDS = ("response.done", "response.completed", "response.incomplete", "response.failed")
_HEAD = {"status": 200, "headers": [["content-type", "application/json"]]}


class ModelCalls:
    """Follows the events on one websocket. Its methods are called by the bodies of calls."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._is_a_models = find_route(OVER_WEBSOCKET, url) is not None
        parts = urllib.parse.urlsplit(url)
        self._path, query = parts.path, dict(urllib.parse.parse_qsl(parts.query))
        # What holds for every response, and what is new since the last. The provider keeps the rest.
        self._session: Object = {"model": query.get("model") or query.get("deployment")}
        self._items: list[Any] = []
        self._asked: list[Object] = []

    def sent(self, data: Any) -> None:
        if not (self._is_a_models and isinstance(data, str | bytes)):
            return
        event = obj(parse(data if isinstance(data, str) else data.decode(errors="replace")))
        match event.pop("type", None):
            case "session.update":
                self._session |= obj(event.get("session"))
            case "conversation.item.create":
                self._items.append(event.get("item"))
            case "response.create":
                event.pop("event_id", None)
                self._asked.append(self._request() | obj(event.get("response", event)))

    def _request(self) -> Object:
        items, self._items = self._items, []
        return self._session | {"input": items}

    def received(self, data: bytes) -> None:
        if not (self._is_a_models and any(f'"{end}"'.encode() in data for end in _ENDS)):
            return
        event = obj(parse(data.decode(errors="replace")))
        if event.get("type") not in _ENDS:
            return
        # A server that listens for speech answers unasked.
        request = self._asked.pop(0) if self._asked else self._request()
        request["model"] = request["model"] or obj(event.get("response")).get("model") or "unknown"
        args = {"method": OVER_WEBSOCKET, "url": self.url, "body": json.dumps(request).encode()}
        if call := begin("model", f"{OVER_WEBSOCKET} {self._path}", "read", lambda: args, {"headers": []}):
            for answer in (Chunk(_HEAD), Chunk(data), None):
                call.ask(lambda answer=answer: answer)  # type: ignore[misc]
