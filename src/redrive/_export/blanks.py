"""What takes the place of a withheld piece. It keeps the shape of an event, so every reader can show it."""

import urllib.parse
from collections.abc import Iterator
from typing import Any

from redrive._describe import views
from redrive._export.pieces import Piece, start_kind
from redrive.adapters import providers
from redrive.engine.history import Exchange
from redrive.store import codec
from redrive.store.events import WITHHELD, Encoded, Event

Fields = dict[str, Any]

_VALUE = codec.encode(WITHHELD)
# Their names come from the code. Any other call or read may be named after a path or a key.
_NAMED_BY_CODE = ("tool", "model", "mcp", "input", "environment", "value")


def blanks(piece: Piece) -> Iterator[tuple[int, Fields]]:
    """For each event of the piece, its number and the fields to put in place of its own."""
    if piece.events[0].kind == "start":
        yield 0, _start(piece.events[0], piece.kind)
        return
    special = _http(piece.exchange) if piece.exchange and views.is_http(piece.exchange.call) else {}
    for event in piece.events:
        yield event.seq, _event(event) | special.get(event.seq, {})


def _start(start: Event, kind: str) -> Fields:
    is_function = start.data["entry"]["kind"] == "function"
    fields = {
        "args": codec.encode({"args": [WITHHELD], "kwargs": {}} if is_function else [WITHHELD]),
        "sources": codec.encode({}),
        "folder": WITHHELD,
        "environment": codec.encode({}),
        "tags": dict.fromkeys(start.data["tags"], WITHHELD),
        "finding": start.data.get("finding", {}) | {"error": WITHHELD},
    }
    own = (name for name, value in start.data.items() if value and start_kind(name, value) == kind)
    return {name: fields.get(name, _VALUE) for name in own}


def _event(event: Event) -> Fields:
    data = event.data
    # A traceback is only places, and holds no text.
    fields: Fields = {
        name: _VALUE for name, value in data.items() if isinstance(value, Encoded) and name != "traceback"
    }
    if "error" in fields:
        fields["error"] = codec.blank_error(data["error"], WITHHELD)
    if "sources" in fields:
        fields["sources"] = codec.encode({})
    if "text" in data:
        fields["text"] = WITHHELD
    if isinstance(data.get("tags"), dict):
        fields["tags"] = dict.fromkeys(data["tags"], WITHHELD)
    if event.kind == "read" and data["source"].partition(" ")[0] not in _NAMED_BY_CODE:
        fields["source"] = _first_word(data["source"])
    if event.kind == "call" and data["type"] not in _NAMED_BY_CODE:
        fields["name"] = _first_word(data["name"])
    if event.kind == "call" and data["type"] == "model" and not views.is_http(event):
        model = views.describe_model(event) or {}
        fields["details"] = codec.encode({"model": model["requested_model"]})
    return {
        name: value for name, value in fields.items() if name not in ("name", "source") or value != data[name]
    }


def _first_word(name: str) -> str:
    return f"{name.partition(' ')[0]} {WITHHELD}" if " " in name else name


def _http(exchange: Exchange) -> dict[int, Fields]:
    call, reply = exchange.call, views.reply_of(exchange)
    request = views.request_of(call)
    model = views.describe_model(call, reply)
    scheme, _, rest = request.url.partition("://")
    path = urllib.parse.urlsplit(request.url).path if model else f"/{WITHHELD}"
    host = rest.replace("?", "/").partition("/")[0].rpartition("@")[2]
    body = providers.withhold(model) if model else WITHHELD.encode()
    args = codec.encode({"method": request.method, "url": f"{scheme}://{host}{path}", "body": body})
    fields = {call.seq: {name: args for name in ("args", "sent") if name in call.data}}
    values = iter([{"status": reply.status, "headers": []}, WITHHELD.encode()])
    return fields | {chunk.seq: {"value": codec.encode(next(values, b""))} for chunk in exchange.chunks}
