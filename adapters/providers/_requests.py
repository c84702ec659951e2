"""Changing a model call on the wire: another model, or other sampling parameters."""

import json
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any

from redrive.adapters.providers._gemini import GENERATE
from redrive.adapters.providers._json import decode, obj, parse
from redrive.adapters.providers._routes import find_route

# Azure's deployment, or what comes before Google's verb.
_MODEL_IN_PATH = re.compile(r"(?<=/deployments/)[^/]+(?=/[a-z/]+$)|[^/]+(?=(?::|%3[Aa])[A-Za-z]+/?$)")


def change_request(
    url: str, body: bytes, models: Mapping[str, str], parameters: Mapping[str, Any]
) -> tuple[str, bytes] | None:
    """None if nothing applies. A parameter whose value is None is left out."""
    route, request = find_route("POST", url), parse(decode(body))
    if route is None or not isinstance(request, dict):
        return None
    changed, new_url = dict(request), url
    if route.model and route.model in models:
        new_url = _with_model(url, models[route.model])
    if isinstance(model := request.get("model"), str) and model in models:
        changed["model"] = models[model]
    if parameters and route.format.operation != "embeddings":
        settings = changed
        if route.format is GENERATE:
            key = "generation_config" if "generation_config" in request else "generationConfig"
            settings = changed[key] = dict(obj(request.get(key)))
        settings.update(parameters)
        for name in [name for name, value in parameters.items() if value is None]:
            del settings[name]
    return None if (new_url, changed) == (url, request) else (new_url, json.dumps(changed).encode())


def _with_model(url: str, model: str) -> str:
    parts = urllib.parse.urlsplit(url)
    path = _MODEL_IN_PATH.sub(urllib.parse.quote(model, safe="@"), parts.path, count=1)
    return parts._replace(path=path).geturl()
