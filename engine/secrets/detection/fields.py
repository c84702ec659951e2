"""Finds credentials that follow a name, in any syntax: JSON, YAML, TOML, XML, .env, URLs, commands, code."""

import contextlib
import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from redrive.engine.secrets.detection import names, values
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.engine.secrets.placeholders import LONGEST, START
from redrive.engine.secrets.text import compiled

_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_LOOK_BACK = 2048


class Credential(NamedTuple):
    """A credential in a text: where it is, and the name that its placeholder is to have."""

    start: int
    end: int
    name: str
    # Without the escapes that it has in the text.
    value: bytes


# The rest of a name, and the start of a separator. Prose seldom has those.
_THEN = (
    rb"""[\w.-]{0,40}+(?=[\\"'\]`=:<>\x1b]|\*\*|[ \t]{1,40}[=:?"'|]"""
    rb"|\s{1,40}(?:value|for |(?:is:? )?\S{0,40}?\d)%b)"
)
# What must follow each stem. "author" and "max_tokens" are in a great many harmless values.
STEMS = {stem.encode(): b"" for stem in names.STEMS}
STEMS |= {b"auth": rb"(?!or(?!i))", b"token": rb"(?!s(?:[\0-\x1b]|\": ?\d))"}
SIGNS = {stem: start + _THEN % b"" for stem, start in STEMS.items()}
# Only a password may be a plain word after a space.
SIGNS[b"pass"] = _THEN % rb"|(?<=word|pass|sswd|rase)\s"
_COLOURS = rb"(?:(?:\x1b|\\u001b|\\x1b)\[[\d;]{0,12}[mK]){0,4}"
_CLOSE = rb"""(?:\\{0,7}["'\]`]){0,3}""" + _COLOURS
_BLANK = rb"(?:\s|\\[nrt]){0,80}+"
_SEPARATOR = compiled(
    rb"""(?x)
      (?P<element> (?:\\?")?(?:[ ][\w:]{1,30}=\\?"[^"<>]{0,200}"){0,4}>(?:<!\[CDATA\[)?\s{0,80}
                 | </key>%(blank)b<string> | </name>%(blank)b<value> )
    | (?P<pair> %(close)b,?%(blank)b%(close)b(?i:value)%(close)b(?:[ \t]?[:=]|\n)%(blank)b )
    | %(close)b (?:
          [ \t]{0,40}
          (?: :[ \w.\[\]|]{1,30}=(?=[ ]?b?["']) | =>
            | (?P<equals>[:?]?=(?!=)) | (?P<colon>(?:\*\*)?:(?!:|//)(?:\*\*)?) )
          (?: [ ][|>]-?\r?\n[ ]{1,40} | %(blank)b[(\[]?%(blank)b(?=b?\\{0,7}["']) | [ \t]{0,40} )
          %(colours)b
        | (?P<comma> (?<=["']),%(blank)b(?=b?\\{0,7}["']) )
      )
    | (?P<space> \s{1,40}(?:\|[ ]+ | (?:for[ ][\w .@-]{1,40}?[ ])?is:?[ ])? )
    """
    % {b"close": _CLOSE, b"blank": _BLANK, b"colours": _COLOURS}
)
_SCHEME = compiled(rb"(?i)(?:bearer|basic|token|bot|api-?key|key|ssws|oauth|negotiate|ntlm|splunk) +(?=\S)")
_QUOTED = compiled(
    rb"""[bruBRU]{0,2}(?P<quote>\"\"\"|'''|(?P<escaped>\\{1,7})?["']|`)"""
    # It is the end of a string, as in "password=" + word.
    rb"""(?![\s,)\]};]|[+%%].{0,60}?[+,(] ?\\?["']|\.\w+\()"""
    rb"""(?P<value>(?:[^\\\n"'`]++|(?!(?P=quote))(?:(?(escaped)\\++|\\).|["'`])){1,%d}+)(?:(?P=quote)|\Z)"""
    % LONGEST
)
# A mark such as ";" ends a value only where another field, or nothing, follows.
_BARE = compiled(
    rb"""(?:[^\s\0\x1b"'`\\&;,<]{1,%d}+|\\/|[&;,](?![\w .-]{1,30}=|[\s"'\\&]|\Z)|<(?!/)(?<=\w<)){1,16}+"""
    % LONGEST
)
_IN_BRACKETS = compiled(rb"""(?:\s|\\n){0,40}[\[{](?=(?:\s|\\n){0,80}\\*["'])[^\]}]{0,4096}""")
# As in a passphrase with no quotes.
_WORDS = compiled(rb"[\w-]{1,30}(?: [\w-]{1,30}){2,23}(?=\Z|[\r\n]|\\[rn])")
_LONG_REST = compiled(rb"""[^\s"'\\&;,<]{256,}""")
_IN_URL = compiled(rb"(?:[\w.~+/=:!*@-]{1,%d}+|%%[0-9A-Fa-f]{2}|\\/){1,4096}+(?![{(\[])" % LONGEST)
_IN_ELEMENT = compiled(rb"((?:(?!\]\]>)[^<>\n]){1,%d}+)\s*(?:</|\]\]>|\Z)" % LONGEST)
_IN_OPENING_TAG = compiled(rb"<(?:(?![/!])[^<>]*|key>|name>)\Z")
_LINE_START = compiled(
    rb"(?:\A|[\n\0]|\\n)(?:\xef\xbb\xbf|\s{0,8}\d{1,6}(?:\t|\\t|\xe2\x86\x92|: ?))?"
    rb"[+#-]?(?P<indent>[ \t]*)(?:- )?\Z"
)
_LINE_END = compiled(rb"[ \t]*(?:\Z|[\r\n\0]|\\[rn]| #|\\*[\"'][,}\])]|[\"']\Z)")
_SECTION = compiled(rb"(?:\A|\n|\\n|\xef\xbb\xbf)\[[\w .:\"/-]+\]")
_AFTER_FIELD = compiled(rb"""\w=[^\s,;()]+ +\Z""")
_AFTER_LOGIN = compiled(
    rb"(?:\b|\\n)(?:machine \S*\.\S+|(?:machine \S+|default)(?:\s|\\n)+login \S+)(?:\s|\\n)+\Z"
)
_TYPE = compiled(rb"(?:[A-Z][a-z]+){2,}|\w+(?:\.[A-Za-z_]+)+|[\w.]+[(\[|].*|[*&!].*")
_COOKIES = compiled(rb"""[^\r\n"'\\]{1,%d}""" % LONGEST)
_COOKIE = compiled(rb"""=([^\s;,"]{8,})""")
_PART = compiled(rb"""\\[nrt]|([^\s"'\\{}\[\],:/=&?@]{8,})""")


