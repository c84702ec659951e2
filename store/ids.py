"""The rules for a run's id, and the entry that a listing has for each."""

import os
from typing import Any, NamedTuple

SUFFIX = ".redrive"
LAST = "last"
_MAX_BYTES = 200


class Listing(NamedTuple):
    """A run with either its summary or the reason that it cannot be read."""

    id: str
    summary: dict[str, Any] | None = None
    error: str | None = None


def new_id() -> str:
    return os.urandom(4).hex()


def objection(id: str) -> str | None:
    """Why `id` cannot name a run, if it cannot."""
    if not id:
        return "it is empty"
    if id.casefold() == LAST:
        return "that word stands for the latest run"
    if "/" in id or "\\" in id or not id.isprintable():
        return "it holds a slash or an unprintable character"
    if id[0] in ".-" or id != id.strip():
        return "it begins with a dot or a dash, or has a space at one end"
    if id.endswith(SUFFIX):
        return f"only bundles end in {SUFFIX}"
    if len(id.encode()) > _MAX_BYTES:
        return f"it is longer than {_MAX_BYTES} bytes"
    return None
