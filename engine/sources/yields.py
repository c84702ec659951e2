"""What a served agent streams to its client. On replay it is compared as printed output is."""

import json

from redrive.store import codec
from redrive.store.events import Encoded


def as_text(item: Encoded) -> str:
    """Text runs on, since keeping a secret out of the log may move the cuts between its pieces."""
    value = codec.to_json(item)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) + "\n"
