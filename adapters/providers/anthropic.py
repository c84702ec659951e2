"""Reads the format of Anthropic's Messages API."""

from redrive.adapters.providers.formats import (
    Format,
    Prompt,
    Reply,
    ToolCall,
    conversation,
    has_messages,
    has_model,
)
from redrive.adapters.providers.lenient_json import Object, index, items, obj, objects, text, total, without

# Anthropic's own input_tokens leaves out whatever touched the cache.
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def _accepts(request: Object, model_in_url: bool) -> bool:
    # Vertex serves other makers' formats at the same path; anthropic_version tells them apart.
    return has_messages(request) and ("anthropic_version" in request if model_in_url else has_model(request))


def _read_prompt(request: Object) -> Prompt:
    return Prompt(
        conversation(request.get("system"), request.get("messages")),
        items(request.get("tools")),
        without(request, "model", "system", "messages", "tools"),
    )


def _read_reply(events: list[Object]) -> Reply:
    reply = Reply()
    usage: Object = {}
    calls: dict[int, ToolCall] = {}
    for event in events:
        place, delta = index(event.get("index")), obj(event.get("delta"))
        message = obj(event.get("message", event))
        reply.note(message.get("model"))
        reply.finish(0, message.get("stop_reason") or delta.get("stop_reason"))
        # A later event may report only some of the counts, so each is kept by itself.
        usage |= {key: value for key, value in obj(message.get("usage")).items() if value is not None}
        for block in objects(message.get("content")) + objects(event.get("content_block")):
            if block.get("type") == "text":
                reply.text.append(text(block.get("text")))
            elif text(block.get("type")).endswith("tool_use"):
                calls[place] = ToolCall(text(block.get("id")), text(block.get("name")), block.get("input"))
                reply.tool_calls.append(calls[place])
        if delta.get("type") == "text_delta":
            reply.text.append(text(delta.get("text")))
        elif delta.get("type") == "input_json_delta" and place in calls:
            calls[place].fragments.append(text(delta.get("partial_json")))
    reply.note(input_tokens=total(usage, *_INPUT_COUNTS), output_tokens=usage.get("output_tokens"))
    return reply


MESSAGES = Format("anthropic", "chat", _accepts, _read_prompt, _read_reply)
