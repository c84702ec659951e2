"""Searches and rewrites packed data: compressed streams, archives, and text in UTF-16 or UTF-32.

Memory and time are bounded for a whole value, with all that is nested in it. Content too large to hold is
searched in windows, and kept if it has no secret. What cannot be cleared raises `Unsearchable`.
"""

import _thread
import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator

from redrive.engine.secrets.packed import archives, compression
from redrive.engine.secrets.packed.compression import HEAD, STEP, Format, Input, Unpacking, Unsearchable
from redrive.engine.secrets.placeholders import START

Change = Callable[[bytes], bytes]

# Bytes of one content that are held at once.
MOST_HELD = 64 << 20
# Bytes that show whether a file is packed.
BEGINNING = 512
# Bytes that a value may unpack to: so many, and so many more for each of its own.
_ALLOWANCE, _RATIO = 2 << 30, 100
# What a stream counts for at the least, so that a million empty ones are a bomb too.
_LEAST_COST = 1 << 12
_DEEPEST = 12
# Bytes that two windows share: more than any secret with its name.
_OVERLAP = 1 << 16


def may_hold(encoded: bytes) -> bool:
    """Whether anything in it may be packed. A search for one byte is many times quicker than one for two."""
    return (
        (0x8B in encoded and encoded.find(b"\x1f\x8b\x08") >= 0)
        or (0x9C in encoded and encoded.find(b"x\x9c") >= 0)
        or (0xDA in encoded and encoded.find(b"x\xda") >= 0)
        or (0x5E in encoded and encoded.find(b"x^") >= 0)
        or (0x01 in encoded and encoded.find(b"x\1") >= 0)
        or (0x95 in encoded and (encoded.find(b"\x80\x04\x95") >= 0 or encoded.find(b"\x80\x05\x95") >= 0))
        or (0x26 in encoded and encoded.find(b"1AY&SY") >= 0)
        or (0xFD in encoded and (encoded.find(b"\x28\xb5\x2f\xfd") >= 0 or encoded.find(b"\xfd7zXZ") >= 0))
        or (
            0x00 in encoded
            and (
                (0xFE in encoded and (encoded.find(b"\xff\xfe") >= 0 or encoded.find(b"\xfe\xff") >= 0))
                or (0x03 in encoded and encoded.find(b"PK\3\4") >= 0)
                or (len(encoded) > 512 and encoded.find(b"ustar") >= 0)
                or (0x5D in encoded and encoded.find(b"]\0\0") >= 0)
            )
        )
    )


def rewrite(data: bytes, change: Change) -> bytes:
    """`data` in its own format with each name and content changed, or `data` itself if none is.

    `change` sees to what is nested by calling this again. The caller then searches the result as plain
    bytes too, since a text may only seem to be packed.
    """
    if not may_hold(data):
        return data
    with _budget.level(len(data)):
        new = _walk(data, _Rewriter(change))
    return data if new is None or new == data else new


def rewrite_as(form: Format, data: bytes, change: Change) -> bytes | None:
    """`rewrite` for one stream whose format is known from elsewhere. None if it is not of that format.

    One with a placeholder is always packed again, so that its bytes do not depend on who packed it.
    """
    with _budget.level(len(data)):
        content, end, is_whole = _Rewriter(change).unpack(form, data, 0)
        if content is None:
            return data
        if not (content or is_whole) or (not is_whole and end < len(data) and not form.magic):
            return None
        if (new := change(content)) == content and START not in new:
            return data
        return form.compress(new, data[:HEAD])[: None if is_whole else -1]


def contents(data: bytes) -> list[bytes] | None:
    """All that is in `data`, at any depth, in a form that does not depend on how it was compressed.

    None if it is not packed, or is damaged or too large: then only its bytes can be compared.
    """
    if not may_hold(data):
        return None
    lister = _Lister()
    try:
        with _budget.level(len(data)):
            return lister.found if _walk(data, lister) is not None else None
    except Unsearchable:
        return None


