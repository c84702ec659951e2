"""Where a long text has any of some short ones, found in a few quick passes however many they are."""

import functools
import re
from collections.abc import Iterator, Mapping

# `re` skips quickly to one fixed byte, so each sign is found by the first of these that it has.
_ANCHORS = b"k:=$\t\\j@_-bpcu"
# `find` skips faster still, but costs more at each stop. So it is used until there is one in so many bytes.
_SPARSE = 1000


class Signs:
    """Given each sign in lower case, and a pattern for what must follow it. It is found in any case."""

    def __init__(self, signs: Mapping[bytes, bytes]) -> None:
        self._signs = signs

    @functools.cached_property
    def _groups(self) -> list[tuple[int, re.Pattern[bytes], list[bytes]]]:
        by_anchor: dict[int, list[bytes]] = {}
        for sign in sorted(self._signs, key=len, reverse=True):
            by_anchor.setdefault(next(byte for byte in _ANCHORS if byte in sign), []).append(sign)
        return [(anchor, self._search(anchor, signs), signs) for anchor, signs in by_anchor.items()]

    def _search(self, anchor: int, signs: list[bytes]) -> re.Pattern[bytes]:
        """The group that matches says which sign it is, and where that ends."""
        tails = [sign[sign.index(anchor) :] for sign in signs]
        start = tails[0]
        while not all(tail.startswith(start) for tail in tails):
            start = start[:-1]
        ends = (
            b"%b(?<=%b)%b()" % (re.escape(tail[len(start) :]), re.escape(sign), self._signs[sign])
            for sign, tail in zip(signs, tails, strict=True)
        )
        return re.compile(b"%b(?=%b)" % (re.escape(start), b"|".join(ends)))

    def in_text(self, data: bytes) -> Iterator[tuple[bytes, int, int]]:
        """Each with its start, and the end of what follows it. Of two with one anchor, the longer counts."""
        lowered = data.lower()
        for anchor, search, signs in self._groups:
            for match in _matches(search, anchor, lowered) if anchor in lowered else ():
                sign = signs[(group := match.lastindex or 0) - 1]
                yield sign, match.start() - sign.index(anchor), match.end(group)

    def are_in(self, data: bytes) -> bool:
        lowered = data.lower()
        # A generator would double the time for a small value.
        for anchor, search, _ in self._groups:  # noqa: SIM110
            if anchor in lowered and search.search(lowered):
                return True
        return False


def _matches(search: re.Pattern[bytes], anchor: int, text: bytes) -> Iterator[re.Match[bytes]]:
    at = -1
    for stops in range(len(text) // _SPARSE):
        if (at := text.find(anchor, at + 1)) < 0:
            return
        if match := search.match(text, at):
            yield match
        if stops > 8 + at // _SPARSE:
            break
    yield from search.finditer(text, at + 1)
