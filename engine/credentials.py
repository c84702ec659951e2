"""How credentials are recognised, and what stands in for them."""

import os
import re
from collections.abc import Iterator

# Shorter values are too likely to be ordinary words.
SHORTEST = 12

# Made of characters that no URL, header, shell or JSON encoder changes.
PLACEHOLDER = re.compile(r"__secret_[A-Za-z0-9_]*?[A-Za-z0-9]__")
_LONGEST_HIDDEN = 8192

_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credentials?|cookie|(^|[-_])(auth|authorization|pass|pat|pwd))"
    r"([-_](?!(file|path|dir|url|uri|sock|name|type|method|host|endpoint|domain)$).*)?$",
    re.IGNORECASE,
)
# Fields that hold a credential in any JSON, form or dict.
FIELDS = ("access_token", "refresh_token", "id_token", "client_secret", "api_key", "password")
_FIELD = "|".join(FIELDS)
_PARAMETER = f"{_FIELD}|apikey|api-key|key|token|auth|secret|sig|signature|x-amz-[a-z-]*(token|signature)"
_VALUE = r"[^\s&\"'\\<>#]"

# Each has a cheap sign without which it cannot match, and the groups `name` and `value`.
IN_TEXT = [
    ("://", r"://[^\s/:@\"'\\]{0,256}:(?P<name>)(?P<value>[^\s/@\"'\\]{1,512})@"),
    ("=", rf"(?i)[?&](?P<name>{_PARAMETER})=(?P<value>{_VALUE}{{{SHORTEST},}})"),
    *((f"{name}=", rf"(?P<name>{name})=(?P<value>{_VALUE}{{{SHORTEST},}})") for name in FIELDS[:4]),
    *(
        (name, rf'"(?P<name>{name})\\?"\s*:\s*\\?"(?P<value>(?:[^\s"\\]|\\/){{{SHORTEST},}})\\?"')
        for name in FIELDS
    ),
]
# The end of a text, where the next piece may complete one of those.
UNFINISHED = re.compile(
    rf'("({_FIELD})"\s*:\s*"|({_FIELD})=|[?&]({_PARAMETER})=|://[^\s/:@"]*:)(?P<open>[^\s"&@]*)$'.encode()
)

_LITERAL = re.compile(r"""(?P<name>[\w-]+)["'\]]*\s*(:\s*\w+\s*=|[=:,])\s*b?(["'])(?P<value>[^"'\n]+)\3""")
_SHAPED = re.compile(
    r"\b(sk-[\w-]{16,}|[sr]k_(live|test)_\w{16,}|gh[pousr]_\w{30,}|xox[abp]-[\w-]{16,}|AKIA[A-Z0-9]{16}"
    r"|AIza[\w-]{30,})|(?<=Bearer )[\w.~+/=-]{12,}"
)


def is_secret_name(name: str) -> bool:
    return name not in ("PWD", "OLDPWD") and bool(_SECRET_NAME.search(name))


def is_secret_variable(name: str, value: str) -> bool:
    """A path, as in GOOGLE_APPLICATION_CREDENTIALS, only says where the secret is."""
    return len(value) >= SHORTEST and is_secret_name(name) and not (value[0] == "/" and os.path.exists(value))


def in_source_code(text: str) -> Iterator[tuple[str, str]]:
    """Names and values of the credentials written into a program, which is kept before it runs."""
    for match in _SHAPED.finditer(text):
        yield "key", match[0]
    for match in _LITERAL.finditer(text):
        value = match["value"]
        # A digit tells a key from `sort_key="created_at_desc"`, lower case from a variable's name.
        looks_random = re.search(r"\d", value) and not re.search(r"[\s{]|^[A-Z0-9]+(_[A-Z0-9]+)+$", value)
        if looks_random and is_secret_name(match["name"]):
            yield match["name"], value


def in_command_line(argv: list[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(argv, [*argv[1:], ""], strict=True):
        option, joined, value = word.partition("=")
        value = value if joined else following
        if option.startswith("--") and is_secret_variable(option, value):
            yield option, value


def alike(one: str, other: str) -> bool:
    """Equal but for placeholders: two processes need not know the same secrets."""
    return one == other or _fits(one, other) or _fits(other, one)


def _fits(pattern: str, text: str) -> bool:
    first, *rest = PLACEHOLDER.split(pattern)
    if not rest or not text.startswith(first):
        return False
    at = len(first)
    for number, part in enumerate(rest, 1):
        if hidden := PLACEHOLDER.match(text, at):
            found = hidden.end()
        else:
            found = len(text) - len(part) if number == len(rest) else text.find(part, at + 1)
        fills = at < found <= at + _LONGEST_HIDDEN and not re.search(r"[\s\"]", text[at:found])
        if not fills or not text.startswith(part, found):
            return False
        at = found + len(part)
    return at == len(text)
