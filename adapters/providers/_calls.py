"""Telling a model call from other HTTP, and describing one."""

from typing import Any

from redrive.adapters.providers import _sse
from redrive.adapters.providers._gemini import GENERATE
from redrive.adapters.providers._json import Object, decode, obj, objects, parse, salvage, text
from redrive.adapters.providers._openai_chat import CHAT
from redrive.adapters.providers._routes import Route, find_route
from redrive.adapters.providers._withheld import describe_withheld
from redrive.engine.model_effects import request_in


def is_model_call(method: str, url: str, body: bytes) -> bool:
    """Whether a request asks a model for an answer, whatever the host.

    Most model calls count as reads, which may be sent again, so the path and the body must both fit.
    """
    route = find_route(method, url)
    return route is not None and route.format.accepts(request_in(body), route.model is not None)


def describe(
    method: str, url: str, request_body: bytes, status: int | None, response_body: bytes
) -> dict[str, Any] | None:
    """The meaning of a model call as JSON-able data, or None for any other request.

    `response_body` is decompressed; `status` is None when no reply came. A damaged body gives what it holds.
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


def _read_request(route: Route, body: str) -> Object | None:
    request = parse(body)
    if not isinstance(request, dict):
        request = obj(salvage(body))
        # With no readable body to go by, a path that only a provider would have is enough.
        if route.format in (CHAT, GENERATE):
            return request
    return request if route.format.accepts(request, route.model is not None) else None


def _read_response(body: str) -> tuple[list[Object], bool]:
    if _sse.is_event_stream(body):
        return list(_sse.events(body)), True
    # Without alt=sse, Gemini streams its events as one JSON array.
    document = salvage(body)
    events = objects(document)
    return events, isinstance(document, list) and any("candidates" in event for event in events)
