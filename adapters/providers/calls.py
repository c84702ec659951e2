"""Tells a model call from other HTTP, describes one, and redacts one down to its model and token counts."""

import json
from typing import Any

from redrive.adapters.providers import formats
from redrive.adapters.providers.gemini import GENERATE
from redrive.adapters.providers.lenient_json import (
    Object,
    count,
    decode,
    items,
    obj,
    objects,
    parse,
    salvage,
    text,
)
from redrive.adapters.providers.openai import CHAT
from redrive.adapters.providers.routes import Endpoint, find_route
from redrive.engine.events.effects import request_in
from redrive.store.events import WITHHELD

_START = b'{"redrive withheld": '


def is_model_call(method: str, url: str, body: bytes) -> bool:
    """Whether a request asks a model for an answer, whatever the host.

    Most model calls count as reads, which may be sent again, so the path and the body must both fit.
    """
    route = find_route(method, url)
    return route is not None and route.format.accepts(request_in(body), route.model is not None)


def describe(
    method: str, url: str, request_body: bytes, status: int | None, response_body: bytes
) -> dict[str, Any] | None:
    """Returns the meaning of a model call as JSON-able data, or None for any other request.

    `response_body` is decompressed; `status` is None when no reply came. A damaged body gives what it holds.

    - `operation` is chat, text_completion, embeddings or generate_content.
    - `requested_model` comes from the URL, or else the body.
    - `messages` has the system prompt first, and one entry for each input of a batch. Gemini's `parts` are
      the `content`, and its `generationConfig` is flattened into `parameters`.
    - `reply.text` leaves out reasoning. Tool arguments that are not JSON stay text.
    - `tool_calls` includes tools that Anthropic or Responses ran themselves.
    - `finish_reasons` is None for errors, embeddings and Responses.
    """
    if withheld := describe_withheld(request_body):
        return withheld
    route = find_route(method, url)
    if route is None or (request := _read_request(route, decode(request_body))) is None:
        return None
    events, streamed = _read_response(decode(response_body))
    succeeded = status is not None and 200 <= status < 300
    if succeeded and not events and not response_body.lstrip().startswith(b"{"):
        # Too little came to tell by looking.
        streamed = streamed or request.get("stream") is True or "streamGenerateContent" in url
    prompt = route.format.read_prompt(request)
    reply = route.format.read_reply(events if succeeded else [])
    return {
        "provider": route.known_provider() or route.format.provider,
        "operation": route.format.operation,
        "requested_model": route.model or text(request.get("model")) or None,
        "served_model": reply.model or None,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "tool_calls": [call.name for call in reply.tool_calls],
        "finish_reasons": [reason for _, reason in sorted(reply.finish_reasons.items())] or None,
        "streamed": streamed,
        "parameters": prompt.parameters,
        "messages": prompt.messages,
        "tools": prompt.tools,
        "reply": {"text": "".join(reply.text), "tool_calls": [call.as_json() for call in reply.tool_calls]},
    }


def _read_request(route: Endpoint, body: str) -> Object | None:
    request = parse(body)
    if not isinstance(request, dict):
        request = obj(salvage(body))
        # With no readable body to go by, a path that only a provider would have is enough.
        if route.format in (CHAT, GENERATE):
            return request
    return request if route.format.accepts(request, route.model is not None) else None


def _read_response(body: str) -> tuple[list[Object], bool]:
    if formats.is_event_stream(body):
        return list(formats.events(body)), True
    # Without alt=sse, Gemini streams its events as one JSON array.
    document = salvage(body)
    events = objects(document)
    return events, isinstance(document, list) and any("candidates" in event for event in events)


def withhold(described: Object) -> bytes:
    """A request body that `describe` reads as this call without its messages."""
    return _START + json.dumps(_facts(described)).encode() + b"}"


def describe_withheld(body: bytes) -> Object | None:
    if not body.startswith(_START):
        return None
    facts = _facts(obj(obj(parse(decode(body))).get("redrive withheld")))
    calls = [{"id": None, "name": name, "arguments": WITHHELD} for name in facts["tool_calls"]]
    reply = {"text": WITHHELD if facts["replied"] else "", "tool_calls": calls}
    del facts["replied"]
    return facts | {"messages": [{"role": "user", "content": WITHHELD}], "tools": [], "reply": reply}


def _facts(call: Object) -> Object:
    names = ("provider", "operation", "requested_model", "served_model")
    return {
        **{name: text(call.get(name)) or None for name in names},
        **{name: count(call.get(name)) for name in ("input_tokens", "output_tokens")},
        "tool_calls": list(map(text, items(call.get("tool_calls")))),
        "finish_reasons": list(map(text, items(call.get("finish_reasons")))) or None,
        "streamed": call.get("streamed") is True,
        "parameters": {
            name: value for name, value in obj(call.get("parameters")).items() if type(value) in (int, float)
        },
        "replied": bool(call.get("replied") or obj(call.get("reply")).get("text")),
    }