def in_text(data: bytes, ends: Iterable[int]) -> Iterator[Credential]:
    """The credentials after the names that end at the offsets `ends`."""
    read_to = 0
    for end in sorted(set(ends)):
        if end > read_to and (separator := _SEPARATOR.match(data, end)):
            name = data[max(end - 80, 0) : end]
            name = name[len(name.rstrip(_NAME_BYTES)) :]
            # The last letter of an escape is no part of it.
            name = name[data[end - len(name) - 1 : end - len(name)] == b"\\" :]
            level = strength(text := name.decode())
            if level and not (START in name or values.looks_random(name, 16)):
                for found in _after(data, text, level, separator):
                    # A document in a value has fields of its own.
                    read_to = found.end if found.start - separator.end() < 4 else read_to
                    yield found
                # Or each name in a long word would have the rest of it read again.
                if rest := _LONG_REST.match(data, separator.end()):
                    read_to = max(read_to, rest.end())


def _after(data: bytes, name: str, level: Strength, separator: re.Match[bytes]) -> Iterator[Credential]:
    at, name_at = separator.end(), separator.start() - len(name)
    before = data[max(name_at - 200, 0) : name_at]
    is_option = name.startswith("-")
    if separator["colon"] and names.holds_secrets(name) and (items := _items(data, name_at, separator)):
        for item in _PART.finditer(data, *items):
            is_password = level is Strength.PASSWORD and values.looks_random(item[1] or b"")
            if item[1] and values.is_credential(
                "key", level if is_password else Strength.WEAK, item[1], is_data=True
            ):
                yield Credential(*item.span(), name, item[1])
    elif separator["element"]:
        if _IN_OPENING_TAG.search(before[-60:]) and (match := _IN_ELEMENT.match(data, at)):
            yield from in_value(name, level, match[1].rstrip(), at)
    elif quoted := _QUOTED.match(data, at):
        is_list = separator["comma"] or (separator["space"] and not name.isupper() and not _in_netrc(before))
        # In a list, the next item is seldom this one's value.
        if is_list and not (is_option or name.isupper() or values.looks_random(quoted["value"])):
            return
        found = in_value(
            name, level, quoted["value"], quoted.start("value"), is_data=is_option or not is_list
        )
        yield from (each._replace(value=_unescaped(each.value, quoted["quote"])) for each in found)
    elif name.lower().endswith("cookie"):
        if separator["colon"] and (match := _COOKIES.match(data, at)):
            yield from in_value(name, level, match[0], at)
    elif separator[0] == b"=" and (
        before.endswith((b"?", b"&", b"&amp;")) or re.search(rb"\S#\Z", before[-2:])
    ):
        if match := _IN_URL.match(data, at):
            # A sure name's value counts here however short it is.
            found = in_value(name, Strength.PASSWORD if level > Strength.WEAK else level, match[0], at)
            yield from (each._replace(value=unquoted(each.value)) for each in found)
    else:
        is_line = level is Strength.PASSWORD and not separator["space"] and _LINE_START.search(before[-60:])
        if is_line and (words := _WORDS.match(data, at)):
            yield from in_value(name, level, words[0], at)
        scheme = _SCHEME.match(data, at)
        if match := _BARE.match(data, scheme.end() if scheme else at):
            yield from _bare(data, name, level, separator, before, match)


