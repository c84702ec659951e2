"""A quick search of a text tells which of the patterns for credentials can match it. Most often none can."""

import functools
import itertools
import re

from redrive.engine.secrets import credentials
from redrive.store import codec

# Bytes: what a credential's name may take up before its value, and a match of a user's pattern in a stream.
CONTEXT = 256
_IN_TEXT = [(sign.encode(), pattern.encode()) for sign, pattern in credentials.IN_TEXT]
_IN_VALUES = codec.SECRET, credentials.MARKED, *credentials.HEADERS
_SIGNS = sorted({*(sign for sign, _ in _IN_TEXT), *(name.encode() for name in _IN_VALUES)})
# The commonest in text first. Any other byte counts as rarer still.
_COMMON = b" etaoinsrhldcumfpgybv.kwxz"
# Most are never needed, and together they slow every start.
_compiled = functools.cache(re.compile)


def _rarest_byte(sign: bytes) -> int:
    return max(sign, key=lambda byte: _COMMON.index(byte) if byte in _COMMON else len(_COMMON))


def _search(byte: int, signs: list[bytes]) -> re.Pattern[bytes]:
    """Finds any of `signs` by a byte that they share, since `re` skips quickly to one fixed first byte."""
    ends = (b"%b(?<=%b)" % (re.escape(sign[sign.index(byte) + 1 :]), re.escape(sign)) for sign in signs)
    return re.compile(b"%b(?:%b)" % (re.escape(bytes([byte])), b"|".join(ends)))


_GROUPS = [
    (byte, _search(byte, signs := list(group)).search, signs)
    for byte, group in itertools.groupby(sorted(_SIGNS, key=_rarest_byte), _rarest_byte)
]


def has_any(data: bytes) -> bool:
    # A generator would double the time for a small value.
    for byte, search, _ in _GROUPS:  # noqa: SIM110
        if byte in data and search(data):
            return True
    return False


def patterns_for(data: bytes) -> list[re.Pattern[bytes]]:
    found = [
        sign
        for byte, search, signs in _GROUPS
        if byte in data and search(data)
        for sign in signs
        if sign in data
    ]
    return [_compiled(pattern) for sign, pattern in _IN_TEXT if sign in found] if found else []


def unfinished(text: bytes) -> int:
    """The length of a credential's value that runs to the end of `text`."""
    if text.endswith(b"\n"):
        return 0
    word = max(map(text.rfind, (b" ", b"\n", b'"'))) + 1
    tail = text[(start := max(word - CONTEXT, 0)) :]
    may_match = word < len(text) and (has_any(tail) or b"://" in tail)
    match = credentials.UNFINISHED.search(text, start) if may_match else None
    return len(match[match.lastindex or 0]) if match else 0
