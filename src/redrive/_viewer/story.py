"""The viewer's story of a run, for a reader who is no engineer: what the agent was asked, saw, decided and
did.
"""

from collections.abc import Iterator
from typing import Any

from redrive._describe import timeline, views
from redrive._viewer import model_calls
from redrive._viewer.outline import clipped, is_aside, question
from redrive._viewer.reading import Reading
from redrive._viewer.values import Shown, body, shown
from redrive.engine.events.call_index import Exchange
from redrive.engine.run.divergence import error_summary
from redrive.store import codec
from redrive.store.events import (
    AmendedMark,
    CallEvent,
    EndEvent,
    Event,
    Mark,
    MarkType,
    OutcomeEvent,
    OutputMark,
    ResultEvent,
    StartEvent,
    WakeEvent,
    YieldMark,
)
from redrive.store.writing.amending import events_named

# `verb` says what sort it is, and `seq` is the event that tells it in full.
Entry = dict[str, Any]
_PAGE, _LONGEST, _LONGEST_DATA = 200, 1200, 200


def story(reading: Reading, first: int) -> dict[str, Any]:
    """A page of entries, and the event at which the next begins."""
    entries: list[Entry] = []
    for event in reading.events[first:]:
        if len(entries) >= _PAGE:
            return {"entries": _brief(entries), "next": event.seq}
        for entry in _entries(reading, event):
            call = reading.call_of(event.seq)
            entries.append({"seq": event.seq, "who": reading.speakers.of(call) if call else None, **entry})
    return {"entries": _brief(entries), "next": None}


def _entries(reading: Reading, event: Event) -> Iterator[Entry]:
    match event:
        case StartEvent() if (given := question(reading.log.start)) is not None:
            yield {"verb": "asked", "input": shown(given)}
        case CallEvent() if not is_aside(event):
            if event.type == "model":
                yield from _questions(reading, reading.exchange(event.seq))
            if event.type != "model" or event.effect == "write":
                yield _action(reading, reading.exchange(event.seq))
        case ResultEvent() if (call := reading.call_answered_by(event)).type == "model" and not is_aside(
            call
        ):
            yield _decision(reading.exchange(call.seq))
        case YieldMark() | OutputMark(stream="stdout"):
            if event.call is None and not reading.is_continuation(event.seq):
                yield {"verb": "said", "output": shown(reading.said(event.seq))}
        case WakeEvent() if event.cancel:
            yield {"verb": "note", "name": "left"}
        case Mark() if event.type in (*MarkType.NOTES, MarkType.DEADLOCK, MarkType.RESUME):
            yield {"verb": "note", "name": event.type, "output": shown(views.text_of(event))}
        case AmendedMark():
            yield {"verb": "note", "name": event.type, "output": shown(f"In {events_named(event.events)}.")}
        case EndEvent() if isinstance(end := reading.event(event.seq), EndEvent):
            yield {"verb": "ended", "status": end.outcome, **_outcome(end, end.outcome)}


def _questions(reading: Reading, exchange: Exchange) -> Iterator[Entry]:
    """What a user is newly saying to the model, and its standing instructions the first time."""
    if model := model_calls.described(exchange):
        previous, new = model_calls.novelty(reading, exchange.call.seq, model)
        entries = model_calls.conversation(model["messages"])
        for entry in (entries[place] for place in new):
            text = "\n".join(part["value"]["text"] for part in entry["parts"] if part["kind"] == "text")
            if text and (entry["role"] == "user" or (entry["role"] == "system" and previous is None)):
                yield {"verb": "prompted", "name": entry["role"], "input": shown(text)}


def _decision(exchange: Exchange) -> Entry:
    model = model_calls.described(exchange) or {}
    reply = model.get("reply", {"text": "", "tool_calls": []})
    entry = {
        "verb": "decided",
        "name": model.get("served_model") or model.get("requested_model") or exchange.call.name,
        "calls": [[each["name"], _short(shown(each["arguments"] or ""))] for each in reply["tool_calls"]],
        "label": exchange.call.label,
    }
    answer = _answer(exchange)
    is_told = (reply["text"] or reply["tool_calls"]) and "error" not in answer
    return entry | answer | ({"output": shown(reply["text"])} if is_told else {})


def _action(reading: Reading, exchange: Exchange) -> Entry:
    call = exchange.call
    verb = "heard" if call.type == "input" else "did" if call.effect == "write" else "saw"
    entry: Entry = {"verb": verb, "name": call.name, "label": call.label}
    if views.is_http(call):
        request = views.request_of(call)
        entry |= {"name": f"{request.method} {request.url}"} | (
            {"input": body(request.body)} if request.body else {}
        )
    elif arguments := views.arguments_of(call):
        is_named = verb == "heard" and isinstance(arguments.get("name"), str)
        entry |= {"name": arguments["name"]} if is_named else {"input": shown(arguments)}
    return entry | {"status": reading.status(exchange)} | _answer(exchange)


def _answer(exchange: Exchange) -> Entry:
    result = exchange.result
    if result is None:
        return {}
    found = {"status": result.status, **_outcome(result, result.status)}
    if views.is_http(exchange.call):
        reply = views.reply_of(exchange)
        is_refused = reply.status is not None and reply.status >= 400
        found |= {"status": "error", "error": f"HTTP {reply.status}"} if is_refused else {}
        return found | {"output": body(reply.body)}
    return found | ({"output": shown(timeline.result_words(exchange)[1])} if exchange.chunks else {})


def _outcome(event: OutcomeEvent, status: str) -> Entry:
    # The exception that stops an agent on purpose is no error to this reader.
    if status in ("cancelled", "disconnected"):
        return {}
    if event.error:
        return {"error": clipped(error_summary(event.error), _LONGEST)}
    value = event.value and codec.to_json(event.value)
    return {} if value is None else {"output": shown(value)}


def _brief(entries: list[Entry]) -> list[Entry]:
    return [
        entry | {side: _short(entry[side]) for side in ("input", "output") if side in entry}
        for entry in entries
    ]


def _short(value: Shown) -> Shown:
    """Shortens a long value. `cut` tells the page to say that the event has more."""
    if "fields" in value:
        return {"fields": [[name, _short(each)] for name, each in value["fields"] if name != "$type"]}
    text, most = (value["text"], _LONGEST) if "text" in value else (value["json"], _LONGEST_DATA)
    return {"text": clipped(text, most), "cut": True} if len(text) > most else value
