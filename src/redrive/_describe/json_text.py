"""Writes JSON for people to read, and parses text that may be JSON."""

import contextlib
import json
from typing import Any


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def parsed(text: str | bytes) -> Any:
    """The parsed value, or None if `text` is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def maybe_json(text: Any) -> Any:
    """Parses a string that holds a JSON object or array, and returns anything else as it is."""
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=str)
    return text
