"""Finds any of a run's known secrets in a text, in a time that does not grow with their number."""

import bisect
import copy
import itertools
import json
import sys
import urllib.parse

from redrive.engine.secrets.credentials import SHORTEST

# A text is sampled as words of 8 bytes, one every 4, so 11 bytes in a row always hold a whole sample.
_WORD, _STRIDE = 8, 4
# Up to this many, searching for each in turn is faster than sampling.
_FEW = 24


class Spellings:
    """Only grows, so any thread may search while one adds."""

    def __init__(self) -> None:
        self._placeholders: dict[bytes, bytes] = {}
        self._sorted: list[bytes] = []
        # For a word: its offset in each spelling that it stands for, and that spelling's length.
        self._places: dict[int, frozenset[tuple[int, int]]] = {}
        self._alphabet = b""
        self._longest = 0

    def __len__(self) -> int:
        return len(self._sorted)

    def copy(self) -> "Spellings":
        twin = Spellings()
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin

    def add(self, spelling: bytes, placeholder: bytes) -> None:
        size = len(spelling)
        if size < SHORTEST or spelling in self._placeholders:
            return
        self._placeholders[spelling] = placeholder
        # From the end, since keys of one kind begin alike.
        for offset in range(size - _WORD - _STRIDE + 1, size - _WORD + 1):
            word = int.from_bytes(spelling[offset : offset + _WORD], sys.byteorder)
            self._places[word] = self._places.get(word, frozenset()) | {(offset, size)}
        self._alphabet += bytes(set(spelling.translate(None, self._alphabet)))
        self._longest = max(self._longest, size)
        bisect.insort(self._sorted, spelling)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Where they are, in order. Of two that overlap the first counts, and of those the longer."""
        known = self._sorted
        if len(data) < SHORTEST or not known or (len(known) <= _FEW and max(map(data.find, known)) < 0):
            return []
        candidates: list[tuple[int, int]] = []
        for shift in range(0, _WORD, _STRIDE):
            words = memoryview(data)[shift : len(data) - (len(data) - shift) % _WORD].cast("Q")
            for index in itertools.compress(itertools.count(), map(self._places.__contains__, words)):
                at = shift + index * _WORD
                candidates += [(at - offset, -size) for offset, size in self._places[words[index]]]
        spans, free = [], 0
        for start, minus_size in sorted(candidates):
            end = start - minus_size
            if free <= start and end <= len(data) and data[start:end] in self._placeholders:
                spans.append((start, free := end))
        return spans

    def replace(self, data: bytes) -> bytes:
        if not (spans := self.spans(data)):
            return data
        parts, at = [], 0
        for start, end in spans:
            parts += [data[at:start], self._placeholders[data[start:end]]]
            at = end
        return b"".join([*parts, data[at:]])

    def begun_at(self, data: bytes) -> int:
        """Where the longest end of `data` that more bytes could make into a spelling starts."""
        if not data or data[-1] not in self._alphabet:
            return len(data)
        first = max(len(data) - self._longest, 0)
        for start in range(first + len(data[first:].rstrip(self._alphabet)), len(data)):
            if self.begun_by(data[start:]):
                return start
        return len(data)

    def begun_by(self, start: bytes) -> bytes:
        """A longer spelling that begins with `start`, if there is one."""
        following = bisect.bisect_right(self._sorted, start)
        is_begun = following < len(self._sorted) and self._sorted[following].startswith(start)
        return self._sorted[following] if is_begun else b""


def spell(value: str) -> set[str]:
    """The ways in which a value is written into URLs, JSON and tracebacks."""
    if value.isascii() and value.replace("-", "").replace("_", "").isalnum():
        return {value}
    data, quoted = to_bytes(value), json.dumps(value)[1:-1]
    escaped = {urllib.parse.quote(data, safe=safe) for safe in ("", "/")} | {urllib.parse.quote_plus(data)}
    in_json = {quoted, quoted.replace("/", "\\/"), json.dumps(value, ensure_ascii=False)[1:-1]}
    return {value, value.strip(), repr(value)[1:-1], *in_json, *escaped}


def to_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
