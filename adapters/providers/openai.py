"""Reads OpenAI's formats: chat and legacy completions, which most servers speak, Responses and embeddings."""

from typing import Any

from redrive.adapters.providers.formats import (
    Format,
    Prompt,
    Reply,
    ToolCall,
    conversation,
    has_messages,
    has_model,
    inputs,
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


def _accepts_chat(request: Object, model_in_url: bool) -> bool:
    # No model is asked for: a local server that holds just one needs none.
    return has_messages(request)


def _accepts_completion(request: Object, model_in_url: bool) -> bool:
    return "prompt" in request and (model_in_url or has_model(request) or "max_tokens" in request)


def _read_chat(request: Object) -> Prompt:
    return Prompt(
        conversation(None, request.get("messages")),
        items(request.get("tools")) + items(request.get("functions")),
        without(request, "model", "messages", "tools", "functions"),
    )


def _read_completion(request: Object) -> Prompt:
    return Prompt(inputs(request.get("prompt")), [], without(request, "model", "prompt"))


def _read_reply(events: list[Object]) -> Reply:
    reply = Reply()
    calls: dict[tuple[int, int], list[ToolCall]] = {}
    for event in events:
        usage = obj(event.get("usage") or obj(event.get("x_groq")).get("usage"))
        reply.note(event.get("model"), usage.get("prompt_tokens"), usage.get("completion_tokens"))
        for position, choice in enumerate(objects(event.get("choices"))):
            number = index(choice.get("index"), position)
            reply.finish(number, choice.get("finish_reason"))
            said = obj(choice.get("delta") or choice.get("message"))
            if number == 0:
                reply.text.append(_text(said.get("content") or said.get("refusal") or choice.get("text")))
            parts = objects(said.get("tool_calls"))
            parts += [{"function": function} for function in objects(said.get("function_call"))]
            for place, part in enumerate(parts):
                _add_to_call(calls.setdefault((number, index(part.get("index"), place)), []), part)
    reply.tool_calls = [call for slot in sorted(calls) for call in calls[slot]]
    return reply


def _text(content: Any) -> str:
    return text(content) or "".join(text(part.get("text")) for part in objects(content))


def _add_to_call(slot: list[ToolCall], part: Object) -> None:
    function = obj(part.get("function") or part.get("custom"))
    call_id, name = text(part.get("id")), text(function.get("name"))
    # Some servers give every call the same index; a name under a new id then starts the next call.
    if not slot or (name and call_id and slot[-1].id not in ("", call_id)):
        slot.append(ToolCall())
    call = slot[-1]
    call.id = call.id or call_id
    if name != call.name:  # Others repeat the whole name in every chunk.
        call.name += name
    arguments = function.get("arguments", function.get("input"))
    if isinstance(arguments, str):
        call.fragments.append(arguments)
    elif arguments is not None:
        call.arguments = arguments


def _accepts_responses(request: Object, model_in_url: bool) -> bool:
    # A prompt stored with the provider brings its own model and input.
    if text(obj(request.get("prompt")).get("id")).startswith("pmpt_"):
        return True
    return (model_in_url or has_model(request)) and any(key in request for key in _SOURCES_OF_INPUT)


def _read_responses(request: Object) -> Prompt:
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


def _read_output(events: list[Object]) -> Reply:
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
        said = (part.get("text") or part.get("refusal") or part.get("transcript") for part in parts)
        reply.text += deltas or map(text, said)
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


def _accepts_embeddings(request: Object, model_in_url: bool) -> bool:
    return "input" in request and (model_in_url or has_model(request))


def _read_embeddings(request: Object) -> Prompt:
    return Prompt(inputs(request.get("input")), [], without(request, "model", "input"))


def _read_embedded(events: list[Object]) -> Reply:
    reply = Reply()
    for event in events:
        usage = obj(event.get("usage"))
        reply.note(event.get("model"), usage.get("prompt_tokens", usage.get("total_tokens")))
    return reply


CHAT = Format("openai", "chat", _accepts_chat, _read_chat, _read_reply)
COMPLETIONS = Format("openai", "text_completion", _accepts_completion, _read_completion, _read_reply)
RESPONSES = Format("openai", "chat", _accepts_responses, _read_responses, _read_output)
EMBEDDINGS = Format("openai", "embeddings", _accepts_embeddings, _read_embeddings, _read_embedded)
