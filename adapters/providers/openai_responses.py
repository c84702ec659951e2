"""OpenAI's Responses API."""

from typing import Any

from redrive.adapters.providers.formats import (
    Format,
    Prompt,
    Reply,
    ToolCall,
    conversation,
    has_model,
    message,
)
from redrive.adapters.providers.lenient_json import Object, index, items, obj, objects, text, without

_SOURCES_OF_INPUT = ("input", "instructions", "previous_response_id", "conversation")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_ARGUMENT_DELTAS = (
    "response.function_call_arguments.delta",
    "response.mcp_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)


def _accepts(request: Object, model_in_url: bool) -> bool:
    # A prompt stored with the provider brings its own model and input.
    if text(obj(request.get("prompt")).get("id")).startswith("pmpt_"):
        return True
    return (model_in_url or has_model(request)) and any(key in request for key in _SOURCES_OF_INPUT)


def _read_prompt(request: Object) -> Prompt:
    entries = [message(item, _role(item)) for item in items(request.get("input"))]
    return Prompt(
        conversation(request.get("instructions"), entries),
        items(request.get("tools")),
        without(request, "model", "input", "instructions", "tools"),
    )


def _role(item: Any) -> str:
    """Who an item is from: only messages say so themselves."""
    kind = text(obj(item).get("type"))
    if kind.endswith("_output"):
        return "tool"
    return "assistant" if kind.endswith("_call") or kind == "reasoning" else "user"


def _read_reply(events: list[Object]) -> Reply:
    reply = Reply()
    output: dict[int, Object] = {}
    # What has come since an item was last given whole: all there is of it when the stream was cut.
    deltas: dict[int, list[str]] = {}
    for event in events:
        kind, place = text(event.get("type")), index(event.get("output_index"))
        if kind in ("response.output_item.added", "response.output_item.done"):
            output[place] = obj(event.get("item"))
            deltas.pop(place, None)
        elif kind in _TEXT_DELTAS or kind in _ARGUMENT_DELTAS:
            output.setdefault(place, {"type": "message" if kind in _TEXT_DELTAS else "function_call"})
            deltas.setdefault(place, []).append(text(event.get("delta")))
        else:
            response = obj(event.get("response", event))
            usage = obj(response.get("usage"))
            reply.note(response.get("model"), usage.get("input_tokens"), usage.get("output_tokens"))
            if whole := objects(response.get("output")):
                output, deltas = dict(enumerate(whole)), {}
    for place in sorted(output):
        _add_item(reply, output[place], deltas.get(place, []))
    return reply


def _add_item(reply: Reply, item: Object, deltas: list[str]) -> None:
    kind = text(item.get("type"))
    if kind == "message":
        parts = objects(item.get("content"))
        reply.text += deltas or [text(part.get("text") or part.get("refusal")) for part in parts]
    elif kind.endswith("_call"):
        # A built-in tool has no name but its type, and no arguments but its action.
        name = text(item.get("name")) or kind.removesuffix("_call")
        arguments = item.get("arguments", item.get("input", item.get("action")))
        call = ToolCall(text(item.get("call_id") or item.get("id")), name)
        if deltas or isinstance(arguments, str):
            call.fragments = deltas or [text(arguments)]
        else:
            call.arguments = arguments
        reply.tool_calls.append(call)


RESPONSES = Format("openai", "chat", _accepts, _read_prompt, _read_reply)
