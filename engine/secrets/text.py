"""Small helpers for searching and changing bytes, which the whole package shares."""

import re
from collections.abc import Iterable
from typing import Any, AnyStr, cast


class _Pattern:
    """Stands in for a compiled pattern until one of its methods is used."""

    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(*self._source), name))
        return method


def compiled(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, put off until first use: most runs need few patterns, and all would slow a start."""
    return cast(re.Pattern[AnyStr], _Pattern(pattern, flags))


def spliced(data: bytes, changes: Iterable[tuple[int, int, bytes]]) -> bytes:
    """`data` with each range replaced, or the same object if there is none. They must be in order."""
    parts, at = list[bytes](), 0
    for start, end, new in changes:
        parts += data[at:start], new
        at = end
    return b"".join([*parts, data[at:]]) if parts else data
