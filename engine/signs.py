"""One pass over a text tells which of the patterns for credentials can match it. Most often none can."""

import functools
import re

from ahocorasick_rs import BytesAhoCorasick

from redrive.engine import credentials
from redrive.store import codec

# Bytes: what a credential's name may take up before its value, and a match of a user's pattern in a stream.
CONTEXT = 256
_IN_TEXT = [(sign.encode(), pattern.encode()) for sign, pattern in credentials.IN_TEXT]
_IN_VALUES = codec.SECRET, credentials.MARKED, *credentials.HEADERS
_SIGNS = sorted({*(sign for sign, _ in _IN_TEXT), *(name.encode() for name in _IN_VALUES)})
_find = BytesAhoCorasick(_SIGNS).find_matches_as_indexes
# Bounds the list of matches, of which a large value may have millions.
_WINDOW, _OVERLAP = 1 << 20, max(map(len, _SIGNS))
# Most are never needed, and together they slow every start.
_compiled = functools.cache(re.compile)


def _signs_in(data: bytes) -> set[bytes]:
    windows = (data[at : at + _WINDOW + _OVERLAP] for at in range(0, len(data), _WINDOW))
    return {_SIGNS[match[0]] for window in windows for match in _find(window, overlapping=True)}


def has_any(data: bytes) -> bool:
    return bool(_find(data) if len(data) <= _WINDOW else _signs_in(data))


def patterns_for(data: bytes) -> list[re.Pattern[bytes]]:
    if len(data) < 512 and not _find(data):
        return []
    found = _signs_in(data)
    return [_compiled(pattern) for sign, pattern in _IN_TEXT if sign in found]


def unfinished(text: bytes) -> int:
    """The length of a credential's value that runs to the end of `text`."""
    if text.endswith(b"\n"):
        return 0
    word = max(map(text.rfind, (b" ", b"\n", b'"'))) + 1
    tail = text[(start := max(word - CONTEXT, 0)) :]
    may_match = word < len(text) and (has_any(tail) or b"://" in tail)
    match = credentials.UNFINISHED.search(text, start) if may_match else None
    return len(match[match.lastindex or 0]) if match else 0
