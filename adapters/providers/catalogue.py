"""Asks a provider which models it has."""

import json
import os
import re
import urllib.parse
import urllib.request

from redrive.adapters.providers.lenient_json import obj, objects, text
from redrive.adapters.providers.routes import find_route
from redrive.store.errors import RedriveError

_OPERATION = re.compile(r"/(chat/completions|completions|embeddings|messages|responses|models/[^/]+)/?$")
_NAMES = {"gcp.gemini": "GEMINI", "x_ai": "XAI", "mistral_ai": "MISTRAL"}
_SECONDS = 30


def listed(provider: str, url: str) -> set[str]:
    """Returns the provider's models.

    `url` is from a log, which may name any host, so only known ones are asked.
    """
    name, route = _NAMES.get(provider, provider.upper()), find_route("POST", url)
    parts = urllib.parse.urlsplit(url)
    base = f"{parts.scheme}://{parts.netloc}{_OPERATION.sub('', parts.path)}"
    is_trusted = bool(route and route.known_provider()) and parts.scheme == "https"
    if configured := os.environ.get(f"{name}_BASE_URL", "").rstrip("/"):
        version = {"anthropic": "/v1", "gcp.gemini": "/v1beta"}.get(provider, "")
        base, is_trusted = configured + version, True
    if not is_trusted or provider.startswith(("azure", "gcp.vertex")):
        raise RedriveError(f"{base} was not asked for its models: to have it asked, set {name}_BASE_URL.")
    query = {"anthropic": "?limit=1000", "gcp.gemini": "?pageSize=1000"}.get(provider, "")
    try:
        request = urllib.request.Request(f"{base}/models{query}", headers={"anthropic-version": "2023-06-01"})
        if key := os.environ.get(f"{name}_API_KEY"):
            header = {"anthropic": "x-api-key", "gcp.gemini": "x-goog-api-key"}.get(provider)
            request.add_unredirected_header(header or "authorization", key if header else f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=_SECONDS) as response:
            answer = obj(json.load(response))
    except (OSError, ValueError) as error:
        raise RedriveError(f"{base} did not list its models: {error}.") from None
    entries = objects(answer.get("data")) + objects(answer.get("models"))
    if not entries:
        raise RedriveError(f"{base} did not list its models: its answer has none.")
    return {text(each.get("id") or each.get("name")).removeprefix("models/") for each in entries}
