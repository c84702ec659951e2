"""Finds the credentials in a text by their shape. Every text gets the same rules, whatever its origin."""

import re
import string
from collections.abc import Iterator

from redrive.engine.secrets import fields, forms, names, private_keys, values, vendors
from redrive.engine.secrets.fields import Found
from redrive.engine.secrets.placeholders import LONGEST
from redrive.engine.secrets.signs import Signs

# Bytes: how much of what came before a piece of a stream can matter to it.
CONTEXT = 4096

Words = list[tuple[int, int]]

WORD_BYTES = (string.ascii_letters + string.digits + "_-+/.~").encode()
SHORTEST_WORD = 16
# With one symbol for all the bytes of a word, long words are found by a plain search.
_AS_WORDS = bytes(b"w "[byte not in WORD_BYTES] for byte in range(256))
_LONG_WORD = re.compile(b"w" * SHORTEST_WORD + b"w*")
_LONG_WORD_START = b"w" * SHORTEST_WORD
# What every token has, and few names in a program.
_ODD = re.compile(
    rb"\d(?:[A-Za-z]|\d{5})|[A-Z](?:[A-Z]{15}|[a-z][A-Z]|[A-Z]{2}[a-z]{2}\d)|[a-z](?:[a-z]{23}|\d|[A-Z]{2})"
)

_SIGNS = Signs([*fields.SIGNS, *private_keys.SIGNS, *forms.SIGNS])
# A quick look, which is enough for most values. Without a sign, only an odd word can be a secret.
has_signs = _SIGNS.may_be_in

_VARIABLE = re.compile(
    rb"""(?:\A|[^\w\\]|\\[nrt])(?:(?P<name>[A-Z][A-Z0-9_]++)(?:=\\?["']?(?:[\w,.=%-]*=)?|\x20=\x20)"""
    rb"""|(?P<field>[A-Z][A-Z0-9]*+_[A-Z0-9_]++)\\?["']?:\x20?\\?["']?)\Z"""
)
_WHOLE_VALUE = re.compile(rb"[\w+/.~-]+=*")
_PART_OF_JWK = re.compile(rb"""["'](?:d|p|q|dp|dq|qi|k)\\?["']: ?\\?["']\Z""")
_LONGEST_PROBE = 256
# Completes whatever credential a text ends in.
_PROBE = b"Zq7Xw9Lm2Pv8Rt5Kj3Hg6Fd1Sb4Nc0Yx@h"


def long_words(data: bytes) -> Words:
    """Where the runs of a token's characters are that could hold one."""
    shape = data.translate(_AS_WORDS)
    return [match.span() for match in _LONG_WORD.finditer(shape)] if _LONG_WORD_START in shape else []


def odd_words(data: bytes, words: Words) -> Words:
    return [(start, end) for start, end in words if _ODD.search(data, start, end)]


def has_odd_word(data: bytes, words: Words) -> bool:
    return any(_ODD.search(data, start, end) for start, end in words)


def find(data: bytes, odd: Words | None = None) -> list[Found]:
    """In order, and none inside another. `odd` are its odd words, if the caller has them."""
    found: list[Found] = []
    if signs := _SIGNS.in_text(data):
        found += (
            *private_keys.in_text(data, signs),
            *forms.in_text(data, signs),
            *fields.in_text(data, signs),
        )
    for start, end in odd_words(data, long_words(data)) if odd is None else odd:
        found += vendors.in_word(data, start, end)
        if data[start - 1 : start] in (b"=", b'"', b"'", b" "):
            found += _under_any_name(data, start)
    kept: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    return kept


def _under_any_name(data: bytes, start: int) -> Iterator[Found]:
    before = data[max(start - 120, 0) : start]
    if not (before.rstrip(b"\\\"' ").endswith((b"=", b":")) and (value := _WHOLE_VALUE.match(data, start))):
        return
    if match := _VARIABLE.search(before):
        if is_any_key(name := (match["name"] or match["field"]).decode(), value[0]):
            yield Found(*value.span(), name, value[0])
    elif _PART_OF_JWK.search(before[-12:]) and b"kty" in data[max(start - CONTEXT, 0) : start + CONTEXT]:
        yield Found(*value.span(), "private_key", value[0])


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
    if b"=" in tail or b"_" in tail or has_signs(tail):
        for each in find(tail + _PROBE):
            if each.start < len(tail) < each.end:
                size = max(size, len(tail) - each.start)
    return size
