"""OpenAI's chat completions and legacy completions, which most other servers speak too."""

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
)
from redrive.adapters.providers.lenient_json import Object, index, items, obj, objects, text, without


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


CHAT = Format("openai", "chat", _accepts_chat, _read_chat, _read_reply)
COMPLETIONS = Format("openai", "text_completion", _accepts_completion, _read_completion, _read_reply)