def would_change(pieces: Iterable[bytes], size: int, change: Change) -> bool:
    """Whether `change` alters anything in `size` bytes, packed or not, which are never held whole."""
    with _budget.level(size):
        return any(change(window) != window for window in _windows(Input(pieces)))


def begins(head: bytes, *, is_start: bool = True) -> bool:
    """Whether packed data begins with `head`, which has `BEGINNING` bytes or all that there are so far."""
    if not may_hold(head + bytes(BEGINNING)):
        # gzip writes its magic in two parts.
        return head == b"\x1f\x8b"
    if archives.is_tar(head):
        return True
    at, form = next(compression.starts(head, is_start=is_start), (0, None))
    # A zip file may follow a line that makes it a program.
    if form is None or (at and not (head.startswith(b"#!") and form is compression.ZIP_MEMBER)):
        return False
    unpacking = Unpacking(form, Input([head[:BEGINNING]], at))
    return any(unpacking) or not unpacking.is_damaged


def is_whole(data: bytes) -> bool:
    """Whether packed data needs nothing more to be unpacked. Text and tar files may go on at any point."""
    if archives.is_tar(data):
        return data.endswith(bytes(1024)) and not len(data) % 10240
    if data.startswith(b"PK"):
        return archives.zip_end(data, 0) == len(data)
    _, form = next(compression.starts(data), (0, None))
    if form is None or form.name.startswith("utf"):
        return False
    source = Input([data])
    with _budget.level(len(data)):
        collections.deque(_budget.spend(unpacking := Unpacking(form, source)), 0)
    return unpacking.is_whole and source.position == len(data)


class Search:
    """Searches packed data that is still arriving, only as far into it as is asked."""

    # Bytes by which the search keeps ahead, since it holds some back until it has a block or a window.
    LEAD = 4 * STEP

    def __init__(self, pieces: Iterable[bytes], change: Change) -> None:
        self._source, self._change = Input(pieces), change
        self._windows, self._is_clear = _windows(self._source), True

    def is_clear_to(self, offset: int) -> bool:
        was_clear, self._is_clear = self._is_clear, False
        with _budget.level(max(offset - self._source.position, 0)):
            while was_clear and self._source.position < offset + self.LEAD:
                if (window := next(self._windows, None)) is None:
                    break
                was_clear = self._change(window) == window
        self._is_clear = was_clear
        return was_clear


