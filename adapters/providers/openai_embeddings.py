"""OpenAI's embeddings."""

from redrive.adapters.providers.formats import Format, Prompt, Reply, has_model, inputs
from redrive.adapters.providers.lenient_json import Object, obj, without


def _accepts(request: Object, model_in_url: bool) -> bool:
    return "input" in request and (model_in_url or has_model(request))


def _read_prompt(request: Object) -> Prompt:
    return Prompt(inputs(request.get("input")), [], without(request, "model", "input"))


def _read_reply(events: list[Object]) -> Reply:
    reply = Reply()
    for event in events:
        usage = obj(event.get("usage"))
        reply.note(event.get("model"), usage.get("prompt_tokens", usage.get("total_tokens")))
    return reply


EMBEDDINGS = Format("openai", "embeddings", _accepts, _read_prompt, _read_reply)
