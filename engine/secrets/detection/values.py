"""Judges whether a value under a secret's name is a secret, or is code, a template or a plain word."""

import re
import string

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.engine.secrets.placeholders import LONGEST, START
from redrive.engine.secrets.text import compiled

# Shorter values are too likely to be ordinary words, unless they are passwords.
SHORTEST = 12
SHORTEST_PASSWORD = 4

_RUN = compiled(rb"[A-Za-z0-9]{8,}")
_PIECE = compiled(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_BASE64 = compiled(rb"[A-Za-z0-9+/]{24,}=*")
_CAPITALS = string.ascii_uppercase.encode()
# As a name in a program is, such as toUTCString or DjangoOAuth2App.
_CAMEL_CASE = compiled(
    rb"[a-z]*+(?:[A-Z]{1,6}+(?=[a-z]{0,3}[aeiouy]|(?<=[AEIOU]))[a-z]{2,}+|[A-Z][a-z](?=\d)|\d{1,3}+"
    rb"|[A-Z]{2,5}+(?![a-z])|I[dfns]|To|O[fnr]|A[st]|By|No|Up)++"
)
_TURN = compiled(rb"\d(?=[A-Za-z])|[A-Za-z](?=\d)")
_UNLIKE_A_WORD = compiled(rb"\d{6}[A-Za-z]|[A-Za-z]\d{6}|[a-z]{24}|[A-Z]{24}|(?i:[^aeiouy\d]{8})")
_UUID = compiled(rb"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REFERENCE = compiled(
    rb"""(?x)
    \$\{.*\} | \{(?:[^!@\#$%^&]|![rsa])*\} | \$?\{\{.* | <.*> | \[.*\] | \$\(.* | \$[A-Z_][A-Z0-9_]*
    | \$[a-z_]+ | %\w+% | (?:\W{0,3}%(?:\(\w+\))?[srd])+
    | [^!\#@%^&*]*\{[A-Za-z_][\w.\[\]'"()]+\}[^!\#%^&*]*
    | (?:env|op|vault|ref|os\.environ)[:/].+
    | [\W_]+ | \S{0,12}(?:\.\.\.|\*\*\*|\xe2\x80\xa6|(?i:xxxx))\S{0,40}
    | (?i: (?:\w+[-_])?(?:your|insert|replace)[-_ ][a-z_ -]+ | [a-z_ -]+[-_ ]here
        | true|false|none|null|nil|undefined|string|bytes|bool(?:ean)?|text|required|optional|hidden|redacted
        | unset|empty|value|self|object|incorrect|invalid|missing|unknown|enabled|disabled
        | same-origin|x-oauth-basic|pass|passwd|password)
    | .*XYZabcdefghijklmnopqrstuvwxyz.*
    """
)
_CUT_PLACEHOLDER = compiled(rb"(?:[ -~]*:)?(?:__s[ -~]*|__|_)")
_NAME = compiled(rb"[A-Za-z]+\d*(?:[_.][A-Za-z]+\d*)+|[A-Za-z]+(?:[A-Z][a-z]+)+|(?i:x)-[A-Za-z-]+")
_PATH = compiled(rb"(?:~|\.\.?|[A-Za-z]:)?[/\\][\w.@ /\\-]*|[\w.@=%-]+(?:/[\w.@=%-]*)+|arn:.*")
_FILE = compiled(rb"[\w.@=% /\\:~-]+\.(?:[a-z]{2,4}|mp[34]|p8|p12|parquet|jsonl)")
_SENTENCE = compiled(
    rb"(?i)\b(?:the|your|an?|is|are|was|must|should|of|to|for|in|not|no|be|have|enter|please|or|and|with"
    rb"|password|passphrase|secret|key|token)\b|[:?]\s*$|\.$|%[srd(]|^\W|\s[^\w\s]|[^\x00-\x7f]"
)
_CODE = compiled(
    rb"[-+*!&~@]{0,2}(?P<head>[A-Za-z_][\w.]*+)(?:(?P<call>[(\[]).*|[-+*/%|][\w.+*/%()\[\]-]*|:|)"
)
_VARIABLE = compiled(rb"(?i)(?:new|old)?(?:pass[a-z]*|pwd?|p|secret|arg|val|value)\d")
_LIKE_A_PASSWORD = compiled(rb"(?=.*[A-Za-z])(?=.*[\d!@#$%^&*?+=~]).{6,}", re.DOTALL)
# Whoever guesses first guesses these, and as words they are everywhere.
_DEFAULTS = frozenset(
    b"password postgres changeme localhost username database default example secret rabbitmq".split()
)


def looks_random(value: bytes, shortest_run: int = 8) -> bool:
    """Whether it has a run of letters and digits that no one would read out as words."""
    if _BASE64.fullmatch(value := value[:512]) and len(value.translate(None, _CAPITALS)) < len(value) * 0.8:
        value = value.translate(None, b"+/")
    for run in _RUN.findall(value):
        if len(run) >= shortest_run and len(set(run)) > 1:
            pieces, turns = len(_PIECE.findall(run)), len(_TURN.findall(run))
            if (turns > 2 and len(run) < pieces * 7) or _UNLIKE_A_WORD.search(run):
                return True
            is_choppy = 14 <= len(run) < pieces * (4 if turns or len(run) >= 20 else 3)
            if is_choppy and not _CAMEL_CASE.fullmatch(run):
                return True
    return False


def is_reference(value: bytes) -> bool:
    """Whether it only stands for a secret, as "${KEY}", "your-key-here" and "****" do."""
    # A stream may cut a placeholder short, also one in base64.
    if START in value or value.startswith(b"__s"):
        return True
    start = value[:512].partition(b"=")[0]
    if _CUT_PLACEHOLDER.fullmatch(base64_text.decoded(start[: len(start) // 4 * 4]) or b""):
        return True
    return len(value) < 200 and bool(_REFERENCE.fullmatch(value))


def is_place(value: bytes) -> bool:
    """Whether it is a path or an object's key. A key in base64 has slashes too, between random parts."""
    if len(value) > 512:
        return False
    if _FILE.fullmatch(value):
        return b"/" in value or not looks_random(value)
    is_base64 = len(value) >= 20 and re.fullmatch(rb"[A-Za-z0-9/]+=*", value) and looks_random(value)
    return bool(_PATH.fullmatch(value)) and not is_base64 and not looks_random(value, 20)


def is_like_a_password(value: bytes) -> bool:
    """Whether it is odd enough to be looked for in other text, though it is short."""
    return bool(_LIKE_A_PASSWORD.fullmatch(value)) and not is_default(value)


def is_default(value: bytes) -> bool:
    return value.lower() in _DEFAULTS or bool(_VARIABLE.fullmatch(value))


def is_credential(name: str, level: Strength, value: bytes, *, is_data: bool) -> bool:
    """Whether `value` is a secret. `is_data` says that it is quoted, or stands where no variable could."""
    if not SHORTEST_PASSWORD <= len(value) <= LONGEST or is_reference(value):
        return False
    # A PEM file in base64 is decoded and searched.
    if value.startswith(b"LS0tLS") or not _is_text(value):
        return False
    if len(value.split()) > 1:
        return level is Strength.PASSWORD and is_data and len(value) < 200 and not _SENTENCE.search(value)
    if _UUID.fullmatch(value):
        return level > Strength.WEAK or "key" not in name.lower() or name.isupper()
    if is_place(value) and (level < Strength.PASSWORD or value[:1] in b"/~."):
        return False
    if not is_data and _is_code(value):
        return False
    if level is Strength.WEAK:
        return len(value) >= SHORTEST and looks_random(value) and not _is_composed(name, value)
    if _is_a_name(name, value):
        return False
    if level is Strength.PASSWORD:
        return is_data or (
            not value.isdigit() and (looks_random(value) or bool(_LIKE_A_PASSWORD.fullmatch(value)))
        )
    if is_data:
        return len(value) >= SHORTEST or (len(value) >= 8 and is_like_a_password(value))
    return len(value) >= 8 and (looks_random(value) or (len(value) >= SHORTEST and is_like_a_password(value)))


def _is_text(value: bytes) -> bool:
    """Whether it is printable. Binary data has "pw=" in it now and then."""
    text = value.decode(errors="surrogateescape")
    return text.isprintable() or (value.isascii() and "".join(text.split()).isprintable())


def _is_composed(name: str, value: bytes) -> bool:
    """Most things called just "key" are a row's or a lock's, such as "order:17:3fa9c1d2"."""
    return "key" in name.lower() and not name.isupper() and not looks_random(value, 14)


def _is_a_name(name: str, value: bytes) -> bool:
    """As in {"api_key": "OPENAI_API_KEY"} and grant = {"refresh_token": "refresh_token"}."""
    if len(value) > 80 or looks_random(value):
        return False
    text = value.decode(errors="replace")
    if text.rstrip("*").endswith(":") and strength(text):
        return True
    if re.sub("[^a-z]", "", name.lower()).endswith(re.sub("[_:-]", "", text.lower())):
        return True
    return bool(_NAME.fullmatch(value) and not value[-2:].isdigit() and strength(text))


def _is_code(value: bytes) -> bool:
    match = _CODE.fullmatch(value)
    if match and re.search(rb"(?:Key|Token|Secret|Auth)(?:[A-Z][a-z]{3}|[._]|$)", match["head"]):
        return True
    if not match or looks_random(match["head"]):
        return not match and value[:1] in b"([{"
    if match["call"] or b"." in value or b"_" in value:
        return not (looks_random(value) or (re.search(rb"\d{3}$", value) and not match["call"]))
    return bool(_VARIABLE.fullmatch(value))
