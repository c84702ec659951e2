"""What says which part of a secret a piece had, such as `__secret_KEY__[3:7]`.

A run that goes on in the world needs its secrets back, and a share of a placeholder names none.
"""

import re
from typing import Any

from redrive.engine.secrets.known import to_bytes
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.secrets.scrubber import Secrets
from redrive.store import codec
from redrive.store.events import Encoded

_SLICE = re.compile(rb"(%b)\[(\d{1,9}):(\d{0,9})\]" % PLACEHOLDER.pattern.encode())


def written(placeholder: bytes, start: int, stop: int | None) -> bytes:
    return b"%b[%d:%b]" % (placeholder, start, b"" if stop is None else b"%d" % stop)


def filled(secrets: Secrets, value: Encoded) -> Encoded | None:
    """With today's secrets in the place of its slices, if they are all known."""
    refill = secrets.register.refill
    if any(refill(name) == name for name, _, _ in _SLICE.findall(value)):
        return None

    def part(match: re.Match[bytes]) -> bytes:
        return refill(match[1])[int(match[2]) : int(match[3]) if match[3] else None]

    def change(text: Any, *_: object) -> Any:
        data = _SLICE.sub(part, to_bytes(text))
        return data if isinstance(text, bytes) else data.decode(errors="replace")

    return codec.rewrite(value, change)
