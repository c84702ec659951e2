"""Shows a model call as a conversation: its messages, what is new in them, and how its reply arrived."""

import bisect
import re
from collections.abc import Iterator
from typing import Any

from redrive._describe import views
from redrive._export.messages import inputs
from redrive._viewer.reading import Reading
from redrive._viewer.values import shown
from redrive.adapters import providers
from redrive.engine.events.call_index import Exchange
from redrive.store import codec

# `kind` is "text", "thinking", "call", "result", "image" or "data".
Part = dict[str, Any]
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


# Of each task above a call, this many of the latest calls may be the one that it goes on from.
_CANDIDATES = 64
_EVENT_END = re.compile(rb"\r?\n\r?\n")
# Every format takes this, and it is quick to read once for each chunk.
_ANY_REQUEST = b'{"model":"m","messages":[{"role":"user"}],"input":"","prompt":"","contents":[]}'
_FACTS = ("provider", "requested_model", "served_model", "input_tokens", "output_tokens", "finish_reasons")


def described(exchange: Exchange) -> dict[str, Any] | None:
    """Like `views.model_of`, but with a reply for a model that is a function too."""
    model = views.model_of(exchange)
    if model is None or views.is_http(exchange.call):
        return model
    text = "".join(each for each in views.values_of(exchange) if isinstance(each, str))
    return model | {"tools": [], "reply": {"text": text, "tool_calls": []}}


def detail(reading: Reading, exchange: Exchange, model: dict[str, Any]) -> dict[str, Any]:
    previous, new = novelty(reading, exchange.call.seq, model)
    reply = model["reply"]
    return {name: model[name] for name in _FACTS} | {
        "messages": conversation(model["messages"]),
        "previous": previous,
        "new": new,
        "tools": list(map(_tool, model["tools"])),
        "parameters": shown(model["parameters"]),
        "text": reply["text"],
        "calls": [_call(each["name"], each["arguments"]) for each in reply["tool_calls"]],
        "pace": list(_pace(exchange, reply["text"])),
    }


def novelty(reading: Reading, seq: int, model: dict[str, Any]) -> tuple[int | None, list[int]]:
    """The earlier call that has most of this one's messages, and the places of those that it lacks.

    Frameworks make each call in a new task, so the task alone does not say which conversation it is.
    """
    own = reading.prompts[seq] = _hashes(model)
    held, best, known = set(own), None, set[int]()
    for other in _earlier(reading, seq):
        if other not in reading.prompts:
            reading.prompts[other] = _hashes(views.describe_model(reading.whole_call(other)))
        if len(shared := held.intersection(reading.prompts[other])) > len(known):
            best, known = other, shared
            if len(shared) == len(set(reading.prompts[other])):
                break
    return best, [place for place, each in enumerate(own) if each not in known]


def _earlier(reading: Reading, seq: int) -> Iterator[int]:
    for path in views.upwards(reading.events[seq].task):
        calls = reading.model_calls[path]
        at = bisect.bisect_left(calls, seq)
        yield from reversed(calls[max(at - _CANDIDATES, 0) : at])


def _hashes(model: dict[str, Any] | None) -> list[int]:
    return [hash(repr(each)) for each in model["messages"]] if model else []


def _pace(exchange: Exchange, text: str) -> Iterator[tuple[int, int]]:
    """Each chunk that brought text, and how much had come by then, in a browser's units."""
    at = units = 0
    for seq, piece in _pieces(exchange):
        # Some events repeat what has been said.
        if piece and text.startswith(piece, at):
            at += len(piece)
            units += len(piece.encode("utf-16-le", "surrogatepass")) // 2
            yield seq, units


def _pieces(exchange: Exchange) -> Iterator[tuple[int, str]]:
    if not views.is_http(exchange.call):
        chunks = zip(exchange.chunks, views.values_of(exchange), strict=False)
        yield from ((chunk.seq, value) for chunk, value in chunks if isinstance(value, str))
        return
    url, rest = views.request_of(exchange.call).url, b""
    for chunk in exchange.chunks[1:]:
        *events, rest = _EVENT_END.split(rest + codec.decode(chunk.value))
        for event in events:
            if model := providers.describe("POST", url, _ANY_REQUEST, 200, event):
                yield chunk.seq, model["reply"]["text"]


def conversation(messages: Any) -> list[dict[str, Any]]:
    """A prompt's messages as the page shows them. A part that is not understood is shown as data."""
    names: dict[str | None, str] = {}
    entries = []
    for message in inputs(messages):
        parts = [_part(each, names) for each in message["parts"]]
        # Some providers have the user hand in what tools gave.
        is_answers = parts and all(part["kind"] == "result" for part in parts)
        entries.append({"role": "tool" if is_answers else message["role"], "parts": parts})
    return entries


def _part(part: dict[str, Any], names: dict[str | None, str]) -> Part:
    """`names` has the calls so far, so that a result can be given the name of the one that it answers."""
    match part:
        case {"type": "text" | "reasoning" as kind, "content": str(text)} if text or kind == "text":
            return {"kind": "text" if kind == "text" else "thinking", "value": shown(text)}
        case {"type": "tool_call", "id": str() | None as id, "name": str(name), "arguments": arguments}:
            names[id] = name if id else ""
            return _call(name, arguments)
        case {"type": "tool_call_response", "id": str() | None as id, "response": response}:
            match response:
                case [{"type": "text", "text": str(text)}]:
                    response = text
            return {"kind": "result", "name": names.get(id, ""), "value": shown(response)}
        case {"type": "blob", "mime_type": mime, "content": str(data)} if mime in _PICTURES:
            return {"kind": "image", "url": f"data:{mime};base64,{data}"}
    return {"kind": "data", "value": shown(part)}


def _call(name: str, arguments: Any) -> Part:
    return {"kind": "call", "name": name, "value": shown(arguments)}


def _tool(definition: Any) -> dict[str, Any]:
    inner = definition.get("function", definition) if isinstance(definition, dict) else None
    if not isinstance(inner, dict):
        return {"name": "", "description": "", "value": shown(definition)}
    rest = {key: each for key, each in inner.items() if key not in ("name", "description")}
    return {
        "name": str(inner.get("name") or inner.get("type") or ""),
        "description": str(inner.get("description") or ""),
        "value": shown(rest, depth=1),
    }
