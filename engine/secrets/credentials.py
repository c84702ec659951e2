"""How credentials are recognised, and what stands in for them."""

import functools
import os
import re
from collections.abc import Iterator

from redrive.engine.secrets.placeholders import LONGEST

# Shorter values are too likely to be ordinary words.
SHORTEST = 12

# A dict key under which an adapter puts what it knows to be a credential, however short.
MARKED = "$credential"

_SECRET_NAME = re.compile(
    r"(?i)((?<!mon)(?<!tur)(?<!hot)key|token|secret|passw(or)?d|passphrase|credentials?|cookie"
    r"|(^|[-_])(auth|authorization|pass|pat|pwd))"
    r"([-_](?!(file|path|dir|url|uri|sock|name|type|method|host|endpoint|domain|header|prefix)$).*)?$"
)
# These say which page, row or attempt is meant, so a replay must see them and compare them.
_LOCATOR = re.compile(
    r"(?i)(idempoten\w\w|dedup\w*|page|paging|pagination|next|continuation|cursor|sync"
    r"|cache|sort|partition|primary|object|row|routing|surrogate)[-_]?(key|token)$"
)

# Fields that hold a credential in any JSON or dict.
FIELDS: tuple[str, ...] = (
    "access_token",
    "refresh_token",
    "id_token",
    "client_secret",
    "api_key",
    "password",
)
FIELDS += ("accessToken", "refreshToken", "idToken", "clientSecret", "apiKey")
# Keys that hold one in a dict of headers, in their usual spellings.
HEADERS = ("Authorization", "authorization", "Cookie", "X-API-Key", "X-Api-Key", "x-api-key", "api-key")
_FIELD = "|".join(FIELDS)
_SURE = rf"{_FIELD}|api-?key|(api|auth|private)[-_]?token|(access|secret|subscription)[-_]?key|accesstoken"
_LIKELY = r"key|token|auth|secret|sig|signature|x-(amz|goog)-(security-token|signature|credential)"
# No brackets, and no % but as an escape, so that a URL's template in a program stays as it is.
_IN_URL = r"(?:[\w.~+/=:!*@-]|%[0-9A-Fa-f]{2}|\\/)"
_IN_JSON = r'(?:[^\s"\\]|\\/|\\u[0-9A-Fa-f]{4})'
_IN_USERINFO = r"[\w.~%!$&*+,;=^-]"
_USER = f"{_IN_USERINFO}{{0,200}}"
_LONG = f"{{{SHORTEST},{LONGEST}}}"
_PREFIXES = ("sk-", "sk_live_", "sk_test_", "ghp_", "gho_", "ghs_", "github_pat_", "xoxb-", "xoxp-", "AIza")
# No bracket, and not before one, so that a program's `;password=read()` stays as it is.
_IN_FIELD = r"""[^\s;"'(\[{$%\\]"""
_IN_CONNECTION = "accountkey|(?:shared)?accesskey|password|pwd"
# Whoever has the last part of such a URL may post to it.
_WEBHOOKS = ("hooks.slack.com/services/", "discord.com/api/webhooks/")
# A digit tells a key from a phrase such as "Bearer authentication".
_HAS_DIGIT = r"(?=[A-Za-z_.~+/=-]{0,64}\d)"
# As "sk-telecom-report-2026" does not.
_LOOKS_RANDOM = r"(?=[\w-]{0,128}?(?=[A-Za-z]{0,7}\d)[A-Za-z0-9]{8})"
# As in ?key=reports/q1.pdf.
_NO_FILE = r"(?![\w./%-]{1,256}\.[a-z]{2,4}(?![\w.%/-]))"


def _starting(text: str) -> str:
    """`text`, at the start of a word. Looking back only afterwards keeps the search for it fast."""
    return rf"{text}(?:(?<![\w+/-]{text})|(?<=\\[nrt]{text}))"


# Each is a sign without which it cannot match, and a pattern with the group `value`, and perhaps `name`.
# A pattern with no `value` is hidden whole.
IN_TEXT = [
    ("@", rf"://{_USER}:(?!%s@|\$[A-Z_]+@|\W{{1,16}}@)(?P<value>(?:{_IN_USERINFO}|:){{1,512}})@"),
    ("@", rf"://{_HAS_DIGIT}(?P<value>[\w-]{{20,512}}):?@"),
    ("=", rf"[?&#](?i:(?P<name>{_SURE}))=(?P<value>{_IN_URL}{{4,{LONGEST}}})"),
    ("=", rf"[?&](?i:(?P<name>{_LIKELY}))={_NO_FILE}(?P<value>{_IN_URL}{_LONG})"),
    ("=", rf";(?i:(?P<name>{_IN_CONNECTION}))=(?P<value>{_IN_FIELD}{{4,{LONGEST}}}+)(?![(\[{{])"),
    *((hook, rf"{re.escape(hook)}(?:\w+/){{1,2}}(?P<value>[\w-]{{20,512}})") for hook in _WEBHOOKS),
    ("api.telegram.org/bot", r"api\.telegram\.org/bot(?P<value>\d+:[\w-]{20,512})"),
    # A form's first field, but not a keyword argument.
    *((f"{name}=", rf"""(?P<name>{name})=(?<![^"']{name}=)(?P<value>{_IN_URL}{_LONG})""") for name in FIELDS),
    *((name, rf'"(?P<name>{name})\\?"\s*:\s*\\?"(?P<value>{_IN_JSON}{_LONG})\\?"') for name in FIELDS),
    ("Bearer ", rf"(?P<name>Bearer) {_HAS_DIGIT}(?P<value>[\w.~+/=-]{_LONG})"),
    *((prefix, rf"{_starting(prefix)}{_LOOKS_RANDOM}[\w-]{{20,512}}") for prefix in _PREFIXES),
]
# The end of a text, where the next piece may complete one of those. One of the groups is the value so far.
UNFINISHED = re.compile(
    (
        rf'"(?:{_FIELD})\\?"\s*:\s*\\?"([^\s"]*)\Z'
        rf"|(?:[?&#](?i:{_SURE}|{_LIKELY})|(?<![^\"'])(?:{_FIELD}))=([\w.~+/=:!*@%\\-]*)\Z"
        rf"|://{_USER}:((?:{_IN_USERINFO}|:)*)\Z|://([\w-]*)\Z|Bearer ([\w.~+/=-]*)\Z"
        rf"|(?<![\w+/-])((?:{'|'.join(_PREFIXES)})[\w-]*)\Z"
    ).encode()
)

