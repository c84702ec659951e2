"""Patterns that are compiled on first use. Most runs need few of them, and together they slow every start."""

import re
from typing import Any, AnyStr, cast


class _Pattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(re.compile(*self._source), name))
        return method


def compiled(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast(re.Pattern[AnyStr], _Pattern(pattern, flags))
