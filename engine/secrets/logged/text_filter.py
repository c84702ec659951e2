"""A Bloom filter of text. It tells that a secret was never logged, without the log being read."""

import array
import functools
import hashlib
import re
import string
from collections.abc import Iterable

from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.logged.event_text import Runs

# Bytes of a secret that are looked up together, and so must have been added in one text.
WINDOW = 48
# Only its start is looked up.
REACH = 3 * WINDOW

# A long run is sampled as words of 8 bytes, one every 4, so 11 bytes in a row always hold a whole sample.
_WORD, _STRIDE = 8, 4
_LONG = Runs(bytes(set(range(33, 127)) - set(b"\"',()[]{}\\")), _WORD + _STRIDE - 1)
_ALPHANUMERIC = f"{string.ascii_letters}{string.digits}".encode()
_TO_WORDS = bytes(byte if byte in _ALPHANUMERIC else 32 for byte in range(256))
_ESCAPE = re.compile(rb"\\[nrt]|%[0-9A-F]{2}")
# Each entry sets 6 bits of one slot, and a table takes 4 for each of its slots: about 1 look-up in 250 errs.
_PER_SLOT, _BITS, _MASKS = 4, 6, 4093
_FIRST_SLOTS = 1 << 14
# Bytes that are gathered, so that what they repeat is added once.
_BATCH = 1 << 18


@functools.cache
def _masks() -> list[int]:
    bits = [1 << byte % 64 for byte in hashlib.shake_128().digest(_BITS * _MASKS)]
    return [sum(set(bits[start : start + _BITS])) for start in range(0, len(bits), _BITS)]


class TextFilter:
    """The filter. It takes two bytes for each distinct short word, and half a byte a byte of longer ones."""

    def __init__(self) -> None:
        self._tables: list[array.array[int]] = []
        self._room = 0
        self._waiting: list[bytes] = []
        self._waiting_size = 0

    def add(self, text: bytes) -> None:
        for start in range(0, len(text), _BATCH):
            self._waiting.append(text[start : start + _BATCH + WINDOW])
            self._waiting_size += len(self._waiting[-1])
            if self._waiting_size >= _BATCH:
                self._take_in()

    def may_hold(self, spelling: bytes) -> bool:
        self._take_in()
        if len(spelling) < SHORTEST:
            # It counts only as a whole word.
            return self._has(map(hash, _short_words(spelling)))
        starts = range(0, min(len(spelling), REACH), WINDOW)
        return all(self._may_hold_window(spelling[start : start + WINDOW]) for start in starts)

    def _may_hold_window(self, window: bytes) -> bool:
        for run in _LONG.in_(window):
            if not any(self._has(_samples(run[phase:])) for phase in range(_STRIDE)):
                return False
        # A word at either end may be part of a longer one.
        return self._has(map(hash, _short_words(window.strip(_ALPHANUMERIC))))

    def _has(self, entries: Iterable[int]) -> bool:
        """Whether they are all in one table, as they are if they came in one text."""
        masks = _masks()
        wanted = [(entry, masks[entry % _MASKS]) for entry in entries]
        for table in self._tables:
            slots = len(table)
            for entry, mask in wanted:
                if table[entry % slots] & mask != mask:
                    break
            else:
                return True
        return False

    def _take_in(self) -> None:
        if not self._waiting:
            return
        text, self._waiting, self._waiting_size = b" ".join(self._waiting), [], 0
        words = _short_words(text) | _short_words(b" ".join(_after_escapes(text)))
        entries = {*_samples(b" ".join(set(_LONG.in_(text)))), *map(hash, words)}
        if len(entries) > self._room or not self._tables:
            slots = max(2 * len(self._tables[-1]) if self._tables else _FIRST_SLOTS, len(entries))
            self._tables.append(array.array("Q", [0]) * _prime_from(slots))
            self._room = _PER_SLOT * slots
        table, masks, added = self._tables[-1], _masks(), 0
        slots = len(table)
        for entry in entries:
            old = table[slot := entry % slots]
            if (new := old | masks[entry % _MASKS]) != old:
                table[slot] = new
                added += 1
        self._room -= added


def _samples(text: bytes) -> list[int]:
    found: list[int] = []
    for shift in range(0, _WORD, _STRIDE):
        found += memoryview(text)[shift : len(text) - (len(text) - shift) % _WORD].cast("Q")
    return found


def _short_words(text: bytes) -> set[bytes]:
    return {word for word in set(text.translate(_TO_WORDS).split()) if len(word) < SHORTEST}


def _after_escapes(text: bytes) -> list[bytes]:
    """A word may begin after an escape, though that ends in a letter."""
    return [text[match.end() : match.end() + SHORTEST] for match in _ESCAPE.finditer(text)]


def _prime_from(number: int) -> int:
    """The next prime. Any other size would make a slot depend on only some of a sample's bytes."""
    while any(number % divisor == 0 for divisor in range(2, int(number**0.5) + 1)):
        number += 1
    return number
