"""Reads JSON that may be cut short or hold any type in any place, without raising."""

import json
import math
import re
from typing import Any

Object = dict[str, Any]

# A string (perhaps unclosed) is one token, so that the punctuation inside it is passed over.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{},]', re.DOTALL)
_CLOSER = {"[": "]", "{": "}"}


def _finite(literal: str) -> float | str:
    # NaN and infinity stay text: strict JSON could not print them again.
    number = float(literal)
    return number if math.isfinite(number) else literal


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=str, strict=False)


def decode(body: bytes) -> str:
    return body.decode("utf-8-sig", "replace")


def parse(source: str, default: Any = None) -> Any:
    try:
        return _DECODER.decode(source)
    except (ValueError, RecursionError):
        return default


def salvage(source: str) -> Any:
    """The document, or if it was cut, every value that is known to have arrived whole."""
    if (whole := parse(source)) is not None:
        return whole
    closers: list[str] = []
    end = depth = 0
    for match in _TOKEN.finditer(source):
        token = match[0]
        if token in _CLOSER:
            closers.append(_CLOSER[token])
        elif token == ",":
            end, depth = match.start(), len(closers)
        elif token in ("]", "}") and closers:
            closers.pop()
            end, depth = match.end(), len(closers)
    return parse(source[:end] + "".join(reversed(closers[:depth])))


def obj(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """A list as it is, and a lone value as a list of one: several providers accept either."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def objects(value: Any) -> list[Object]:
    return [item for item in items(value) if isinstance(item, dict)]


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def count(value: Any, default: int | None = None) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else default


def index(value: Any, default: int = 0) -> int:
    number = count(value)
    return default if number is None else number


def total(source: Object, *keys: str) -> int | None:
    """The sum of those counts that are there, or None when none is."""
    counts = [number for key in keys if (number := count(source.get(key))) is not None]
    return sum(counts) if counts else None


def without(source: Object, *keys: str) -> Object:
    return {key: value for key, value in source.items() if key not in keys}
