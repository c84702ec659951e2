"""Finds where scrubbing changed a text, and divides a placeholder among the pieces that its secret came in.

A piece's share of a placeholder names no secret, and a run that goes on in the world needs its secrets back.
So each share also has a *slice*, such as `__secret_KEY__[3:7]`, which says what the piece had.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.streams.cutting import TRIFLE
from redrive.engine.secrets.text import spliced
from redrive.store import codec
from redrive.store.events import Encoded

_SLICE = re.compile(rb"(%b)\[(\d{1,9}):(\d{0,9})\]" % PLACEHOLDER.pattern.encode())
_ONE = re.compile(PLACEHOLDER.pattern.encode())
_IN_A_ROW = re.compile(b"((?:%b)+)" % _ONE.pattern)


class Edit(NamedTuple):
    """A range of a text, and what replaces it."""

    start: int
    stop: int
    text: bytes
    # If `text` is only a share of what hides a secret: what lets `resume` put back the secret's own share.
    slice: bytes | None = None


def applied(text: bytes, edits: Iterable[Edit], *, as_slices: bool = False) -> bytes:
    if as_slices:
        edits = [edit if edit.slice is None else edit._replace(text=edit.slice) for edit in edits]
    return spliced(text, [edit[:3] for edit in edits])


def between(original: bytes, scrubbed: bytes, at: int = 0, separators: bytes = b"\n ") -> list[Edit]:
    """The edits that turn `original`, which is at the offset `at`, into `scrubbed`.

    Lines, and if need be words, are compared one by one.
    """
    if original == scrubbed:
        return []
    found = [] if b"\n" in separators else _placeholders(original, scrubbed)
    if found or not separators:
        found = found or [_middle(original, scrubbed)]
        return [
            Edit(at + start, at + stop, text) for start, stop, text in found if original[start:stop] != text
        ]
    old, new = original.split(separators[:1]), scrubbed.split(separators[:1])
    edits = []
    for part, now in zip(old, new, strict=True) if len(old) == len(new) else [(original, scrubbed)]:
        edits += between(part, now, at, separators[1:])
        at += len(part) + 1
    return edits


def apart(edit: Edit, original: bytes, value_of: Callable[[bytes], bytes | None]) -> Iterator[Edit]:
    """Splits an edit of several secrets in a row, so that none has a share of another's placeholder."""
    start, stop, text, _ = edit
    while (match := _ONE.match(text)) and match.end() < len(text):
        value = value_of(match[0])
        if not (value and original.startswith(value, start, stop - 1)):
            break
        yield Edit(start, start := start + len(value), match[0])
        text = text[match.end() :]
    yield Edit(start, stop, text)


def _placeholders(original: bytes, scrubbed: bytes) -> list[tuple[int, int, bytes]]:
    first, *rest = _IN_A_ROW.split(scrubbed)
    if not (rest and original.startswith(first) and original.endswith(rest[-1])):
        return []
    found, at, end = [], len(first), len(original) - len(rest[-1])
    for index in range(0, len(rest), 2):
        placeholder, following = rest[index : index + 2]
        stop = end if index + 2 == len(rest) else original.find(following, at + 1, end)
        if stop <= at:
            return []
        found.append((at, stop, placeholder))
        at = stop + len(following)
    return found


def _middle(original: bytes, scrubbed: bytes) -> tuple[int, int, bytes]:
    """The one range in which they differ, for a change that shows no placeholder, as in base64."""
    start = min(_in_common(original, scrubbed), max(len(original) - 1, 0))
    same = _in_common(original[start + 1 :][::-1], scrubbed[start:][::-1])
    return start, len(original) - same, scrubbed[start : len(scrubbed) - same]


def _in_common(one: bytes, other: bytes) -> int:
    differing = itertools.compress(itertools.count(), map(operator.ne, one, other))
    return next(differing, min(len(one), len(other)))


def shared(text: bytes, sizes: Sequence[int]) -> Iterator[tuple[bytes, bytes]]:
    """Cuts `text`, which hides a secret, for pieces that had these amounts of it. Gives shares and slices.

    It is cut where the secret was, as a replayed agent would slice it, but so that no share is empty
    while there is enough to go round: agents skip an empty piece, or take it for the end.
    """
    size, count = len(text), len(sizes)
    offsets = [0, *itertools.accumulate(sizes)][:-1]
    cuts = [0]
    for index, at in enumerate(offsets[1:], 1):
        cut = at if at <= TRIFLE else max(min(at, size - count + index), cuts[-1] + 1)
        cuts.append(max(min(cut, size - 1), 0))
    is_placeholder = _ONE.fullmatch(text) and len(_ONE.findall(text)) == 1
    for index, (start, stop) in enumerate(zip(cuts, [*cuts[1:], None], strict=True)):
        share, end = text[start:stop], None if stop is None else offsets[index + 1]
        yield share, _as_slice(text, offsets[index], end) if is_placeholder else share


def _as_slice(placeholder: bytes, start: int, stop: int | None) -> bytes:
    return b"%b[%d:%b]" % (placeholder, start, b"" if stop is None else b"%d" % stop)


def filled(secrets: Secrets, value: Encoded) -> Encoded | None:
    """`value` with today's secrets in the place of its slices, or None if some are unknown."""
    refill = secrets.register.refill
    if any(refill(name) == name for name, _, _ in _SLICE.findall(value)):
        return None

    def part(match: re.Match[bytes]) -> bytes:
        return refill(match[1])[int(match[2]) : int(match[3]) if match[3] else None]

    def change(text: Any, *_: object) -> Any:
        data = _SLICE.sub(part, to_bytes(text))
        return data if isinstance(text, bytes) else data.decode(errors="replace")

    return codec.rewrite(value, change)
