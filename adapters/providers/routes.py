"""Reads a URL: the wire format by its path, the provider by its host, and sometimes the model."""

import re
from urllib.parse import unquote, urlsplit

import attrs

from redrive.adapters.providers.anthropic import MESSAGES
from redrive.adapters.providers.formats import Format
from redrive.adapters.providers.gemini import EMBED, GENERATE
from redrive.adapters.providers.openai import CHAT, COMPLETIONS, EMBEDDINGS, RESPONSES

# In place of a method, for a model call that was made of a websocket's messages.
OVER_WEBSOCKET = "WS"
_BY_LAST_SEGMENT = {
    "completions": COMPLETIONS,
    "embeddings": EMBEDDINGS,
    "messages": MESSAGES,
    "responses": RESPONSES,
}
# Google's paths end in MODEL:VERB.
_BY_VERB = {
    "generateContent": GENERATE,
    "streamGenerateContent": GENERATE,
    "embedContent": EMBED,
    "batchEmbedContents": EMBED,
    "rawPredict": MESSAGES,
    "streamRawPredict": MESSAGES,
}
# Vertex's :predict runs any deployed model, so only Google's own embedding models count.
_VERTEX_EMBEDDING = re.compile(r"/publishers/google/models/[^/]*embedding[^/]*:predict$")
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/(?:chat/completions|completions|embeddings|responses)$")

# The names are OpenTelemetry's, where it has one. Subdomains count.
_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "services.ai.azure.com": "azure.ai.inference",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.together.xyz": "together",
    "api.x.ai": "x_ai",
}


@attrs.frozen
class Endpoint:
    """What a model call's URL says about it."""

    format: Format
    host: str
    model: str | None

    def known_provider(self) -> str | None:
        if self.host.endswith("-aiplatform.googleapis.com"):  # A region, joined by a hyphen.
            return "gcp.vertex_ai"
        dotted = f".{self.host}"
        return next((name for host, name in _PROVIDERS.items() if dotted.endswith(f".{host}")), None)


def find_route(method: str, url: str) -> Endpoint | None:
    if method.upper() not in ("POST", OVER_WEBSOCKET):
        return None
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    path = unquote(parts.path).rstrip("/")
    last = path.rpartition("/")[2]
    if method == OVER_WEBSOCKET:
        return Endpoint(RESPONSES, parts.hostname or "", None) if last in ("realtime", "responses") else None
    model, _, verb = last.rpartition(":")
    if model:
        found = EMBED if _VERTEX_EMBEDDING.search(path) else _BY_VERB.get(verb)
    else:
        found = CHAT if path.endswith("/chat/completions") else _BY_LAST_SEGMENT.get(last)
        if found and (deployment := _AZURE_DEPLOYMENT.search(path)):
            model = deployment[1]
    return Endpoint(found, parts.hostname or "", model or None) if found else None
