"""JSON as people read it, and text that may be JSON."""

import contextlib
import json
from typing import Any


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def parsed(text: str | bytes) -> Any:
    """None if it is no JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def maybe_json(text: Any) -> Any:
    """Objects and lists often travel as JSON inside a string."""
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=str)
    return text
