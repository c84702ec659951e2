"""One event in full. A call comes with its chunks and its result."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from redrive._catalog import text_search
from redrive._describe import views
from redrive._viewer import model_calls
from redrive._viewer.reading import Reading
from redrive._viewer.values import Shown, body, logged, shown
from redrive.engine.logs.history import Exchange
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import Encoded, Event

_SITE = re.compile(r"(.*):(\d{1,9}), in (.*)", re.DOTALL)
# These are shown in places of their own.
_APART = ("args", "sent", "value", "error", "traceback", "sources", "text")


def detail(reading: Reading, seq: int) -> dict[str, Any]:
    event = reading.event(seq)
    if event.kind in ("chunk", "result"):
        return detail(reading, event.data["call"])
    found: dict[str, Any] = {"seq": seq, "fields": _fields(event)}
    if event.kind == "call":
        return found | _call(reading, reading.exchange(seq))
    if len(pieces := reading.passages.get(seq, [])) > 1:
        return found | {"output": shown(reading.said(seq)), "passage": [pieces[0], pieces[-1]]}
    if event.kind == "start":
        found["input"] = logged(event.data["args"])
    if isinstance(text := event.data.get("text"), str):
        found["output"] = shown(text)
    return found | _answer(event.data)


def _fields(event: Event) -> dict[str, Any]:
    """Those that the outline lacks. An export has them for every event, so the commonest go bare."""
    plain = {
        name: codec.to_json(value) if isinstance(value, Encoded) else value
        for name, value in event.data.items()
        if name not in _APART
    }
    return {
        name: value
        if type(value) is str or (type(value) is int and abs(value) < 2**53)
        else shown(value, depth=0)
        for name, value in plain.items()
    }


def _answer(data: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(error := data.get("error"), Encoded):
        chain = codec.to_json(data["traceback"]) if "traceback" in data else []
        frames = [[place[0], place[2], place[1]] for places in chain for place in places]
        return {"error": {"summary": error_summary(error), "value": logged(error), "frames": frames}}
    if error is not None:
        return {"error": {"summary": str(error), "frames": []}}
    return {"output": logged(data["value"])} if "value" in data else {}


def _call(reading: Reading, exchange: Exchange) -> dict[str, Any]:
    call, result = exchange.call, exchange.result
    found: dict[str, Any] = {"status": reading.status(exchange)}
    if site := _SITE.fullmatch(call.data["site"]):
        found["site"] = [site[1], int(site[2]), site[3]]
    if result:
        found |= {"ending": _fields(result), **_answer(result.data)}
    if views.is_http(call):
        found.pop("output", None)
        found["http"] = _http(exchange)
    else:
        found["input"] = logged(call.data["args"])
        if exchange.chunks:
            found["chunks"] = [[chunk.seq, logged(chunk.data["value"])] for chunk in exchange.chunks]
    if model := model_calls.described(exchange):
        found["model"] = model_calls.detail(reading, exchange, model)
    return found


def _http(exchange: Exchange) -> dict[str, Any]:
    request, reply = views.request_of(exchange.call), views.reply_of(exchange)
    head = codec.to_json(exchange.chunks[0].data["value"]) if exchange.chunks else {}
    details = codec.to_json(exchange.call.data["details"]) if "details" in exchange.call.data else {}
    return {
        "method": request.method,
        "url": request.url,
        "status": reply.status,
        "request": body(request.body),
        "response": body(reply.body),
        "request_headers": _headers(details),
        "response_headers": _headers(head),
        "sizes": [[chunk.seq, len(codec.decode(chunk.data["value"]))] for chunk in exchange.chunks[1:]],
    }


def _headers(holder: Any) -> Shown:
    match holder:
        case {"headers": list(pairs)}:
            return {"fields": [[str(name), shown(value)] for name, value in pairs]}
    return shown(holder)


def sources(reading: Reading) -> dict[str, Any]:
    """The project's files as they were, by the path that they had."""
    folder = reading.log.start.data["folder"]
    holders = [
        each.seq for each in reading.events if each.kind == "start" or each.data.get("type") == "source"
    ]
    files = {}
    for event in reading.whole(holders):
        for kept in codec.to_json(event.data["sources"]).values():
            files[os.path.normpath(os.path.join(folder, kept["path"]))] = kept["text"]
    return {"folder": folder, "files": files}


def search(reading: Reading, text: str) -> list[int]:
    """The events that hold this text, in any case. A streamed reply counts as its result's."""
    wanted = {form.casefold() for form in text_search.forms(text)}
    texts = ("\n".join(_texts(reading, seq)).casefold() for seq in range(reading.last + 1))
    return [seq for seq, held in enumerate(texts) if any(form in held for form in wanted)]


def _texts(reading: Reading, seq: int) -> Iterator[str]:
    event = reading.event(seq)
    yield str(event.data.get("text", ""))
    # A response's chunks are cut anywhere, so they count only once they are joined.
    if event.kind != "chunk" or not views.is_http(reading.events[event.data["call"]]):
        yield from text_search.in_event(event)
    if event.kind == "result":
        yield from text_search.in_stream(reading.exchange(event.data["call"]))
    elif seq in reading.passages:
        yield str(reading.said(seq))
