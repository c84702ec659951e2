"""Finds the credentials in a text by their shape. Every text gets the same rules, whatever its origin.

For speed, the rules run only at two kinds of place. A *sign* is a short string that a rule needs, such as
"token" or "://". An *odd word* is a long run of characters that does not look like a name.
"""

import enum
import functools
import re
import string
from collections.abc import Iterator, Mapping

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.detection import fields, forms, names, private_keys, values, vaults, vendors
from redrive.engine.secrets.detection.fields import Credential
from redrive.engine.secrets.placeholders import IN_BYTES, LONGEST, START
from redrive.engine.secrets.text import compiled

# `re` skips quickly to one fixed byte, so each sign is found by the first of these that it has.
_ANCHORS = b"k:=$\t\\j@_-bpcu"
# `find` skips faster still, but costs more at each stop. So it is used until there is one in so many bytes.
_SPARSE = 1000
# Bytes: how much of what came before a piece of a stream can matter to it.
CONTEXT = 4096

Words = list[tuple[int, int]]

_TOKEN_BYTES = (string.ascii_letters + string.digits + "_-").encode()
WORD_BYTES = _TOKEN_BYTES + b"+/.~"
SHORTEST_WORD = 16
# With one symbol for all the bytes of a word, long words are found by a plain search.
_AS_WORDS = bytes(b"w "[byte not in WORD_BYTES] for byte in range(256))
_LONG_WORD = b"w" * SHORTEST_WORD
_IN_HEX, _IN_PLAIN_NAME = b"0123456789abcdef-", string.ascii_lowercase.encode() + b"_-./"
_LONG_RUN = compiled(rb"[A-Z0-9]{16}|[A-Za-z]{32}|-[0-9a-f]{12}")
_LETTERS = compiled(rb"(?<![a-z])[a-z]{24}")
_AFTER_VARIABLE = compiled(
    rb"""(?:=|[A-Z0-9](?: =|\\?["']?:) ?|["'](?:[dpqk]|d[pq]|qi)\\?["']: ?)\\?["']?\Z"""
)
# What every token has, and few names in a program.
_ODD = compiled(
    rb"\d(?:[A-Za-z]|\d{5})|[A-Z](?:[A-Z]{15}|[a-z][A-Z]|[A-Z]{2}[a-z]{2}\d)"
    rb"|[a-z](?:[a-z]{23}|\d|[A-Z]{2})"
)

_VARIABLE = compiled(
    rb"""(?:\A|[^\w\\]|\\[nrt])(?:(?P<name>[A-Z][A-Z0-9_]++)(?:=\\?["']?(?:[\w,.=%-]*=)?|\x20=\x20(?P<quote>\\?["'])?)"""
    rb"""|(?P<field>[A-Z][A-Z0-9]*+_[A-Z0-9_]++)\\?["']?:\x20?\\?["']?)\Z"""
)
_WHOLE_VALUE = compiled(rb"[\w+/.~-]+=*")
_PART_OF_JWK = compiled(rb"""["'](?:d|p|q|dp|dq|qi|k)\\?["']: ?\\?["']\Z""")
_LONGEST_ID = 128
_LONGEST_PROBE = 256
# Completes whatever credential a text ends in.
_PROBE = b"Zq7Xw9Lm2Pv8Rt5Kj3Hg6Fd1Sb4Nc0Yx@h"


class Signs:
    """Searches a text for many signs at once, in a few quick passes and in any case.

    It is given each sign in lower case, with a pattern for what must follow it.
    """

    def __init__(self, signs: Mapping[bytes, bytes]) -> None:
        self._signs = signs

    @functools.cached_property
    def _groups(self) -> list[tuple[int, re.Pattern[bytes], list[bytes]]]:
        by_anchor: dict[int, list[bytes]] = {}
        for sign in sorted(self._signs, key=len, reverse=True):
            by_anchor.setdefault(next(byte for byte in _ANCHORS if byte in sign), []).append(sign)
        return [(anchor, self._search(anchor, signs), signs) for anchor, signs in by_anchor.items()]

    def _search(self, anchor: int, signs: list[bytes]) -> re.Pattern[bytes]:
        """One pattern for the signs with this anchor. The matching group says which, and where it ends."""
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
        """Each sign, its start and the end of what follows. Of two with one anchor, the longer counts."""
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


_SIGNS = Signs(fields.SIGNS | private_keys.SIGNS | forms.SIGNS | vaults.SIGNS)
# A quick look, which is enough for most values. Without a sign, only an odd word can be a secret.
# In an encoded value no separator follows a name, so this takes every name that has a stem.
has_signs = Signs(fields.STEMS | private_keys.SIGNS | forms.SIGNS | vaults.IN_VALUES).are_in


class _Kind(enum.Enum):
    """What a long word looks like."""

    NAME = "a name in a program, or a path"
    ID = "random, but with no prefix"
    TOKEN = "with a vendor's prefix, or base64"


def find(data: bytes, odd: Words | None = None) -> list[Credential]:
    """The credentials in `data`, in order and none inside another. `odd` are its odd words, if known."""
    found: list[Credential] = []
    name_ends, key_starts, vault_starts = [], [], []
    for sign, start, end in _SIGNS.in_text(data):
        if sign in fields.SIGNS:
            name_ends.append(end)
        elif sign in private_keys.SIGNS:
            key_starts.append(start)
        elif sign in vaults.SIGNS:
            vault_starts.append(start)
        else:
            found += forms.at_sign(data, sign, start)
    if name_ends or key_starts:
        found += (*private_keys.in_text(data, key_starts), *fields.in_text(data, name_ends))
    found += vaults.in_text(data, vault_starts) if vault_starts else ()
    for start, end in odd_words(data, long_words(data)) if odd is None else odd:
        found += vendors.in_word(data, start, end)
        if data.find(START, start, end) >= 0:
            found += _beside_placeholders(data, start, end)
        if _AFTER_VARIABLE.search(data, start - 10, start):
            found += _under_any_name(data, start)
    kept: list[Credential] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    return kept