def _items(data: bytes, name_at: int, separator: re.Match[bytes]) -> tuple[int, int] | None:
    """Where the list or the map is that follows, if one does: in brackets, or on lines further in."""
    if match := _IN_BRACKETS.match(data, separator.start("colon") + 1):
        return match.span()
    if line := _LINE_START.search(data[max(name_at - 60, 0) : name_at].replace(b'"', b"\n")):
        further = rb"(?:(?:\r?\n|\\n)%b(?: |- )(?:[^\n\\]|\\(?!n)){0,4096}+){1,64}+" % line["indent"]
        match = re.compile(further).match(data, separator.end("colon"))
    return match and match.span()


def _bare(
    data: bytes, name: str, level: Strength, separator: re.Match[bytes], before: bytes, match: re.Match[bytes]
) -> Iterator[Credential]:
    """Judges a value with no quotes. It may be a program's variable, so what is around it decides."""
    value, is_tight = match[0], separator[0] == b"="
    if separator["colon"] and separator[0][:1] in b"\\\"'":
        # In JSON, what has no quotes is no text.
        value = re.split(rb"[,}\]]", value)[0]
        if level is not Strength.PASSWORD and value[:1].isdigit():
            return
    if is_tight and before.endswith(b";"):
        value = value.partition(b";")[0]
    line = _LINE_START.search(before[-60:]) if _LINE_END.match(data, match.end()) else None
    if not (line and (is_tight or separator["colon"])):
        value = value if b"{" in value else value.rstrip(b")]}>.:")
    is_code = bool(_TYPE.fullmatch(value[:200])) and not values.looks_random(value.partition(b"(")[0])
    if separator["space"]:
        is_code = False
        is_data = name.startswith("--") or _in_netrc(before) or bool(line and name == "requirepass")
        if value.startswith(b"-") or (name.startswith("--") and value.replace(b"_", b"").isupper()):
            return
        # As in a pair of strings, which are searched one on each line.
        is_pair = separator[0] == b"\n" and level > Strength.WEAK and before[-1:] in b"\n"
        is_near = (b"\n" not in separator[0] or is_pair) and name != "pass"
        if not (
            is_data or (is_near and (values.looks_random(value) or b"is" in separator[0] or is_mixed(value)))
        ):
            return
    elif is_tight:
        is_argument = data[match.start() + len(value) :][:1] in (b",", b")")
        is_data = name.startswith("-") or before.endswith(b";") or bool(_AFTER_FIELD.search(before[-80:]))
        is_data |= (name.isupper() and not is_argument) or bool(line and not line["indent"])
        is_data |= data[match.end() : match.end() + 1] in (b"&", b";")
        if name.isupper() and not is_argument:
            level = max(level, Strength.KEY) if len(value) >= values.SHORTEST else level
            is_code = is_code and not value.replace(b".", b"").isalpha()
    elif separator["equals"]:
        start = max(match.start() - _LOOK_BACK, 0)
        is_data = bool(line and (name.isupper() or _SECTION.search(data[start : match.start()])))
        is_data &= not (name.isupper() and (value.replace(b"_", b"").isupper() or value.isdigit()))
    else:
        is_data = bool(line or separator["pair"])
    is_data |= match.start() > separator.end()
    yield from in_value(name, level, value, match.start(), is_data=is_data and not is_code)


