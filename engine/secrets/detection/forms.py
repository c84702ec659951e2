"""Finds credentials that have no name but a fixed place: in a URL, a command, a tool's file or a call."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from redrive.engine.secrets.detection import values
from redrive.engine.secrets.detection.fields import Credential, unquoted


class Form(NamedTuple):
    """A rule for one such place: the strings that announce it, and a pattern for what follows."""

    # In lower case. It stands at one of these.
    signs: tuple[str, ...]
    # What follows the sign, with a group for the secret.
    pattern: str
    name: str = "password"
    # What must come just before the sign.
    after: str = ""
    is_in_url: bool = False


# Bytes before a sign in which `after` is looked for.
_NEAR = 300
_CHARACTER = r"[^\s\0\"'\\<>`{}/]"
_PASSWORD = rf"({_CHARACTER}{{1,512}})"
_ARGUMENT = rf"""\\?["']?({_CHARACTER}{{4,512}})"""
_TOKEN = r"([\w-]{20,512})"
_LITERAL = r"""b?["']([^"'\s]{%d,4096})["']"""
_TAB = r"(?:\t|\\t)"
_FORMS = [
    # A URL's password runs to the last "@", and may be base64. A token may stand for the user.
    Form(("://",), rf"[\w.~%!$&*+,;=^@-]{{0,200}}:(?!\d+[?#]){_PASSWORD}@(?=[\w\[%/$?{{-])", is_in_url=True),
    Form(("://",), r"[\w.-]{0,64}:(?!\d+/)([\w+=!$*-]{0,64}/[\w+/=!$*-]{8,128})@(?=[\w\[])"),
    Form(("://",), rf"(?=[\w-]{{0,64}}[\dA-Z])(?=[\w-]{{0,20}}[^\W_]{{16}}){_TOKEN}(?::[\w-]{{0,99}})?@"),
    Form(("jdbc:oracle",), rf":\w+:\w+/{_PASSWORD}@"),
    Form(("sig=",), r"([\w.~+/=%-]{12,4096})", "sig", "[?&;]", is_in_url=True),
    Form(("signature=",), r"([\w.~+/=%-]{20,4096})", "signature", "[?&;-]", is_in_url=True),
    # Whoever has the last part of such a URL may post to it.
    Form(("hooks.slack.com/",), rf"\w+/(?:\w+/){{0,3}}{_TOKEN}"),
    Form(("/api/webhooks/",), rf"\d+/{_TOKEN}"),
    Form(("/incomingwebhook/",), r"([\w/-]{20,512})"),
    Form(("hooks.zapier.com/",), r"hooks/catch/\d+/(\w{6,64})"),
    Form(
        ("webhook",),
        r"""\w{0,40}["']? ?[=:] ?["']?https?://[^\s?#"']{1,300}/"""
        r"(?=[A-Za-z_-]{0,64}\d)([\w-]{16,512})(?![\w./-])",
        "webhook",
    ),
    Form((".telegram.org/bot", ".telegram.org/file/bot"), r"(\d+:[\w-]{20,512})"),
    Form((":aa",), r"([\w-]{30,40})", "key", r"\d{8}"),
    # Commands, and SQL.
    Form((" -u", " --user"), rf"[ =]?[^\s:]{{0,99}}:{_PASSWORD}", after=r"curl(?:.|\\\n)*"),
    Form((" -p",), _ARGUMENT, after=r"mysql[^\n|;]*"),
    Form((" -p",), rf" ?{_ARGUMENT}", after=r"sshpass|(?:docker|podman|az) login[^\n|;]*"),
    Form((" -a ",), _ARGUMENT, after=r"redis-cli[^\n|;]*"),
    Form(("by '", 'by "'), r"""([^'"\n]{4,128})['"]""", after=r"(?i:identified (?:with \w+ )?)"),
    # .pgpass, a browser's cookie file, hashes of passwords, and the pair that AWS hands out.
    Form(
        (":5432:", ":5433:", ":6432:", ":5439:", ":*:"),
        r"""[\w*.-]{1,63}:[\w*.@-]{1,63}:((?:[^\s"'\\:]|\\:){4,256})(?![^\s"'\\])""",
    ),
    Form(
        ("true\t", "false\t", "true\\t", "false\\t"),
        rf"""\d{{1,11}}{_TAB}[\w.-]{{1,99}}{_TAB}([^\s\\"']{{12,4096}})""",
        "cookie",
    ),
    Form(("$2a$", "$2b$", "$2y$", "$apr1$", "$6$", "$y$", "$argon2id$"), r"([\w./$=,+]{28,200})", "hash"),
    Form(("akia",), r"""[A-Z0-9]{16}["']?[,:\t ]{1,3}["']?([A-Za-z0-9+/]{40})(?![\w+/])""", "key"),
    Form(('"plaintext":',), r' ?"([\w+/=]{20,4096})"', "key"),
    # Programs.
    Form(("secretstr(", "secretbytes("), r"\s*" + _LITERAL % 12, "value"),
    Form(("auth=(", "auth = (", "basicauth(", "digestauth("), rf"[^,()\n]{{1,80}}, ?{_LITERAL % 6}\)"),
    Form(("@",), rf"""[\w.-]+["'], ?{_LITERAL % 8}\)""", after=r"""\.login\(["'][\w.+-]+"""),
    Form(("cookies={", "cookies = {"), r"[^:{}\n]{1,80}: ?" + _LITERAL % 12, "cookie"),
]
_BY_SIGN = {
    sign.encode(): [form for form in _FORMS if sign in form.signs] for each in _FORMS for sign in each.signs
}
# As in "user:password@tcp(host)", where the secret comes first.
_GO_DSN = b"@tcp("
SIGNS = dict.fromkeys([*_BY_SIGN, _GO_DSN], b"") | {
    b"://": rb"[^\s@]{0,720}+@",
    b"@": rb"""[\w.-]{1,80}["'],""",
}


@functools.cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    """Most are never needed, and together they would slow every start."""
    return re.compile(pattern.encode())


def at_sign(data: bytes, sign: bytes, at: int) -> Iterator[Credential]:
    if sign == _GO_DSN:
        match = _compiled(rf"(?<![\w.-])[\w.-]{{1,64}}:{_PASSWORD}\Z").search(data, max(at - _NEAR, 0), at)
        if match and not values.is_reference(match[1]):
            yield Credential(*match.span(1), "password", match[1])
    for form in _BY_SIGN.get(sign, ()):
        if form.after and not _compiled(rf"(?:{form.after})\Z").search(data, max(at - _NEAR, 0), at):
            continue
        match = _compiled(form.pattern).match(data, at + len(sign))
        if match and not values.is_reference(value := match[1]):
            yield Credential(*match.span(1), form.name, unquoted(value) if form.is_in_url else value)
