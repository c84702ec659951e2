"""A value as the page shows it: as text, as named fields, or as JSON.

JSON goes as its text, since a browser's parser would round large numbers and reorder keys.
"""

from typing import Any

from redrive._describe.json_text import as_text, maybe_json
from redrive.store import codec

Shown = dict[str, Any]
_MOST_FIELDS = 60


def shown(value: Any, *, depth: int = 2) -> Shown:
    """Lays out a value for the page. Objects become fields down to `depth`, and JSON below that."""
    match value:
        case str():
            return {"text": value}
        case {"$bytes": str(text)} if len(value) == 1:
            return {"text": text}
        case dict() if depth and 0 < len(value) <= _MOST_FIELDS:
            return {"fields": [[name, shown(each, depth=depth - 1)] for name, each in value.items()]}
    return {"json": as_text(value)}


def logged(encoded: bytes) -> Shown:
    return shown(codec.to_json(encoded))


def body(data: bytes) -> Shown:
    """Lays out an HTTP body as it was sent. The page may indent one that is JSON."""
    form = codec.to_json(codec.encode(data))
    if "$bytes" not in form:
        return shown(form)
    text = form["$bytes"]
    return {"text" if maybe_json(text) is text else "json": text}
