"""Extracts all the text in an event: plain fields, values, and what is packed or in base64 in those."""

import binascii
import contextlib
import itertools
import re
import string
from collections.abc import Callable, Iterator
from typing import Any

from redrive.engine.secrets.known_secrets import to_bytes
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.engine.secrets.streams.scanner import as_kind
from redrive.store import codec
from redrive.store.events import Encoded, Event

# Is shown one text after another. A generator could not get them out of an archive one at a time.
See = Callable[[bytes], object]

# redrive's own words and hashes, and facts about the machine. A cookie may well repeat one.
OWN_FIELDS = frozenset(
    "type outcome python timezone locale trace parent redacted original startups fingerprints".split()  # noqa: SIM905
)
# Times over that base64 is decoded.
_DEEPEST = 3
# Bytes to a run, below which it is quicker to split a text than to go from match to match.
_SPARSE = 64
_HEX = string.hexdigits.encode()
_FROM_URLS = bytes.maketrans(b"-_", b"+/")


class Runs:
    """Finds the long runs of some characters, several times faster than a pattern for them would."""

    def __init__(self, characters: bytes, shortest: int) -> None:
        self._mask = bytes(b"01"[byte in characters] for byte in range(256))
        self._alone = bytes(byte if byte in characters else 32 for byte in range(256))
        self._shortest, self._pattern = shortest, re.compile(b"1" * shortest + b"1*")

    def in_(self, data: bytes) -> list[bytes]:
        mask, shortest = data.translate(self._mask), self._shortest
        if mask.count(b"1" * shortest) * _SPARSE > len(data):
            return [run for run in data.translate(self._alone).split() if len(run) >= shortest]
        return [data[run.start() : run.end()] for run in self._pattern.finditer(mask)]


_BASE64 = Runs(f"{string.ascii_letters}{string.digits}+/".encode(), 16)


def show_event(event: Event, see: See) -> None:
    show(plain_text(event), see)
    for value in event.data.values():
        if type(value) is Encoded:
            try:
                texts, blobs, _ = codec.texts_in(value)
            except codec.Undecodable:
                texts, blobs = [], [value]
            joined = to_bytes("\0".join(texts))
            # Some formats are known only by how a string begins.
            for text in [joined, *blobs] if unpacking.may_hold(value) else [b"\0".join([joined, *blobs])]:
                show(text, see)


def show(text: bytes, see: See, depth: int = 0) -> None:
    """Calls `see` with `text`, and with all that can be unpacked or decoded from it."""

    def show_part(part: bytes) -> bytes:
        show(part, see, depth)
        return part

    see(text)
    # Such data never gets into a log, and what only looks like it has nothing to find.
    with contextlib.suppress(Unsearchable):
        unpacking.rewrite(text, show_part)
    if depth < _DEEPEST and len(text) >= 16:
        unwrapped = text.replace(b"\\n", b"").translate(_FROM_URLS, b"\r\n")
        # All at once and from each of four offsets, which spares finding where any of them begins.
        runs = b"".join([run for run in _BASE64.in_(unwrapped) if run.strip(_HEX)])
        for shift in range(4) if runs else ():
            show(binascii.a2b_base64(runs[shift:] + b"A" * ((shift - len(runs)) % 4)), see, depth + 1)


def plain_text(event: Event) -> bytes:
    fields = [value for name, value in event.data.items() if name not in OWN_FIELDS]
    return to_bytes("\0".join([event.task, *_plain_strings(fields)]))


def _plain_strings(values: Any) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | tuple | dict):
            yield from _plain_strings([*value, *value.values()] if isinstance(value, dict) else value)


def strings_in(value: Encoded) -> list[tuple[str | None, bytes]]:
    """The strings of a value in the order of `codec.rewrite`, each with the key that it stands under."""
    found = []

    def note(text: str | bytes, key: str | None, _: bool) -> str | bytes:
        found.append((key, to_bytes(text)))
        return text

    try:
        codec.rewrite(value, note)
    except codec.Undecodable:
        return [(None, bytes(value))]
    return found


def change_strings(value: Encoded, change: Callable[[int, bytes], bytes]) -> Encoded:
    """`change` is given each string with its index in `strings_in`. A str stays a str."""
    numbers = itertools.count()
    return codec.rewrite(value, lambda old, *_: as_kind(type(old), change(next(numbers), to_bytes(old))))