_STRING = r"""b?(?P<quote>["'])(?P<value>[^"'\n]+)(?P=quote)"""
# The value is only looked ahead at, since it may be the next one's name.
_LITERAL = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{1,80}})["'\]]*\s*(?:(?P<assigned>:\s*\w+\s*=|=)|[:,])\s*(?={_STRING})"""
)
_GIVEN_AS_SECRET = re.compile(
    rf"""(?:\bSecret(?:Str|Bytes)\(|(?:\bauth\s*=\s*|Auth)\([^,()\n]{{1,80}},"""
    rf"""|\bcookies\s*=\s*\{{[^:{{}}\n]{{1,80}}:)\s*{_STRING}"""
)
_SURE_NAME = re.compile(rf"(?i)({_SURE}|secret|^token)$")
_HOOK_URL = re.compile(rf"https?://[^?#\s]+/{_HAS_DIGIT}(?P<value>[\w-]{{16,512}})/?(?:[?#]|$)")
_PASSWORD = re.compile(r"(?i)(passw(or)?d|passphrase|secret|[-_](pass|pwd))$")
_SWITCHES = ("true", "false", "none", "null")
_VARIABLE = re.compile(r"[A-Z0-9]+(_[A-Z0-9]+)*_(KEY|PASSWORD|SECRET|TOKEN)")


@functools.lru_cache(1024)
def is_secret_name(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and bool(_SECRET_NAME.search(name)) and not _LOCATOR.search(name)


def is_secret_variable(name: str, value: str) -> bool:
    """A path, as in GOOGLE_APPLICATION_CREDENTIALS, only says where the secret is."""
    return len(value) >= SHORTEST and is_secret_name(name) and not (value[0] == "/" and os.path.exists(value))


def in_variable(name: str, value: str) -> str | None:
    """The credential that a variable holds. Of a webhook's URL, the rest must stay a URL."""
    if "webhook" in name.lower() and (hook := _HOOK_URL.match(value)):
        return hook["value"]
    return value if is_secret_variable(name, value) else None


def is_short_password(name: str, value: str) -> bool:
    """A still shorter value is more likely a setting, as in MAX_PASS=3."""
    return 4 <= len(value) < SHORTEST and bool(_PASSWORD.search(name)) and value.lower() not in _SWITCHES


def is_reference(name: str, value: str) -> bool:
    """Whether a field only says where its value comes from, as "OPENAI_API_KEY" and "${KEY}" do."""
    is_variable = name == "api_key" and value.isupper() and value.endswith("_API_KEY")
    return is_variable or (value.startswith(("{", "${", "<")) and value.endswith(("}", ">")))


def in_source_code(text: str) -> Iterator[tuple[str, str]]:
    """Names and values of the credentials written into a program, which is kept before it runs."""
    for match in _GIVEN_AS_SECRET.finditer(text):
        yield "value", match["value"]
    for match in _LITERAL.finditer(text):
        name, value = match["name"], match["value"]
        if is_secret_name(name) and not (re.search(r"[\s{<\[]", value) or _VARIABLE.fullmatch(value)):
            if name.lower() == "key":
                is_secret = _looks_random(value)
            else:
                is_secret = bool(re.search(r"\d", value) or (match["assigned"] and _SURE_NAME.search(name)))
            if is_secret:
                yield name, value


def _looks_random(key: str) -> bool:
    """Most things called just "key" are a row's or a file's, such as "order-17-attempt-1"."""
    return not all(word.isalpha() or word.isdigit() for word in re.findall(r"[A-Za-z0-9]{8,}", key))


def in_command_line(argv: list[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(argv, [*argv[1:], ""], strict=False):
        option, joined, value = word.partition("=")
        value = value if joined else following
        is_given = (joined or option.startswith("--")) and value[:2] != "--"
        if is_given and is_secret_variable(option, value) and (option != "--key" or _looks_random(value)):
            yield option, value
