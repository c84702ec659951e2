"""The secrets that a run knows of, and their removal from whatever is logged."""

import json
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import AnyStr

from redrive.engine import credentials
from redrive.engine.credentials import PLACEHOLDER, SHORTEST
from redrive.store import codec
from redrive.store.events import Encoded

_IN_TEXT = [(sign.encode(), re.compile(pattern.encode())) for sign, pattern in credentials.IN_TEXT]
_SIGNS = tuple({sign for sign, _ in _IN_TEXT})
_WORD_AT_END = re.compile(rb"[\w.~+/=-]{1,512}$")
_CONTEXT = 4096


class Secrets:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern.encode()) for pattern in patterns]
        self._placeholders: dict[str, str] = {}
        self._taken: dict[str, int] = {}
        # Longest first, since one secret may hold another. Replaced whole, so any thread may read it.
        self._spellings: dict[bytes, bytes] = {}

    def learn_environment(self, environ: Mapping[str, str]) -> None:
        for name, value in environ.items():
            if credentials.is_secret_variable(name, value):
                self.hide(value, name)

    def hide(self, value: str, name: str) -> str:
        """The placeholder for a credential. A long one is also replaced wherever else it turns up."""
        if not value or PLACEHOLDER.search(value):
            return value
        if known := self._placeholders.get(value):
            return known
        label = "_".join(re.findall("[A-Za-z0-9]+", name)) or "value"
        if len(value) < SHORTEST:
            return f"__secret_{label}__"
        count = self._taken[label] = self._taken.get(label, 0) + 1
        placeholder = f"__secret_{label}__" if count == 1 else f"__secret_{label}_{count}__"
        self._placeholders[value] = placeholder
        spellings = self._spellings | dict.fromkeys(map(_to_bytes, _spell(value)), placeholder.encode())
        self._spellings = dict(sorted(spellings.items(), key=lambda item: -len(item[0])))
        return placeholder

    def scrub(self, encoded: Encoded) -> Encoded:
        found = encoded.__contains__
        if not (
            self._patterns
            or any(map(found, self._spellings))
            or any(map(found, _SIGNS))
            or codec.holds_secret(encoded)
        ):
            return encoded
        known = len(self._placeholders)
        scrubbed = codec.rewrite(encoded, self._change)
        # A secret that was learned half way through may be in the first half too.
        return scrubbed if len(self._placeholders) == known else codec.rewrite(scrubbed, self._change)

    def scrub_text(self, text: AnyStr) -> AnyStr:
        data = original = _to_bytes(text)
        for sign, pattern in _IN_TEXT:
            if sign in data:
                data = pattern.sub(self._hide_value, data)
        for spelling, placeholder in self._spellings.items():
            data = data.replace(spelling, placeholder)
        for pattern in self._patterns:
            data = pattern.sub(lambda match: match[0] and b"__secret_pattern__", data)
        if data == original:
            return text
        return data if isinstance(text, bytes) else _to_text(data)

    def _change(self, text: str | bytes, key: str | None, secret: bool) -> str | bytes:
        if secret or (key in credentials.FIELDS and len(text) >= SHORTEST and len(text.split()) == 1):
            hidden = self.hide(text if isinstance(text, str) else text.decode("latin-1"), key or "value")
            return hidden if isinstance(text, str) else hidden.encode("latin-1")
        return self.scrub_text(text)  # type: ignore[type-var]

    def _hide_value(self, match: re.Match[bytes]) -> bytes:
        value, name = match["value"].decode(errors="replace"), match["name"].decode() or "password"
        if PLACEHOLDER.search(value):
            return match[0]
        plain = urllib.parse.unquote(value.replace("\\/", "/"))
        start, end = (at - match.start() for at in match.span("value"))
        return match[0][:start] + self.hide(plain, name).encode() + match[0][end:]

    def unsafe_tail(self, before: bytes, piece: bytes) -> int:
        """How many bytes at the end of `piece` may begin a secret that the next piece completes."""
        if piece.endswith(b"\n") and not any(b"\n" in spelling for spelling in self._spellings):
            return 0
        lengths = [_overlap(piece, spelling) for spelling in self._spellings]
        if unfinished := credentials.UNFINISHED.search((before + piece[-_CONTEXT:])[-_CONTEXT:]):
            lengths.append(len(unfinished["open"]))
        if self._patterns and (word := _WORD_AT_END.search(piece[-512:])):
            lengths.append(len(word[0]))
        return min(max(lengths, default=0), len(piece))


class Pieces:
    """Cuts a stream anew, so that no secret lies across two pieces."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._before = self._held = b""

    def feed(self, piece: bytes) -> bytes:
        piece = self._held + piece
        cut = len(piece) - self._secrets.unsafe_tail(self._before, piece)
        safe, self._held = piece[:cut], piece[cut:]
        return self._release(safe)

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return self._release(held)

    def _release(self, piece: bytes) -> bytes:
        if self._before and piece:
            # A token's name may have gone with the last piece. Seeing both learns it.
            self._secrets.scrub_text(self._before + piece[:_CONTEXT])
        self._before = b"" if piece.endswith(b"\n") else (self._before + piece[-256:])[-256:]
        return piece


def _overlap(piece: bytes, secret: bytes) -> int:
    at = piece.find(secret[:1], max(len(piece) - len(secret) + 1, 0))
    while at >= 0 and not secret.startswith(piece[at:]):
        at = piece.find(secret[:1], at + 1)
    # The end of a whole secret may look like the start of another.
    return 0 if at < 0 else len(secret) if piece.endswith(secret) else len(piece) - at


def _spell(value: str) -> set[str]:
    """The ways in which a value is written into URLs, JSON and tracebacks."""
    data, quoted = _to_bytes(value), json.dumps(value)[1:-1]
    escaped = {urllib.parse.quote(data, safe=safe) for safe in ("", "/")} | {urllib.parse.quote_plus(data)}
    return {value, value.strip(), repr(value)[1:-1], quoted, quoted.replace("/", "\\/"), *escaped} - {""}


def _to_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogatepass")


def _to_text(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        # One of the user's patterns matched half of a character.
        return data.decode(errors="replace")
