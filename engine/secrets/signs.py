"""Which of some short texts a long one has, in a few quick passes however many they are."""

import itertools
import re
from collections.abc import Iterable

# `re` skips quickly to one fixed byte. So case is dropped, and rare bytes are all made the same one.
_PUNCTUATION, _RARE = b":@$=(/\t_-", b"kwjq"
_FOLDED = (
    bytes(range(256))
    .lower()
    .translate(bytes.maketrans(_PUNCTUATION + _RARE, b":" * len(_PUNCTUATION) + b"k" * len(_RARE)))
)
# The bytes that a sign is found by, the best first.
_ANCHORS = b":kbucp"


class Signs:
    """Each is in lower case, is found in any case, and has one of the anchors."""

    def __init__(self, signs: Iterable[bytes]) -> None:
        self._groups: list[tuple[re.Pattern[bytes], dict[bytes, list[bytes]]]] = []
        for anchor, group in itertools.groupby(sorted(set(signs), key=_anchor), _anchor):
            by_end: dict[bytes, list[bytes]] = {}
            ends = []
            for sign in group:
                folded = sign.translate(_FOLDED)
                end = folded[folded.index(anchor) + 1 :]
                by_end.setdefault(end[:1], []).append(sign)
                ends.append(b"%b(?<=%b)" % (re.escape(end), re.escape(folded)))
            # It takes up one byte, so that signs which overlap are all found.
            self._groups.append(
                (re.compile(b"%c(?=(?:%b))(?=(.?))" % (anchor, b"|".join(ends)), re.DOTALL), by_end)
            )

    def in_text(self, data: bytes) -> set[bytes]:
        folded, maybe = data.translate(_FOLDED), list[bytes]()
        for search, by_end in self._groups:
            if ends := search.findall(folded):
                maybe += (sign for end in {b"", *ends} for sign in by_end.get(end, ()))
        lowered = data.lower() if maybe else b""
        return {sign for sign in maybe if sign in lowered}

    def may_be_in(self, data: bytes) -> bool:
        folded = data.translate(_FOLDED)
        # A generator would double the time for a small value.
        for search, _ in self._groups:  # noqa: SIM110
            if search.search(folded):
                return True
        return False


def _anchor(sign: bytes) -> int:
    return next(byte for byte in _ANCHORS if byte in sign.translate(_FOLDED))
