"""Whether two values that were written say the same, though their parts came in another order."""

import collections
import contextlib
import itertools
import json
import re
from collections.abc import Hashable, Iterator, Set
from typing import Any

from redrive.engine.sources.reorder.recorded_calls import TOKEN, GeneratedValues

_PIECE = re.compile(rf"{TOKEN.pattern[1:-1]}|\w+|\S")
_MOST_SHARED = 8
_NUMBERING = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)


def says_the_same(
    was: Any, now: Any, recorded: GeneratedValues, drawn: GeneratedValues, borrowed: Set[str]
) -> bool:
    """Compares plain data. Times and new ids that each run drew do not count, nor do `borrowed` words."""
    was, now = parsed(was), parsed(now)
    before, after = (collections.Counter(_pieces(each)) for each in (was, now))
    come = {each for each in after - before if not (drawn.explains(each) and not recorded.has_id(each))}
    if (words := {each for each in come if re.match(r"\w", each)}) and words <= borrowed:
        return True
    gone = before - after
    if come or not all(map(recorded.explains, gone)):
        return False
    return _is_alike(was, now, gone.keys() | (after - before).keys())


def parsed(value: Any) -> Any:
    """`value` with each text that is JSON replaced by its data."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        return (
            parsed(value["$bytes"]) if "$bytes" in value else {k: parsed(each) for k, each in value.items()}
        )
    return [parsed(each) for each in value] if isinstance(value, list) else value


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _pieces(each)
    else:
        yield from _PIECE.findall(str(value))


def _is_alike(was: Any, now: Any, generated: Set[str]) -> bool:
    if isinstance(was, dict) and isinstance(now, dict):
        return was.keys() == now.keys() and all(_is_alike(was[key], now[key], generated) for key in was)
    if _shape(was, generated) == _shape(now, generated):
        return True
    if not (isinstance(was, str) and isinstance(now, str)):
        return False
    # A heading or an ending may share a line with whichever part comes first or last.
    one, other = (re.findall(r"\w+|\W", each) for each in (was, now))
    return any(
        _shape("".join(one[start : len(one) - end]), generated)
        == _shape("".join(other[start : len(other) - end]), generated)
        for start, end in itertools.product(_cuts(one, other), _cuts(one[::-1], other[::-1]))
    )


def _cuts(one: list[str], other: list[str]) -> range:
    """Where a heading may end: where the two part, or a little before, if their first parts begin alike."""
    shared = next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), 0)
    return range(max(shared - _MOST_SHARED, 0), shared + 1)


def _shape(value: Any, generated: Set[str]) -> Hashable:
    """Items and lines may change places, and so may the words of one line. A word in another line counts."""
    if isinstance(value, dict):
        return frozenset((key, _shape(each, generated)) for key, each in value.items())
    if isinstance(value, list):
        return _bag(_shape(each, generated) for each in value)
    lines = _NUMBERING.sub("", str(value)).splitlines()
    return _bag(_bag(each for each in _PIECE.findall(line) if each not in generated) for line in lines)


def _bag(items: Iterator[Hashable]) -> Hashable:
    return frozenset(collections.Counter(items).items())
