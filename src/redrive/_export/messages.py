"""Converts each provider's messages to the shape of OpenTelemetry's GenAI conventions (1.41)."""

import re
from collections.abc import Iterator
from typing import Any

from redrive._describe.json_text import as_text, maybe_json

Object = dict[str, Any]

_ROLES = {"model": "assistant", "developer": "system", "function": "tool"}
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
    **dict.fromkeys(("refusal", "safety"), "content_filter"),
}
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


def inputs(messages: Any) -> list[Object]:
    return [_message(each if isinstance(each, dict) else {"content": each}) for each in _list(messages)]


def outputs(reply: Object, reasons: list[str] | None, *, failed: bool) -> list[Object]:
    parts = [_text(reply["text"])] if reply["text"] else []
    parts += [_call(each["id"], each["name"], each["arguments"]) for each in reply["tool_calls"]]
    unsaid = "error" if failed else "tool_call" if reply["tool_calls"] else "stop"
    reason = reasons[0].lower() if reasons else unsaid
    return [{"role": "assistant", "parts": parts, "finish_reason": _FINISH_REASONS.get(reason, reason)}]


def _message(message: Object) -> Object:
    role = str(message.get("role") or "user")
    return {"role": _ROLES.get(role, role), "parts": list(_parts(message))}


def _parts(message: Object) -> Iterator[Object]:
    match message:
        case {"tool_call_id": str(id)} | {"role": "function", "name": id}:
            yield _response(id, message.get("content"))
        case {"type": str(kind)} if kind != "message" and not message.get("content"):
            # The Responses API has calls and their results as items beside its messages.
            yield _part({key: value for key, value in message.items() if key not in ("role", "content")})
        case _:
            yield from map(_part, _list(message.get("content")) + _list(message.get("tool_calls")))


def _part(part: Any) -> Object:
    match part:
        case {"thinking": str(text)} | {"thought": True, "text": str(text)}:
            return {"type": "reasoning", "content": text}
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return _text(text)
        case {"function": {"name": str(name)} as call} | {"functionCall": {"name": str(name)} as call}:
            return _call(part.get("id", call.get("id")), name, call.get("arguments", call.get("args")))
        case {"type": "tool_use" | "function_call" | "custom_tool_call", "name": str(name)}:
            return _call(part.get("call_id", part.get("id")), name, part.get("input", part.get("arguments")))
        case {"type": "tool_result", "tool_use_id": id} | {"call_id": id, "output": _}:
            return _response(id, part.get("content", part.get("output")))
        case {"functionResponse": dict(response)}:
            return _response(response.get("id"), response.get("response"))
        case {"image_url": str(url) | {"url": str(url)}} | {"type": "image", "source": {"url": str(url)}}:
            if inline := _DATA_URL.match(url):
                return _blob(inline[1], url[inline.end() :])
            return {"type": "uri", "modality": "image", "uri": url}
        case {"source": {"media_type": str(mime), "data": str(data), "type": "base64"}} | {
            "inlineData": {"mimeType": str(mime), "data": str(data)}
        }:
            return _blob(mime, data)
        case {"type": "reasoning"}:
            summary = (each.get("text") for each in _list(part.get("summary")) if isinstance(each, dict))
            return {"type": "reasoning", "content": "\n".join(map(str, summary))}
        case {"type": str()}:
            return dict(part)
    return _text(as_text(part))


def _text(text: str) -> Object:
    return {"type": "text", "content": text}


def _call(id: Any, name: str, arguments: Any) -> Object:
    return {"type": "tool_call", "id": _id(id), "name": name, "arguments": maybe_json(arguments)}


def _response(id: Any, response: Any) -> Object:
    return {"type": "tool_call_response", "id": _id(id), "response": response}


def _blob(mime: str, data: str) -> Object:
    return {"type": "blob", "mime_type": mime, "modality": mime.partition("/")[0], "content": data}


def _id(id: Any) -> str | None:
    return id if isinstance(id, str) else None


def _list(value: Any) -> list[Any]:
    if isinstance(value, list) and value and all(type(token) is int for token in value):
        return [value]  # One input, already in tokens.
    return value if isinstance(value, list) else [] if value is None else [value]
