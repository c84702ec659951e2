"""The messages of a prompt in one form, whatever the provider. What is not understood is shown as data."""

import re
from collections.abc import Iterator
from typing import Any

from redrive._viewer.values import maybe_json, shown

# `kind` is "text", "thinking", "call", "result", "image" or "data".
Part = dict[str, Any]
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,")
_ROLES = {"model": "assistant", "developer": "system", "function": "tool"}


def conversation(messages: Any) -> list[dict[str, Any]]:
    """A result is given the name of the call that it answers."""
    entries = [_message(each) for each in (messages if isinstance(messages, list) else [messages])]
    names: dict[str, str] = {}
    for part in (part for entry in entries for part in entry["parts"]):
        if part["kind"] == "call":
            names[part["id"]] = part["name"]
        elif part["kind"] == "result":
            part["name"] = part["name"] or names.get(part["id"], "")
    return entries


def _message(entry: Any) -> dict[str, Any]:
    if not (isinstance(entry, dict) and "role" in entry):
        return {"role": "user", "parts": list(_parts(entry))}
    role, content = _ROLES.get(str(entry["role"]), str(entry["role"])), entry.get("content")
    if entry.get("type", "message") != "message":
        # In the Responses API an item is itself a call, an output or a thought.
        item = {key: each for key, each in entry.items() if key != "role" and each is not None}
        parts = list(_parts(item))
    elif role == "tool":
        parts = [_result(entry.get("tool_call_id"), entry.get("name"), content)]
    else:
        thought = entry.get("reasoning_content")
        parts = [{"kind": "thinking", "value": shown(thought)}] if thought else []
        parts += [*_parts(content), *_parts(entry.get("tool_calls"))]
    is_answers = parts and all(part["kind"] == "result" for part in parts)
    return {"role": "tool" if is_answers else role, "parts": parts}


def _parts(content: Any) -> Iterator[Part]:
    for each in content if isinstance(content, list) else [content]:
        if each not in (None, ""):
            yield _part(each)


def _part(part: Any) -> Part:
    match part:
        case {"type": "thinking", "thinking": str(text)} | {"thought": True, "text": str(text)}:
            return {"kind": "thinking", "value": shown(text)}
        case {"type": "reasoning", "summary": [{"text": str()}, *_] as summary}:
            texts = (str(each.get("text", "")) for each in summary if isinstance(each, dict))
            return {"kind": "thinking", "value": shown("\n".join(texts))}
        case str(text) | {"text": str(text)}:
            return {"kind": "text", "value": shown(text)}
        case {"function": {"name": name, "arguments": given}} | {
            "type": "tool_use",
            "name": name,
            "input": given,
        }:
            return call(part.get("id"), name, given)
        case {"type": "function_call", "name": name, "arguments": given}:
            return call(part.get("call_id"), name, given)
        case {"functionCall": {"name": name} as asked} | {"function_call": {"name": name} as asked}:
            return call(asked.get("id"), name, asked.get("args", {}))
        case {"tool_use_id": id, "content": value} | {"call_id": id, "output": value}:
            return _result(id, None, value)
        case {"functionResponse": dict(answer)} | {"function_response": dict(answer)}:
            return _result(answer.get("id"), answer.get("name"), answer.get("response"))
        case {"image_url": {"url": str(url)} | str(url)} if _PICTURE.match(url):
            return {"kind": "image", "url": url}
        case {"source": {"media_type": kind, "data": data}} | {
            "inlineData": {"mimeType": kind, "data": data}
        }:
            if _PICTURE.match(url := f"data:{kind};base64,{data}"):
                return {"kind": "image", "url": url}
    return {"kind": "data", "value": shown(part)}


def call(id: Any, name: Any, arguments: Any) -> Part:
    return {"kind": "call", "id": str(id), "name": str(name), "value": shown(maybe_json(arguments))}


def _result(id: Any, name: Any, value: Any) -> Part:
    match value:
        case [{"type": "text", "text": str(text)}]:
            value = text
    return {"kind": "result", "id": str(id), "name": str(name or ""), "value": shown(value)}


def tool(definition: Any) -> dict[str, Any]:
    inner = definition.get("function", definition) if isinstance(definition, dict) else None
    if not isinstance(inner, dict):
        return {"name": "", "description": "", "value": shown(definition)}
    rest = {key: each for key, each in inner.items() if key not in ("name", "description")}
    return {
        "name": str(inner.get("name") or inner.get("type") or ""),
        "description": str(inner.get("description") or ""),
        "value": shown(rest, depth=1),
    }
