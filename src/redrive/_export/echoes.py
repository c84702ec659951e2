"""Finds withheld text where it is repeated: a tool's result in the next prompt, a reply in the output."""

import itertools
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

from redrive._export.pieces import texts

# Characters of distinct text. Past it nothing is compared, and everything counts as a repeat.
MAX_TEXT = 8_000_000

# Scripts that put no space between words count by the character.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_TELLING = re.compile(r".{12}|(?=.{4}).*\d")
_RUN = 3
# A value that is one word of this length is also found inside a longer word.
_STEM = 5


class Echoes:
    """Remembers withheld text, and says whether other text repeats it.

    Two texts match if they share three words in a row or one telling word (of 12 characters, or 4 with a
    digit), or if one is a word or two, of at least 3 bytes, that the other has. Case and URL or JSON escapes
    are ignored. Most is kept as hashes, where a collision merely withholds more.
    """

    def __init__(self, ignored: Iterable[str]) -> None:
        self._learnt = {hash((text, False)) for text in ignored}
        self._ignored = frozenset(self._learnt)
        self._runs: set[int] = set()
        self._short: set[int] = set()
        self._stems: dict[str, set[str]] = {}
        self._lines: set[str] = set()
        self._size = 0

    @property
    def overflowed(self) -> bool:
        return self._size > MAX_TEXT

    def learn(self, values: Iterable[Any]) -> None:
        for text, is_key in () if self.overflowed else itertools.chain.from_iterable(map(texts, values)):
            # A chat repeats its whole history in each request.
            if hash((text, is_key)) in self._learnt:
                continue
            self._learnt.add(hash((text, is_key)))
            self._size += len(text)
            if self.overflowed:
                return
            words = _words(text)
            if is_key:
                self._runs.update(_marks(words))
            else:
                self._runs.update(*(_runs(words, length) for length in range(1, _RUN + 1)))
                self._short.update(_whole(words))
                if len(words) == 1 and len(words[0]) >= _STEM:
                    self._stems.setdefault(words[0][:_STEM], set()).add(words[0])

    def learn_code(self, source: str) -> None:
        """Remembers code by the line, as a traceback quotes it. What it prints or sends is not code."""
        self._lines.update(line for line in _lines(source) if len(_words(line)) > 1)

    def are_in(self, values: Iterable[Any]) -> bool:
        every = itertools.chain.from_iterable(map(texts, values))
        return self.overflowed or bool(
            (self._runs or self._lines) and any(itertools.starmap(self._is_echo, every))
        )

    def _is_echo(self, text: str, is_key: bool) -> bool:
        if len(text) > MAX_TEXT or not self._lines.isdisjoint(_lines(text)):
            return True
        if not self._runs or hash((text, False)) in self._ignored:
            return False
        words = _words(text)
        if not self._runs.isdisjoint(_marks(words)) or (
            not is_key and any(map(self._has_inside, set(words)))
        ):
            return True
        return not is_key and not (
            self._runs.isdisjoint(_whole(words))
            and self._short.isdisjoint(itertools.chain(_runs(words, 1), _runs(words, 2)))
        )

    def _has_inside(self, word: str) -> bool:
        starts = range(len(word) - _STEM + 1 if self._stems else 0)
        return any(
            word.startswith(each, at) for at in starts for each in self._stems.get(word[at : at + _STEM], ())
        )


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return _WORD.findall(urllib.parse.unquote(plain).casefold())


def _lines(text: str) -> Iterator[str]:
    # The traceback of an exception group has bars in its margin.
    return (line.strip(" \t|") for line in text.splitlines())


def _runs(words: list[str], length: int) -> Iterator[int]:
    return map(hash, zip(*(words[at:] for at in range(length)), strict=False))


def _marks(words: list[str]) -> Iterator[int]:
    yield from _runs(words, _RUN)
    yield from _runs(list(filter(_TELLING.match, words)), 1)


def _whole(words: list[str]) -> list[int]:
    is_enough = sum(len(word.encode()) for word in words[:_RUN]) >= 3
    return [hash(tuple(words))] if is_enough and len(words) < _RUN else []
