"""Judges what a name, such as a field's or a variable's, says about the value under it."""

import enum
import functools
import re


class Strength(enum.IntEnum):
    """How surely a name says that its value is secret."""

    NONE = 0
    # As "key" or "token", which also name many other things. The value must look random.
    WEAK = 1
    # As "api_key". Any value that is long enough counts.
    KEY = 2
    # A short or a plain value counts too.
    PASSWORD = 3


# Every name with a strength has one of these in it, in lower case.
STEMS = (
    "key",
    "token",
    "secret",
    "pass",
    "pw",
    "auth",
    "cred",
    "cookie",
    "bearer",
    "jwt",
    "_sess",
    "_pat",
    "psk",
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_HEAD = re.compile(
    r"(?P<before>\w*?)(?P<head>passw(?:or)?d|passphrase|passcode|secret|token|credential|cookie|pwd"
    r"|(?<!mon)(?<!tur)(?<!hot)(?<!hoc)(?<!joc)(?<!don)key|(?:require|store|key|ssh|db|^)pass"
    r"|^(?:pw|psk|pat|o?auth|masterauth|authorization|cred|bearer|jwt|session))(?P<plural>s?)"
)
_PASSWORDS = ("password", "passwd", "passphrase", "passcode", "pwd", "pw", "psk", "masterauth")
_KEY_KINDS = re.compile(
    r"(?:api|secret|access|private|priv|auth|app|client|master|signing|encryption|license|account"
    r"|subscription|service|role|admin|shared|consumer|deploy|ssh|hmac|jwt|webhook|refresh|bot|security"
    r"|session|bearer|personal|identity)$"
)
# These say which page, row or attempt is meant, so a replay must see them and compare them.
_LOCATORS = (
    "idempoten\\w\\w|dedup\\w*|page|paging|pagination|next|continuation|cursor|sync"
    "|cache|sort|partition|primary|object|row|routing|surrogate"
)
_LOCATOR = re.compile(rf"(?i)({_LOCATORS})[-_]?(key|token)$")
_NOT_SECRET = re.compile(
    rf"(?:{_LOCATORS}|public|publickey|pub|publishable|foreign|host|site|resume|request|task)$"
)
# After the head, these say something about a secret, and these say which one it is.
_ABOUT = re.compile(
    r"(?:file|filename|path|dir|url|uri|sock|name|type|method|host|endpoint|domain|header|prefix|length|size"
    r"|count|limit|policy|field|hint|label|version|expiry|expires|ttl|format|arn|ref|fingerprint|sha|env|cls|class)s?"
)
_WHICH = re.compile(r"\d+|b|value|string|binary|base|data|confirm\w*|prod\w*|dev|test|staging|live|old|new")

_SECRET_HEADER = re.compile(
    r"(?i)((?<!mon)(?<!tur)(?<!hot)key|token|secret|passw(or)?d|passphrase|credentials?|cookie"
    r"|(^|[-_])(auth|authorization|pass|pat|pwd))"
    r"([-_](?!(file|path|dir|url|uri|sock|name|type|method|host|endpoint|domain|header|prefix)$).*)?$"
)
_CAPITALS = re.compile(r"[A-Z][A-Z0-9_]{2,79}")
# Variables that hold long codes which open nothing.
_HOLDS_A_CODE = re.compile(
    r"(?:^|_)(?:[GU]U)?(?:IDS?|SHA\d*|MD5|COMMIT|REV(?:ISION)?|REF|HASH|DIGEST|CHECKSUM|VERSION|TAG|PATH|DIR"
    r"|FILE|HOST|HOSTNAME|NAME|MODEL|BUCKET|PROJECT|ADDRESS|SEED|ARN|PUBLIC\w*|FINGERPRINT|TRACE\w*)$"
)


@functools.lru_cache(4096)
def strength(name: str) -> Strength:
    words = [word.lower() for word in _WORD.findall(name[-80:])]
    for at in reversed(range(len(words))):
        if (match := _HEAD.fullmatch(words[at])) and (words[at] != "session" or at == len(words) - 1):
            before, after = "".join(words[max(at - 1, 0) : at]) + match["before"], words[at + 1 :]
            if (last := [word for word in after if word.isalpha()][-1:]) and _ABOUT.fullmatch(*last):
                return Strength.NONE
            found = _of_head(match["head"], before, is_variable=name.isupper())
            is_itself = not match["plural"] and all(map(_WHICH.fullmatch, after))
            return found if is_itself else min(found, Strength.WEAK)
    return Strength.NONE


def _of_head(head: str, before: str, *, is_variable: bool) -> Strength:
    if head in _PASSWORDS or (head.endswith("pass") and (head != "pass" or (is_variable and before))):
        return Strength.PASSWORD
    if head in ("key", "token"):
        if _NOT_SECRET.search(before):
            return Strength.NONE
        is_sure = _KEY_KINDS.search(before) or (head == "token" and (is_variable or before == "id"))
        return Strength.KEY if is_sure else Strength.WEAK
    if head == "secret":
        return Strength.PASSWORD if is_variable else Strength.KEY
    if head in ("session", "pat"):
        return Strength.WEAK if before else Strength.NONE
    return Strength.KEY if head in ("authorization", "pass") else Strength.WEAK


@functools.lru_cache(1024)
def holds_secrets(name: str) -> bool:
    """Whether whatever looks random in a list or a map of this name is secret. "keys" may be public."""
    return strength(name.rstrip("sS")) >= Strength.KEY or name.lower().endswith(("credentials", "creds"))


@functools.lru_cache(1024)
def is_secret_name(name: str) -> bool:
    """Whether a header or a variable of this name holds a secret. There a name says more than in text.

    A replay compares the other headers, so those of stored runs depend on this staying as it is.
    """
    return name not in ("PWD", "OLDPWD") and bool(_SECRET_HEADER.search(name)) and not _LOCATOR.search(name)


@functools.lru_cache(4096)
def may_hold_any_key(name: str) -> bool:
    """Whether it is written as a variable's is. STRIPE_LIVE says nothing, so its value must."""
    is_locator = _LOCATOR.search(name) or _HOLDS_A_CODE.search(name)
    return bool(_CAPITALS.fullmatch(name)) and not is_locator
