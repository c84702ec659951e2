"""Credentials that have no name, but a fixed place: in a URL, a command, a tool's file or a call."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from redrive.engine.secrets import values
from redrive.engine.secrets.fields import Found, unquoted


class Form(NamedTuple):
    # In lower case. Without one of these the pattern cannot match.
    signs: tuple[str, ...]
    # Has the group `value`, and perhaps `name`.
    pattern: str
    name: str = "password"
    is_in_url: bool = False


_CHARACTER = r"[^\s\0\"'\\<>`{}/]"
_PASSWORD = rf"(?P<value>{_CHARACTER}{{1,512}})"
_ARGUMENT = rf"""\\?["']?(?P<value>{_CHARACTER}{{4,512}})"""
_TOKEN = r"(?P<value>[\w-]{20,512})"
_LITERAL = r"""b?["'](?P<value>[^"'\s]{%d,4096})["']"""
_TAB = r"(?:\t|\\t)"
_PORTS = (":5432:", ":5433:", ":6432:", ":5439:", ":*:")
_HASHES = ("$2a$", "$2b$", "$2y$", "$apr1$", "$6$", "$y$", "$argon2id$")


def _one_of(signs: tuple[str, ...]) -> str:
    return f"(?:{'|'.join(map(re.escape, signs))})"


_FORMS = [
    # A URL's password runs to the last "@", and may be base64. A token may stand for the user.
    Form(
        ("://",), rf"://[\w.~%!$&*+,;=^@-]{{0,200}}:(?!\d+[?#]){_PASSWORD}@(?=[\w\[%/$?{{-])", is_in_url=True
    ),
    Form(("://",), r"://[\w.-]{0,64}:(?!\d+/)(?P<value>[\w+=]{0,64}/[\w+/=]{8,128})@(?=[\w\[])"),
    Form(("://",), rf"://(?=[\w-]{{0,64}}\d){_TOKEN}(?::|:x-oauth-basic)?@"),
    Form(("@tcp(",), rf"(?<![\w.-])[\w.-]{{1,64}}:{_PASSWORD}@tcp\("),
    Form(("jdbc:oracle",), rf"jdbc:oracle:\w+:\w+/{_PASSWORD}@"),
    Form(("sig=",), r"sig=(?<=[?&;]sig=)(?P<value>[\w.~+/=%-]{12,4096})", "sig", is_in_url=True),
    Form(
        ("signature=",),
        r"ignature=(?<=[?&;-][Ss]ignature=)(?P<value>[\w.~+/=%-]{20,4096})",
        "signature",
        is_in_url=True,
    ),
    # Whoever has the last part of such a URL may post to it.
    Form(("hooks.slack.com/",), rf"hooks\.slack\.com/\w+/(?:\w+/){{1,3}}{_TOKEN}"),
    Form(("/api/webhooks/",), rf"/api/webhooks/\d+/{_TOKEN}"),
    Form(("/incomingwebhook/",), r"/IncomingWebhook/(?P<value>[\w/-]{20,512})"),
    Form(("hooks.zapier.com/",), r"hooks\.zapier\.com/hooks/catch/\d+/(?P<value>\w{6,64})"),
    Form(
        ("webhook",),
        r"""(?<!\w)(?P<name>\w{0,40}?(?i:webhook)\w{0,40})["']? ?[=:] ?["']?https?://[^\s?#"']{1,300}/"""
        r"(?=[A-Za-z_-]{0,64}\d)(?P<value>[\w-]{16,512})(?![\w./-])",
    ),
    Form(("api.telegram.org/",), r"api\.telegram\.org/(?:file/)?bot(?P<value>\d+:[\w-]{20,512})"),
    Form((":aa",), r"(?<!\d)(?P<value>\d{8,10}:AA[\w-]{30,40})", "key"),
    # Commands, and SQL.
    Form((" -u", " --user"), rf"""curl [^\n]{{0,400}}?(?<= )(?:-u|--user)[ =]?[^\s:]{{0,99}}:{_PASSWORD}"""),
    Form((" -p",), rf"mysql[a-z]* [^\n|;]{{0,200}}?(?<= )-p{_ARGUMENT}"),
    Form(("sshpass",), rf"sshpass -p ?{_ARGUMENT}"),
    Form((" -p",), rf"(?:docker|podman|az) login [^\n]{{0,200}}?(?<= )-p {_ARGUMENT}"),
    Form((" -a ",), rf"redis-cli [^\n]{{0,200}}?(?<= )-a {_ARGUMENT}"),
    Form(("by '", 'by "'), r"""(?i:identified (?:with \w+ )?by) ['"](?P<value>[^'"\n]{4,128})['"]"""),
    # .pgpass, a browser's cookie file, hashes of passwords, and the pair that AWS hands out.
    Form(
        _PORTS,
        _one_of(_PORTS)
        + r"""[\w*.-]{1,63}:[\w*.@-]{1,63}:(?P<value>(?:[^\s"'\\:]|\\:){4,256})(?![^\s"'\\])""",
    ),
    Form(
        ("true\t", "false\t", "\\t/\\t"),
        rf"""(?:TRUE|FALSE){_TAB}\d{{1,11}}{_TAB}[\w.-]{{1,99}}{_TAB}(?P<value>[^\s\\"']{{12,4096}})""",
        "cookie",
    ),
    Form(_HASHES, rf"(?P<value>{_one_of(_HASHES)}[\w./$=,+]{{28,200}})", "hash"),
    Form(
        ("akia",), r"""AKIA[A-Z0-9]{16}["']?[,:\t ]{1,3}["']?(?P<value>[A-Za-z0-9+/]{40})(?![\w+/])""", "key"
    ),
    # Programs.
    Form(("secretstr(", "secretbytes("), r"Secret(?:Str|Bytes)\(\s*" + _LITERAL % 12, "value"),
    Form(("auth",), r"(?:auth ?= ?|Auth)\([^,()\n]{1,80}, ?" + _LITERAL % 6 + r"\)"),
    Form(("cookies",), r"cookies ?= ?\{[^:{}\n]{1,80}: ?" + _LITERAL % 12, "cookie"),
]
_BY_SIGN = {
    sign.encode(): [form for form in _FORMS if sign in form.signs] for each in _FORMS for sign in each.signs
}
SIGNS = frozenset(_BY_SIGN)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    """Most are never needed, and together they would slow every start."""
    return re.compile(pattern.encode())


def in_text(data: bytes, signs: set[bytes]) -> Iterator[Found]:
    for form in dict.fromkeys(form for sign in sorted(signs & SIGNS) for form in _BY_SIGN[sign]):
        for match in _compiled(form.pattern).finditer(data):
            if not values.is_reference(value := match["value"]):
                name = match["name"].decode() if "name" in match.re.groupindex else form.name
                yield Found(*match.span("value"), name, unquoted(value) if form.is_in_url else value)
