"""Edits model calls on the wire: writes a reply that the user gave, or changes a request."""

import json
import re
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from redrive.adapters.providers.anthropic import MESSAGES
from redrive.adapters.providers.gemini import GENERATE
from redrive.adapters.providers.lenient_json import Object, decode, obj, parse
from redrive.adapters.providers.openai import CHAT, RESPONSES
from redrive.adapters.providers.routes import find_route

# Azure's deployment, or what comes before Google's verb.
_MODEL_IN_PATH = re.compile(r"(?<=/deployments/)[^/]+(?=/[a-z/]+$)|[^/]+(?=(?::|%3[Aa])[A-Za-z]+/?$)")


@attrs.frozen
class _Said:
    """A reply that the user wrote, as text and tool calls."""

    id: str
    model: str
    text: str
    # Each has `id`, `name` and `arguments`.
    calls: list[Object]


def write_reply(url: str, body: bytes, id: str, text: str, calls: list[Object]) -> tuple[str, bytes] | None:
    """Returns a reply's content type and body. None for a call that has no such reply, such as embeddings."""
    route, request = find_route("POST", url), obj(parse(decode(body)))
    if route is None or route.format not in _WRITERS:
        return None
    whole, events = _WRITERS[route.format]
    numbered = [{"id": f"call_{id}_{number}", **call} for number, call in enumerate(calls)]
    reply = whole(_Said(id, route.model or str(request.get("model")), text, numbered))
    if "streamGenerateContent" in url and "alt=sse" not in url:
        return "application/json", json.dumps([reply]).encode()
    if not (request.get("stream") or "streamGenerateContent" in url):
        return "application/json", json.dumps(reply).encode()
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events(reply)
    ]
    return "text/event-stream", "".join([*lines, "data: [DONE]\n\n" * (route.format is CHAT)]).encode()


def _chat(said: _Said) -> Object:
    message: Object = {"role": "assistant", "content": said.text or (None if said.calls else "")}
    if said.calls:
        message["tool_calls"] = [
            {"id": each["id"], "type": "function", "function": _function(each)} for each in said.calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if said.calls else "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    head = {"id": said.id, "object": "chat.completion", "created": 0, "model": said.model}
    return {**head, "choices": [choice], "usage": usage}


def _function(call: Object) -> Object:
    return {"name": call["name"], "arguments": json.dumps(call["arguments"])}


def _chat_events(reply: Object) -> Iterator[Object]:
    [choice] = reply["choices"]
    delta, chunk = choice["message"], {**reply, "object": "chat.completion.chunk"}
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(delta["tool_calls"])]
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _message(said: _Said) -> Object:
    content: list[Object] = [{"type": "text", "text": said.text}] if said.text or not said.calls else []
    content += [
        {"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in said.calls
    ]
    ending = {"stop_reason": "tool_use" if said.calls else "end_turn", "stop_sequence": None}
    head = {"id": said.id, "type": "message", "role": "assistant", "model": said.model}
    return {**head, "content": content, **ending, "usage": {"input_tokens": 0, "output_tokens": 0}}


def _message_events(reply: Object) -> Iterator[Object]:
    yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                {**block, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _response(said: _Said) -> Object:
    part = {"type": "output_text", "text": said.text, "annotations": []}
    message = {"type": "message", "id": f"msg_{said.id}", "role": "assistant", "content": [part]}
    output: list[Object] = [message] if said.text or not said.calls else []
    output += [
        {"type": "function_call", "id": f"fc_{c['id']}", "call_id": c["id"], **_function(c)}
        for c in said.calls
    ]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": f"resp_{said.id}",
        "object": "response",
        "created_at": 0,
        "model": said.model,
        "status": "completed",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [{**item, "status": "completed"} for item in output],
        "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0, **details},
    }


def _response_events(reply: Object) -> Iterator[Object]:
    events: list[tuple[str, Object]] = [
        ("created", {"response": {**reply, "output": [], "status": "in_progress"}})
    ]
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            [part], inside = item["content"], {**at, "content_index": 0}
            events += [
                ("output_item.added", {**at, "item": {**item, "content": []}}),
                ("content_part.added", {**inside, "part": {**part, "text": ""}}),
                ("output_text.delta", {**inside, "delta": part["text"], "logprobs": []}),
                ("output_text.done", {**inside, "text": part["text"], "logprobs": []}),
                ("content_part.done", {**inside, "part": part}),
            ]
        else:
            events += [
                ("output_item.added", {**at, "item": {**item, "arguments": ""}}),
                ("function_call_arguments.delta", {**at, "delta": item["arguments"]}),
                (
                    "function_call_arguments.done",
                    {**at, "name": item["name"], "arguments": item["arguments"]},
                ),
            ]
        events.append(("output_item.done", {**at, "item": item}))
    for number, (kind, fields) in enumerate([*events, ("completed", {"response": reply})]):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _generated(said: _Said) -> Object:
    parts: list[Object] = [{"text": said.text}] if said.text or not said.calls else []
    parts += [{"functionCall": {"name": call["name"], "args": call["arguments"]}} for call in said.calls]
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return {"candidates": [candidate], "modelVersion": said.model, "responseId": said.id}


_WRITERS: dict[Any, tuple[Callable[[_Said], Object], Callable[[Object], Iterator[Object]]]] = {
    CHAT: (_chat, _chat_events),
    MESSAGES: (_message, _message_events),
    RESPONSES: (_response, _response_events),
    GENERATE: (_generated, lambda reply: iter([reply])),
}


def change_request(
    url: str, body: bytes, models: Mapping[str, str], parameters: Mapping[str, Any]
) -> tuple[str, bytes] | None:
    """Returns the new URL and body, or None if nothing applies.

    A parameter whose value is None is left out.
    """
    route, request = find_route("POST", url), parse(decode(body))
    if route is None or not isinstance(request, dict):
        return None
    changed, new_url = dict(request), url
    if route.model and route.model in models:
        new_url = _with_model(url, models[route.model])
    if isinstance(model := request.get("model"), str) and model in models:
        changed["model"] = models[model]
    if parameters and route.format.operation != "embeddings":
        settings = changed
        if route.format is GENERATE:
            key = "generation_config" if "generation_config" in request else "generationConfig"
            settings = changed[key] = dict(obj(request.get(key)))
        settings.update(parameters)
        for name in [name for name, value in parameters.items() if value is None]:
            del settings[name]
    return None if (new_url, changed) == (url, request) else (new_url, json.dumps(changed).encode())


def _with_model(url: str, model: str) -> str:
    parts = urllib.parse.urlsplit(url)
    path = _MODEL_IN_PATH.sub(urllib.parse.quote(model, safe="@"), parts.path, count=1)
    return parts._replace(path=path).geturl()
