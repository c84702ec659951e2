"""The viewer's detail pane for one event, and its views of sources and search results."""

import os
import re
from collections.abc import Iterator
from typing import Any

from redrive._catalog import text_search
from redrive._describe import views
from redrive._viewer import model_calls
from redrive._viewer.reading import Reading
from redrive._viewer.values import Shown, body, logged, shown
from redrive.engine.events.call_index import Exchange
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    ChunkEvent,
    Event,
    ExitEvent,
    OutcomeEvent,
    ResultEvent,
    SourceMark,
    StartEvent,
)

_SITE = re.compile(r"(.*):(\d{1,9}), in (.*)", re.DOTALL)
# These are shown in places of their own.
_APART = ("args", "sent", "value", "error", "traceback", "sources", "text")


def detail(reading: Reading, seq: int) -> dict[str, Any]:
    event = reading.event(seq)
    if isinstance(event, AnswerEvent):
        return detail(reading, event.call)
    found: dict[str, Any] = {"seq": seq, "fields": _fields(event)}
    if isinstance(event, CallEvent):
        return found | _call(reading, reading.exchange(seq))
    if len(pieces := reading.passages.get(seq, [])) > 1:
        return found | {"output": shown(reading.said(seq)), "passage": [pieces[0], pieces[-1]]}
    if isinstance(event, StartEvent):
        found["input"] = logged(event.args)
    if text := views.text_of(event):
        found["output"] = shown(text)
    return found | _answer(event)


def _fields(event: Event) -> dict[str, Any]:
    """The fields that the outline lacks. An export has them for every event, so simple ones go bare."""
    return {
        name: value
        if type(value) is str or (type(value) is int and abs(value) < 2**53)
        else shown(value, depth=0)
        for name, value in views.fields_of(event, without=_APART).items()
    }


def _answer(event: Event) -> dict[str, Any]:
    if isinstance(event, OutcomeEvent) and (error := event.error):
        chain = codec.to_json(event.traceback) if event.traceback else []
        frames = [[place[0], place[2], place[1]] for places in chain for place in places]
        return {"error": {"summary": error_summary(error), "value": logged(error), "frames": frames}}
    if isinstance(event, ExitEvent) and event.error is not None:
        return {"error": {"summary": str(event.error), "frames": []}}
    return {"output": logged(value)} if (value := getattr(event, "value", None)) else {}


def _call(reading: Reading, exchange: Exchange) -> dict[str, Any]:
    call, result = exchange.call, exchange.result
    found: dict[str, Any] = {"status": reading.status(exchange)}
    if site := _SITE.fullmatch(call.site):
        found["site"] = [site[1], int(site[2]), site[3]]
    if result:
        found |= {"ending": _fields(result), **_answer(result)}
    if views.is_http(call):
        found.pop("output", None)
        found["http"] = _http(exchange)
    else:
        found["input"] = logged(call.args)
        if exchange.chunks:
            found["chunks"] = [[chunk.seq, logged(chunk.value)] for chunk in exchange.chunks]
    if model := model_calls.described(exchange):
        found["model"] = model_calls.detail(reading, exchange, model)
    return found


def _http(exchange: Exchange) -> dict[str, Any]:
    request, reply = views.request_of(exchange.call), views.reply_of(exchange)
    head = codec.to_json(exchange.chunks[0].value) if exchange.chunks else {}
    details = codec.to_json(exchange.call.details) if exchange.call.details else {}
    return {
        "method": request.method,
        "url": request.url,
        "status": reply.status,
        "request": body(request.body),
        "response": body(reply.body),
        "request_headers": _headers(details),
        "response_headers": _headers(head),
        "sizes": [[chunk.seq, len(codec.decode(chunk.value))] for chunk in exchange.chunks[1:]],
    }


def _headers(holder: Any) -> Shown:
    match holder:
        case {"headers": list(pairs)}:
            return {"fields": [[str(name), shown(value)] for name, value in pairs]}
    return shown(holder)


def sources(reading: Reading) -> dict[str, Any]:
    """The project's files as they were, by the path that they had."""
    folder, files = reading.log.start.folder, {}
    for event in reading.whole(
        [each.seq for each in reading.events if isinstance(each, (StartEvent, SourceMark))]
    ):
        assert isinstance(event, (StartEvent, SourceMark))
        for kept in codec.to_json(event.sources).values():
            files[os.path.normpath(os.path.join(folder, kept["path"]))] = kept["text"]
    return {"folder": folder, "files": files}


def search(reading: Reading, text: str) -> list[int]:
    """The events that hold this text, in any case. A streamed reply counts as its result's."""
    wanted = {form.casefold() for form in text_search.forms(text)}
    texts = ("\n".join(_texts(reading, seq)).casefold() for seq in range(reading.last + 1))
    return [seq for seq, held in enumerate(texts) if any(form in held for form in wanted)]


def _texts(reading: Reading, seq: int) -> Iterator[str]:
    event = reading.event(seq)
    yield views.text_of(event)
    # A response's chunks are cut anywhere, so they count only once they are joined.
    if not (isinstance(event, ChunkEvent) and views.is_http(reading.call_answered_by(event))):
        yield from text_search.in_event(event)
    if isinstance(event, ResultEvent):
        yield from text_search.in_stream(reading.exchange(event.call))
    elif seq in reading.passages:
        yield str(reading.said(seq))
