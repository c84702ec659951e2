"""What a span says of a call, in the words of OpenTelemetry's conventions."""

import contextlib
import urllib.parse
from typing import Any

from redrive._describe import views
from redrive._export import messages
from redrive._json import as_text
from redrive.engine.history import Exchange
from redrive.store import codec

Attributes = dict[str, Any]

_NUMBERS = {
    "temperature": (float, "temperature"),
    "top_p": (float, "top_p", "topP"),
    "top_k": (float, "top_k", "topK"),
    "frequency_penalty": (float, "frequency_penalty", "frequencyPenalty"),
    "presence_penalty": (float, "presence_penalty", "presencePenalty"),
    "max_tokens": (int, "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"),
    "seed": (int, "seed"),
    "choice.count": (int, "n", "candidateCount"),
}


def of_call(exchange: Exchange, *, content: bool) -> tuple[str, Attributes]:
    """The span's name too."""
    call, data = exchange.call, exchange.call.data
    reply = views.reply_of(exchange)
    found = {f"redrive.call.{name}": data.get(name) for name in ("type", "effect", "label")}
    found["redrive.call.status"] = exchange.status
    if views.is_http(call):
        found |= _http(views.request_of(call), reply)
    if model := views.describe_model(call, reply):
        found |= _model(model) | (_messages(model, exchange) if content else {})
        return f"{found['gen_ai.operation.name']} {model['requested_model'] or ''}".strip(), found
    if data["type"] != "tool":
        return found.get("http.request.method") or data["name"], found
    found |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": data["name"]}
    found["gen_ai.tool.type"] = "function"
    if content:
        found["gen_ai.tool.call.arguments"] = as_text(codec.to_json(data["args"]))
        if exchange.chunks or exchange.status == "ok":
            found["gen_ai.tool.call.result"] = as_text(views.answer_of(exchange))
    return f"execute_tool {data['name']}", found


def _http(request: views.Request, reply: views.Reply) -> Attributes:
    found: Attributes = {"http.request.method": request.method, "http.response.status_code": reply.status}
    with contextlib.suppress(ValueError):
        url = urllib.parse.urlsplit(request.url)
        # With no query, which is content.
        found["url.full"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        found["server.address"] = url.hostname
        found["server.port"] = url.port or {"http": 80, "https": 443}.get(url.scheme)
    return found | ({"error.type": str(reply.status)} if (reply.status or 0) >= 400 else {})


def _model(model: dict[str, Any]) -> Attributes:
    found = {
        "gen_ai.operation.name": model["operation"] or "chat",
        "gen_ai.provider.name": model["provider"] or "custom",
        "gen_ai.request.model": model["requested_model"],
        "gen_ai.request.stream": model["streamed"] or None,
        "gen_ai.response.model": model["served_model"],
        "gen_ai.response.finish_reasons": model["finish_reasons"],
        "gen_ai.usage.input_tokens": model["input_tokens"],
        "gen_ai.usage.output_tokens": model["output_tokens"],
    }
    for name, (convert, *spellings) in _NUMBERS.items():
        for value in map(model["parameters"].get, spellings):
            if type(value) in (int, float):
                with contextlib.suppress(OverflowError):
                    found[f"gen_ai.request.{name}"] = convert(value)  # type: ignore[operator]
    return found


def _messages(model: dict[str, Any], exchange: Exchange) -> Attributes:
    found = {"gen_ai.input.messages": as_text(messages.inputs(model["messages"]))}
    said = model.get("reply")
    if said is None:
        parts = views.values_of(exchange)
        text = "".join(part if isinstance(part, str) else as_text(part) for part in parts)
        said = {"text": text, "tool_calls": []}
    if model["operation"] != "embeddings" and (said["text"] or said["tool_calls"]):
        failed = exchange.status not in ("ok", "closed")
        found["gen_ai.output.messages"] = as_text(
            messages.outputs(said, model["finish_reasons"], failed=failed)
        )
    return found