def long_words(data: bytes) -> Words:
    """Where the runs of a token's characters are that could hold one."""
    find_next, words, end = (data.translate(_AS_WORDS) + b" ").find, [], 0
    while (start := find_next(_LONG_WORD, end)) >= 0:
        words.append((start, end := find_next(b" ", start + SHORTEST_WORD)))
    return words


def odd_words(data: bytes, words: Words) -> Words:
    """The long words that may be a token or base64, or that look random and follow a variable's name."""
    odd = []
    for start, end in words:
        if end - start > _LONGEST_ID or data[start - 1 : start] in (b"\\", b"%", b"[", b";"):
            # An escape's last letters may come before a token.
            is_odd = bool(_ODD.search(data, start, end))
        elif (kind := _kind_of(data[start:end])) is _Kind.ID:
            is_odd = bool(_AFTER_VARIABLE.search(data, start - 10, start))
        else:
            is_odd = kind is _Kind.TOKEN
        if is_odd:
            odd.append((start, end))
    return odd


@functools.lru_cache(4096)
def _kind_of(word: bytes) -> _Kind:
    """Programs and streams repeat their long words."""
    if not word.translate(None, _IN_HEX):
        return _Kind.ID
    if not ((word.translate(None, _IN_PLAIN_NAME) or _LETTERS.search(word)) and _ODD.search(word)):
        return _Kind.NAME
    is_token = any(vendors.in_word(word, 0, len(word))) or base64_text.may_begin_in(word)
    return _Kind.TOKEN if is_token or START in word else _Kind.ID


def has_odd_word(encoded: bytes, words: Words) -> bool:
    """Stricter than `odd_words`, since CBOR's headers are letters that join short strings into long words."""
    for start, end in words:
        word = encoded[start : min(end, start + _LONGEST_PROBE)]
        # A token with a prefix is longer, base64 has more capitals, and a variable's value is set apart.
        is_slight = len(word) < 20 and len(word.translate(None, _IN_PLAIN_NAME)) < 4
        if is_slight and encoded[start - 1 : start] not in b"= \"'":
            continue
        is_odd = _ODD.search(encoded, start, end)
        if is_odd and (len(word) == _LONGEST_PROBE or _LONG_RUN.search(word) or values.looks_random(word)):
            return True
    return False


def _beside_placeholders(data: bytes, start: int, end: int) -> Iterator[Credential]:
    """What was known may have been only part of a token, such as the start that someone printed."""
    pieces, at = IN_BYTES.split(data[start:end]), start
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            after = piece[: len(piece) - len(piece.lstrip(_TOKEN_BYTES))] if index else b""
            before = piece[len(piece.rstrip(_TOKEN_BYTES)) :] if index < len(pieces) - 1 else b""
            # With a mark between them, they are more likely two things.
            if after[:1].isalnum() and values.looks_random(after, values.SHORTEST):
                yield Credential(at, at + len(after), "key", after)
            elif before[-1:].isalnum() and values.looks_random(before, values.SHORTEST):
                yield Credential(at + len(piece) - len(before), at + len(piece), "key", before)
        at += len(piece)


def _under_any_name(data: bytes, start: int) -> Iterator[Credential]:
    before = data[max(start - 120, 0) : start]
    if not (value := _WHOLE_VALUE.match(data, start)):
        return
    if match := _VARIABLE.search(before):
        # In a program, a constant in hex is more likely a digest.
        is_digest = match["quote"] and (
            value[0].islower() or value[0].isupper() or b"abcdefghijklm" in value[0]
        )
        if is_any_key(name := (match["name"] or match["field"]).decode(), value[0]) and not is_digest:
            yield Credential(*value.span(), name, value[0])
    elif _PART_OF_JWK.search(before[-12:]) and b"kty" in data[max(start - CONTEXT, 0) : start + CONTEXT]:
        yield Credential(*value.span(), "private_key", value[0])


def is_any_key(name: str, value: bytes) -> bool:
    """Whether a variable holds a key, going by its value alone."""
    is_token = SHORTEST_WORD <= len(value) <= LONGEST and _WHOLE_VALUE.fullmatch(value)
    if value.startswith(b"0x") or not (is_token and names.may_hold_any_key(name)):
        return False
    return values.looks_random(value, 14) and not (values.is_place(value) or values.is_reference(value))


def context_in(before: bytes) -> bytes:
    """As much of the end of `before` as can make a credential of what follows it."""
    if private_keys.is_open(before):
        return before[before.rfind(b"-----BEGIN") :]
    return before[-_LONGEST_PROBE:]


def unfinished(text: bytes) -> int:
    """The length of the end of `text` that more bytes could make into a credential."""
    if text.endswith(b"\n"):
        return 0
    last = text[len(text.rstrip(WORD_BYTES + b"=\\")) :].rpartition(b"\\n")[2]
    size = len(last) if last and (vendors.may_begin_token(last) or private_keys.is_open(text)) else 0
    tail = text[max(*map(text.rfind, (b" ", b"\n", b'"')), _LONGEST_PROBE // 2) - _LONGEST_PROBE // 2 :]
    if b"=" in tail or b"_" in tail or b"://" in tail or has_signs(tail):
        for each in find(tail + _PROBE):
            if each.start < len(tail) < each.end:
                size = max(size, len(tail) - each.start)
    return size