def is_mixed(value: bytes) -> bool:
    """Whether it has a letter, a digit and a symbol, as sites ask of a password."""
    return all(re.search(kind, value) for kind in (rb"\A[A-Za-z]", rb"\d", rb"[!@#$%^&*]"))


def _in_netrc(before: bytes) -> bool:
    return (b"machine " in before or b"login " in before) and bool(_AFTER_LOGIN.search(before))


def in_value(
    name: str, level: Strength, value: bytes, at: int = 0, *, is_data: bool = True
) -> Iterator[Credential]:
    """The secret parts of a field's value, which begins at `at`. What an agent will parse keeps its form."""
    if name.lower().endswith("cookie") and b"=" in value.rstrip(b"="):
        for match in _COOKIE.finditer(value):
            if values.is_credential(name, Strength.WEAK, match[1], is_data=True):
                yield Credential(at + match.start(1), at + match.end(1), "cookie", match[1])
    elif has_parts(value):
        for match in _PART.finditer(value) if level > Strength.WEAK and b"-----BEGIN" not in value else ():
            if match[1] and values.looks_random(match[1]) and not values.is_reference(match[1]):
                yield Credential(at + match.start(), at + match.end(), name, match[1])
    else:
        if scheme := _SCHEME.match(value):
            value, at = value[scheme.end() :], at + scheme.end()
            level = min(level, Strength.KEY)
        if values.is_credential(name, level, value, is_data=is_data):
            yield Credential(at, at + len(value), name, value)


def has_parts(value: bytes) -> bool:
    """Whether it is a document or a URL, of which only parts are secret."""
    return (
        bool(re.match(rb"""\{\s*(?:\\n\s*)?\\*["']|[a-z][a-z0-9+:]{1,30}://""", value))
        or b"-----BEGIN" in value
    )


def unquoted(value: bytes) -> bytes:
    return urllib.parse.unquote_to_bytes(value.replace(b"\\/", b"/"))


def _unescaped(value: bytes, quote: bytes) -> bytes:
    # A quote that is itself escaped is of JSON inside JSON.
    for _ in range(1 + quote.startswith(b"\\")):
        if b"\\" in value:
            with contextlib.suppress(ValueError):
                value = json.loads(b'"%b"' % value, strict=False).encode()
    return value
