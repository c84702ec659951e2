"""Finds the secrets in the replies of secret managers, which put them under plain names such as "value"."""

from collections.abc import Iterable, Iterator

from redrive.engine.secrets import base64_text
from redrive.engine.secrets.detection import fields, values
from redrive.engine.secrets.detection.fields import Credential
from redrive.engine.secrets.detection.names import Strength
from redrive.engine.secrets.placeholders import LONGEST
from redrive.engine.secrets.text import compiled

# AWS Parameter Store, Azure Key Vault, Google's Secret Manager, HashiCorp Vault and Kubernetes.
SIGNS = {
    b"type": rb"""\\*["']?(?:: ?|\n)\\*["']?securestring""",
    b"/secrets/": rb"(?:(?<=\.vault\.azure\.net/secrets/)|[\w-]{1,255}/versions/\w)",
    b"lease_duration": rb"""(?=\\*["']: ?\d|\n)""",
    b"kind": rb"""\\*["']?(?:: ?|\n)\\*["']?secret\b""",
}
# In an encoded value a header follows each string. The others have "secret" in them.
IN_VALUES = {b"securestring": b"", b"lease_duration": b""}
# Bytes on either side of a sign.
_NEAR = 4096
# A string, or what is in a map: in JSON, in YAML, or as a value's strings are searched, one on each line.
_FIELD = compiled(
    rb"""(?x)(?:\b|\\n)(?:[Vv]alue|data|stringData)(?:
        (?:\\*["']:\s*\\*["']|(?<=[Vv]alue)\n)(?P<text>[^"'\\\n]{4,}+)
      | \\*["']:\s*\{(?P<map>[^}]*+)
      | :(?P<block>(?:(?:\r?\n|\\n)[ ]{2,}(?:[^\n\\]|\\(?!n))*+)++)
      | (?P<lines>(?:\n(?!kind\n|metadata\n|name\n)[^\n]++){1,64}+)
    )"""
)
_LEAF = compiled(rb"""(?::\s*\\*["']?|\n)([^\s"'\\,{}]{6,}+)(?!\\*["']?:)""")


def in_text(data: bytes, starts: Iterable[int]) -> Iterator[Credential]:
    """The secrets near the signs that begin at the offsets `starts`."""
    read_to = 0
    for at in sorted(starts):
        if at + _NEAR // 2 > read_to:
            yield from _between(data, max(at - _NEAR, read_to - _NEAR // 2, 0), read_to := at + _NEAR)


def _between(data: bytes, start: int, end: int) -> Iterator[Credential]:
    for field in _FIELD.finditer(data, start, end + LONGEST):
        if field.start() > end:
            return
        if field["text"]:
            yield from fields.in_value("secret", Strength.PASSWORD, field["text"], field.start("text"))
            continue
        for leaf in _LEAF.finditer(data, *field.span(field.lastgroup or 0)):
            plain = base64_text.decoded(value := leaf[1]) or b""
            is_odd = values.looks_random(value) or values.is_like_a_password(
                value.translate(None, b"0123456789")
            )
            is_secret = is_odd or (plain.isascii() and len(plain) >= 6 and plain.decode().isprintable())
            if is_secret and not fields.has_parts(plain):
                yield from fields.in_value("secret", Strength.PASSWORD, value, leaf.start(1))
