"""When a call that is logged as a read may have changed something all the same."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from redrive.engine.model_effects import effect_at_provider
from redrive.store import codec

# A run's `effects`. Under 0 a guessed read was sent before it was on disk, and an SQLite database in memory
# reached files unseen and read the clock anew within a statement.
EFFECT_RULES = 1
# A request by any other method of HTTP is a write.
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

# By a call's type, the names of the reads that only look like reads: a GET may send a message, and a SELECT
# may call a function that writes. Other reads have the user's word, or a library's.
_GUESSED = {
    "http": re.compile(".*", re.DOTALL),
    "transfer": re.compile("sending .*", re.DOTALL),
    "query": re.compile(r"\w+ (select|show|values|table|with)|sqlite fetch"),
    "mcp": re.compile(r"mcp (?!connect|listen).*"),
    "process": re.compile(r".* communicate"),
}


def is_guessed(type: str, name: str) -> bool:
    return type in _GUESSED and bool(_GUESSED[type].fullmatch(name))


def effect_of_model(name: str, args: Any) -> str | None:
    """What a model call over HTTP does besides asking, in words."""
    match args:
        case {"url": str(url), "body": bytes(body)} if " /" in name:
            return effect_at_provider(url, body)
    return None


def may_have_acted(call: Mapping[str, Any]) -> bool:
    """For the fields of a logged read."""
    if call["type"] == "model":
        with contextlib.suppress(codec.Undecodable, ValueError):
            return effect_of_model(call["name"], codec.decode(call["args"])) is not None
    return "safe" not in call and is_guessed(call["type"], call["name"])


def starts_process(type: str, name: str) -> bool:
    """The calls that deal with a process later have more words in their names."""
    return (type == "process" and len(name.split()) <= 2) or (type, name) == ("mcp", "mcp connection")
