"""Changing a model call on the wire: another model, or other sampling parameters."""

import json
import urllib.parse
from collections.abc import Mapping
from typing import Any

from redrive.adapters.providers._gemini import GENERATE
from redrive.adapters.providers._json import decode, obj, parse
from redrive.adapters.providers._routes import find_route


def change_request(
    url: str, body: bytes, models: Mapping[str, str], parameters: Mapping[str, Any]
) -> tuple[str, bytes] | None:
    """None if nothing applies. A parameter whose value is None is left out."""
    route, request = find_route("POST", url), parse(decode(body))
    if route is None or not isinstance(request, dict):
        return None
    changed, new_url = dict(request), url
    if route.model and route.model in models:
        before, _, after = url.rpartition(f"/{urllib.parse.quote(route.model, safe='@')}")
        new_url = f"{before}/{urllib.parse.quote(models[route.model], safe='@')}{after}"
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
