"""The event model. docs/format.md says what each kind and field means."""

from collections.abc import Mapping
from typing import Any

import attrs

# What a redacted log has in place of a payload.
WITHHELD = "[withheld]"


class Encoded(bytes):
    """A value of the agent's, as the codec wrote it."""

    __slots__ = ()


@attrs.frozen
class Event:
    """One entry of a log.

    `data` holds the fields of its kind: what JSON holds, and `Encoded` values at the top level.
    """

    seq: int
    kind: str
    task: str
    time: float
    data: Mapping[str, Any]


# The fields that every event of a kind has. Readers refuse an event that lacks one.
REQUIRED: Mapping[str, Mapping[str, type]] = {
    "start": {"rules": int, "entry": dict, "args": Encoded, "sources": Encoded},
    "spawn": {},
    "exit": {},
    "call": {"type": str, "name": str, "ordinal": int, "effect": str, "args": Encoded},
    "chunk": {"call": int, "value": Encoded},
    "result": {"call": int, "status": str},
    "timer": {"deadline": float},
    "wake": {},
    "read": {"source": str},
    "choice": {"index": int},
    "mark": {"type": str},
    "end": {"outcome": str},
}
