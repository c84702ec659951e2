"""How a query is named in the log, whatever its driver."""

import re
from collections.abc import Iterator
from typing import Any

from redrive.engine.calls import Effect

_FIRST_WORD = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(\w+)", re.DOTALL)
_READING = ("select", "show", "values", "table", "with")
_WRITING = re.compile(r"(?i)\b(insert|update|delete|replace|merge|into|nextval|setval)\b|;\s*\S")


def describe(sql: object, parameters: dict[str, Any]) -> tuple[str, Effect, Any]:
    """Only what looks like a question is a read, and that is a guess: see `effects`."""
    text = sql.decode(errors="replace") if isinstance(sql, bytes) else str(sql)
    word = first_word(text)
    effect: Effect = "read" if word in _READING and not _WRITING.search(text) else "write"
    return word, effect, {"sql": text, **parameters}


def first_word(text: str) -> str:
    return match[1].lower() if (match := _FIRST_WORD.match(text)) else "query"


def repeatable(rows: Any) -> Any:
    """Rows must be logged before the driver uses them up."""
    return list(rows) if isinstance(rows, Iterator) else rows
