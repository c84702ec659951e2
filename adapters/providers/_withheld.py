"""The request of a model call that was redacted: which model and how many tokens, and no text."""

import json

from redrive.adapters.providers._json import Object, count, decode, items, obj, parse, text
from redrive.store.events import WITHHELD

_START = b'{"redrive withheld": '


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
