"""Reads Gemini's formats, on Google's own API and on Vertex. A key may be in camelCase or snake_case."""

from typing import Any

from redrive.adapters.providers.formats import Format, Prompt, Reply, ToolCall, message
from redrive.adapters.providers.lenient_json import Object, index, items, obj, objects, text, total, without

_SYSTEM = ("systemInstruction", "system_instruction")
_CONFIG = ("generationConfig", "generation_config")
_BATCHES = ("requests", "instances")


def _message(content: Any) -> Object:
    if isinstance(content, dict) and "parts" in content:
        return message({"content": content["parts"], **without(content, "parts")})
    return message(content)


def _accepts_generate(request: Object, model_in_url: bool) -> bool:
    return "contents" in request


def _read_generate(request: Object) -> Prompt:
    # SDKs label the system instruction "user"; the API ignores that role.
    system = [{**_message(request[key]), "role": "system"} for key in _SYSTEM if request.get(key) is not None]
    parameters = without(request, "model", "contents", "tools", *_SYSTEM)
    for key in _CONFIG:
        if isinstance(parameters.get(key), dict):
            parameters.update(parameters.pop(key))
    contents = [_message(content) for content in items(request.get("contents"))]
    return Prompt(system + contents, items(request.get("tools")), parameters)


def _read_generated(events: list[Object]) -> Reply:
    reply = Reply()
    for event in events:
        usage = obj(event.get("usageMetadata"))
        output_tokens = total(usage, "candidatesTokenCount", "thoughtsTokenCount")
        reply.note(event.get("modelVersion"), usage.get("promptTokenCount"), output_tokens)
        for position, candidate in enumerate(objects(event.get("candidates"))):
            number = index(candidate.get("index"), position)
            reply.finish(number, candidate.get("finishReason"))
            for part in objects(obj(candidate.get("content")).get("parts")):
                call = obj(part.get("functionCall"))
                if name := text(call.get("name")):
                    reply.tool_calls.append(ToolCall(text(call.get("id")), name, call.get("args", {})))
                elif number == 0 and not part.get("thought"):
                    reply.text.append(text(part.get("text")))
    return reply


def _accepts_embed(request: Object, model_in_url: bool) -> bool:
    return any(key in request for key in ("content", *_BATCHES))


def _read_embed(request: Object) -> Prompt:
    messages = [_message(content) for content in items(request.get("content"))]
    for key in _BATCHES:
        # Each entry of a batch has settings of its own, which stay with it.
        for entry in items(request.get(key)):
            content = entry.get("content") if isinstance(entry, dict) else entry
            messages.append(_message(content) | without(obj(entry), "content", "model"))
    return Prompt(messages, [], without(request, "model", "content", *_BATCHES))


def _read_embedded(events: list[Object]) -> Reply:
    reply = Reply()
    for event in events:
        reply.note(input_tokens=obj(event.get("usageMetadata")).get("promptTokenCount"))
        for prediction in objects(event.get("predictions")):
            statistics = obj(obj(prediction.get("embeddings")).get("statistics"))
            if (tokens := total(statistics, "token_count")) is not None:
                reply.input_tokens = (reply.input_tokens or 0) + tokens
    return reply


GENERATE = Format("gcp.gemini", "generate_content", _accepts_generate, _read_generate, _read_generated)
EMBED = Format("gcp.gemini", "embeddings", _accepts_embed, _read_embed, _read_embedded)