class _Budget(_thread._local):
    """How much more this thread may unpack of the current value, which stops a decompression bomb."""

    depth = left = 0

    @contextlib.contextmanager
    def level(self, size: int = 0) -> Iterator[None]:
        if not self.depth:
            self.left = _ALLOWANCE + _RATIO * size
        elif self.depth >= _DEEPEST:
            raise Unsearchable("it is packed too many times over to be searched for secrets")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def spend(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        self.left -= _LEAST_COST
        for piece in pieces:
            self.left -= len(piece)
            if self.left < 0:
                break
            yield piece
        if self.left < 0:
            raise Unsearchable("it unpacks to too much to be searched for secrets")


_budget = _Budget()


def _windows(source: Input, depth: int = 0) -> Iterator[bytes]:
    """The plain bytes of `source`, and those of each stream in it."""
    if depth >= _DEEPEST:
        raise Unsearchable("it is packed too many times over to be searched for secrets")
    plain = bytearray()
    while block := source.peek(HEAD):
        # Magic at the end of a block may be cut in two.
        sure = len(block) if len(block) < HEAD else HEAD - 16
        at, form = next(compression.starts(block, is_start=not source.position), (sure, None))
        plain += block[: min(at, sure)]
        source.skip(min(at, sure))
        if form and at < sure:
            start = source.position
            yield from _windows(Input(_budget.spend(Unpacking(form, source))), depth + 1)
            # Its header may have a name, and it may only have seemed to be a stream.
            plain += block[at : at + min(max(source.position - start, 1), form.feed)]
            source.skip(source.position == start)
        if len(plain) >= STEP:
            yield bytes(plain)
            del plain[:-_OVERLAP]
    yield bytes(plain)


class _Rewriter:
    """The visitor that applies a change to each part."""

    def __init__(self, change: Change) -> None:
        self._change = change

    def part(self, data: bytes) -> bytes:
        return data and self._change(data)

    def note(self, *facts: object) -> None:
        pass

    def compressed(self, form: Format, data: bytes) -> bytes | None:
        content, _, is_whole = self.unpack(form, data, 0)
        if not is_whole:
            self.note_damage()
        return None if content is None or (new := self.part(content)) == content else new

    def note_damage(self) -> None:
        pass

    def unpack(self, form: Format, data: bytes, start: int) -> tuple[bytes | None, int, bool]:
        """The content, unless it is large and harmless; where the stream ends; and whether it is whole."""
        bytewise_from = None
        while True:
            source, held = Input([data], start), bytearray()
            unpacking = Unpacking(form, source, bytewise_from)
            pieces = _budget.spend(unpacking)
            for piece in pieces:
                held += piece
                if len(held) > MOST_HELD:
                    self.search(_emptying(held, pieces))
                    return None, source.position, unpacking.is_whole
            if not unpacking.is_damaged or bytewise_from is not None:
                return bytes(held), source.position, unpacking.is_whole
            # A step that meets damage gives nothing of what came before it.
            bytewise_from = source.position

    def search(self, pieces: Iterator[bytes]) -> None:
        if would_change(pieces, 0, self._change):
            raise Unsearchable("it holds a secret, and unpacks to too much to be packed again without it")


class _Lister(_Rewriter):
    """The visitor that collects each part, for a comparison."""

    def __init__(self) -> None:
        self.found: list[bytes] = []
        self._size = 0

    def part(self, data: bytes) -> bytes:
        self._size += len(data)
        if self._size > 4 * MOST_HELD:
            raise Unsearchable
        inner = contents(data)
        self.found += [data] if inner is None else [b"%d parts" % len(inner), *inner]
        return data

    def note(self, *facts: object) -> None:
        self.found.append(repr(facts).encode())

    def note_damage(self) -> None:
        raise Unsearchable

    def search(self, pieces: Iterator[bytes]) -> None:
        raise Unsearchable


def _emptying(held: bytearray, rest: Iterator[bytes]) -> Iterator[bytes]:
    while held:
        yield bytes(held[:STEP])
        del held[:STEP]
    yield from rest


def _walk(data: bytes, visitor: _Rewriter) -> bytes | None:
    """None if nothing in it is packed."""
    for container in (archives.rewrite_multipart, archives.rewrite_tar, archives.rewrite_pickle):
        if (new := container(data, visitor)) is not None:
            return new
    parts, taken, may_have_zip = list[bytes](), 0, True
    for start, form in compression.starts(data):
        if start < taken:
            continue
        new = end = None
        if form is compression.ZIP_MEMBER and may_have_zip:
            end = archives.zip_end(data, start)
            new = archives.rewrite_zip(data[start:end], visitor) if end else None
            may_have_zip = new is not None
        if new is None:
            new, end = _stream(form, data, start, visitor)
        if new is not None and end:
            parts += [visitor.part(data[taken:start]), new]
            taken = end
    return b"".join([*parts, visitor.part(data[taken:])]) if parts else None


def _stream(form: Format, data: bytes, start: int, visitor: _Rewriter) -> tuple[bytes | None, int]:
    """What is to stand in place of the stream at `start`, if there is one, and where that ends."""
    content, end, is_whole = visitor.unpack(form, data, start)
    if not is_whole:
        if content == b"":
            return None, end
        visitor.note_damage()
    head = data[start : min(start + HEAD, end)]
    visitor.note(form.name, head[: form.header(head)])
    if content is None or (new := visitor.part(content)) == content:
        return data[start:end], end
    # What was cut short must still be so for a replayed agent.
    return form.compress(new, head)[: None if is_whole else -1], end
