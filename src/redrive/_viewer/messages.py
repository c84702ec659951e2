"""A prompt's messages and tools as the page shows them. What is not understood is shown as data."""

from typing import Any

from redrive._export.messages import inputs
from redrive._viewer.values import shown

# `kind` is "text", "thinking", "call", "result", "image" or "data".
Part = dict[str, Any]
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def conversation(messages: Any) -> list[dict[str, Any]]:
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
            return call(name, arguments)
        case {"type": "tool_call_response", "id": str() | None as id, "response": response}:
            match response:
                case [{"type": "text", "text": str(text)}]:
                    response = text
            return {"kind": "result", "name": names.get(id, ""), "value": shown(response)}
        case {"type": "blob", "mime_type": mime, "content": str(data)} if mime in _PICTURES:
            return {"kind": "image", "url": f"data:{mime};base64,{data}"}
    return {"kind": "data", "value": shown(part)}


def call(name: str, arguments: Any) -> Part:
    return {"kind": "call", "name": name, "value": shown(arguments)}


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
