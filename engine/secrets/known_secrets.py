"""Finds any of a run's known secrets in a text, in a time that does not grow with their number."""

import bisect
import copy
import functools
import itertools
import json
import re
import sys
import urllib.parse
from collections.abc import Iterator

from redrive.engine.secrets.detection.detector import SHORTEST_WORD, WORD_BYTES
from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.text import compiled, spliced

# A text is sampled as words of 8 bytes, one every 4, so 11 bytes in a row always hold a whole sample.
_WORD, _STRIDE = 8, 4
# Up to this many, searching for each in turn is faster than sampling.
_FEW = 24
# A spelling shorter than SHORTEST counts only as a whole word, and is looked up by this much of its start.
SHORTEST_AS_WORD = 6
_WORD_START = compiled(
    rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%%[0-9A-F]{2}))(?=(\S{%d}))" % SHORTEST_AS_WORD
)


class KnownSecrets:
    """A set of spellings of secrets, each with its placeholder, that can be searched for all at once.

    It only grows, so any thread may search while one adds.
    """

    def __init__(self) -> None:
        self._placeholders: dict[bytes, bytes] = {}
        self._sorted: list[bytes] = []
        # For a word: its offset in each spelling that it stands for, and that spelling's length.
        self._places: dict[int, frozenset[tuple[int, int]]] = {}
        self._short: dict[bytes, tuple[bytes, ...]] = {}
        # Those that can only be inside a long word, and the rest.
        self._tokens: list[bytes] = []
        self._others: list[bytes] = []
        self._alphabet = b""
        self._longest = 0

    def __len__(self) -> int:
        return len(self._sorted)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._sorted)

    def copy(self) -> "KnownSecrets":
        twin = KnownSecrets()
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin

    def add(self, spelling: bytes, placeholder: bytes) -> None:
        size = len(spelling)
        if size < SHORTEST_AS_WORD or spelling in self._placeholders:
            return
        self._placeholders[spelling] = placeholder
        if size < SHORTEST:
            start = spelling[:SHORTEST_AS_WORD]
            self._short[start] = (*self._short.get(start, ()), spelling)
        # From the end, since keys of one kind begin alike.
        places = self._places
        for part, place in _samples_of(size):
            word = int.from_bytes(spelling[part], sys.byteorder)
            places[word] = places[word] | place if word in places else place
        is_token = size >= SHORTEST_WORD and not spelling.strip(WORD_BYTES)
        (self._tokens if is_token else self._others).append(spelling)
        if others := spelling.translate(None, self._alphabet):
            self._alphabet += bytes(set(others))
        self._longest = max(self._longest, size)
        bisect.insort(self._sorted, spelling)

    def may_be_in(self, data: bytes, words: bytes | None = None) -> bool:
        """A quick test with no false negatives. `words` are the long words of `data`, if known."""
        words = data if words is None else words
        if words and (self._sampled(words) if len(self._tokens) > _FEW else _has_any(words, self._tokens)):
            return True
        if len(self._others) > _FEW:
            return bool(self._short or self._sampled(data))
        return _has_any(data, self._others)

    def _sampled(self, data: bytes) -> list[tuple[int, int]]:
        """The start and the negated length of each long spelling that may be in `data`."""
        candidates: list[tuple[int, int]] = []
        for shift in range(0, _WORD, _STRIDE) if len(data) >= SHORTEST else ():
            words = memoryview(data)[shift : len(data) - (len(data) - shift) % _WORD].cast("Q")
            for index in itertools.compress(itertools.count(), map(self._places.__contains__, words)):
                at = shift + index * _WORD
                candidates += [(at - offset, -size) for offset, size in self._places[words[index]]]
        return candidates

    def _candidates(self, data: bytes) -> list[tuple[int, int]]:
        if len(self._sorted) <= 4 * _FEW:
            found = [(at, -len(each)) for each in self._sorted if each in data for at in _places(data, each)]
            return [(at, size) for at, size in found if -size >= SHORTEST or _is_word(data, at, at - size)]
        short = (
            (match.start(), -len(each))
            for match in (_WORD_START.finditer(data) if self._short else ())
            for each in self._short.get(match[1], ())
        )
        return self._sampled(data) + [(at, size) for at, size in short if _is_word(data, at, at - size)]

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Where the secrets are, in order. Of two that overlap the first counts, and of those the longer."""
        candidates = self._candidates(data)
        spans, free = [], 0
        for start, minus_size in sorted(candidates):
            end = start - minus_size
            if free <= start and end <= len(data) and data[start:end] in self._placeholders:
                spans.append((start, free := end))
        return spans

    def replace(self, data: bytes) -> bytes:
        spans = self.spans(data)
        return spliced(data, [(start, end, self._placeholders[data[start:end]]) for start, end in spans])

    def begun_at(self, data: bytes) -> int:
        """The offset from which the end of `data` could be the start of a spelling."""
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


@functools.lru_cache(1024)
def _samples_of(size: int) -> list[tuple[slice, frozenset[tuple[int, int]]]]:
    """Shared by all spellings of a size, since sets of their own would keep the collector busy."""
    offsets = range(size - _WORD - _STRIDE + 1, size - _WORD + 1) if size >= SHORTEST else ()
    return [(slice(offset, offset + _WORD), frozenset({(offset, size)})) for offset in offsets]


def _has_any(data: bytes, spellings: list[bytes]) -> bool:
    return bool(spellings) and max(map(data.find, spellings)) >= 0


def _places(data: bytes, spelling: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(spelling, at + 1)) >= 0:
        yield at


def _is_word(data: bytes, start: int, end: int) -> bool:
    return bool(_WORD_START.match(data, start)) and not data[end : end + 1].isalnum()


def spell(value: bytes) -> set[bytes]:
    """The ways in which a value is written into URLs, JSON, XML, commands and tracebacks."""
    if value.translate(None, b"-_").isalnum():
        return {value}
    text = value.decode(errors="replace")
    escaped = {urllib.parse.quote(value, safe=safe) for safe in ("", "/")} | {urllib.parse.quote_plus(value)}
    in_xml = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    quoted = json.dumps(text)[1:-1]
    for_web = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", quoted)
    others = {in_xml, for_web, quoted.replace("/", "\\/"), repr(value)[2:-1]}
    others |= {text.replace("'", "'\"'\"'"), text.replace("'", "''")}
    # A file in a tool's result in a request is JSON three deep.
    nested = {text}
    for _ in range(3):
        nested |= {once for each in nested for once in _quotings(each)}
    return {value, value.strip(), *map(to_bytes, escaped | others | nested)}


def _quotings(text: str) -> set[str]:
    in_python = repr(f'"{text}')[2:-1]
    as_json = (json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
    return {*as_json, in_python, in_python.replace("\\'", "'")}


def to_bytes(text: str | bytes | bytearray | memoryview) -> bytes:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text)
