"""The secrets that a run knows of, and their removal from whatever is logged."""

import _thread
import json
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import AnyStr

from redrive.engine.secrets import credentials, signs
from redrive.engine.secrets.credentials import SHORTEST
from redrive.engine.secrets.known import Spellings, spell, to_bytes
from redrive.engine.secrets.late import Late
from redrive.engine.secrets.placeholders import LONGEST, PATTERN_LABEL, PLACEHOLDER
from redrive.store import codec
from redrive.store.events import Encoded

_PLACEHOLDER = re.compile(f"({PLACEHOLDER.pattern})".encode())
_LONGEST_CLEARED, _MOST_CLEARED = 2048, 7


class Secrets:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern.encode()) for pattern in patterns]
        self._placeholders: dict[str | bytes, str] = {}
        self._taken: dict[str, int] = {}
        self._short: set[str] = set()
        self._spellings = Spellings()
        # Is given every spelling as it is learned, so that the journal can look for it in what it has logged.
        self.late = Late()
        self._reserved: set[str] = set()
        # Recent values that only looked as if they held one, as every request's headers do,
        # each with the number of spellings known then.
        self._cleared: tuple[tuple[int, Encoded], ...] = ()
        self._lock = _thread.RLock()

    def copy(self) -> "Secrets":
        twin = Secrets()
        twin._patterns, twin._spellings, twin._short = (
            self._patterns,
            self._spellings.copy(),
            set(self._short),
        )
        twin._placeholders, twin._taken = dict(self._placeholders), dict(self._taken)
        twin._reserved = set(self._reserved)
        return twin

    def reserve(self, placeholders: Iterable[str]) -> None:
        """No secret that is learned from now on gets one of these, which a log has for others."""
        self._reserved.update(placeholders)

    def learn_environment(self, environ: Mapping[str, str]) -> None:
        for name, value in environ.items():
            if credential := credentials.in_variable(name, value):
                self.hide(credential, name)
            else:
                self.hide_if_password(value, name)

    def learn_command_line(self, words: Iterable[object]) -> None:
        for option, value in credentials.in_command_line([word for word in words if isinstance(word, str)]):
            self.hide(value, option)

    def hide(self, value: str, name: str) -> str:
        """The placeholder for a credential. A long one is also replaced wherever else it turns up."""
        if not value or PLACEHOLDER.search(value):
            return value
        label = _label(name)
        if len(value) < SHORTEST:
            self._short.add(placeholder := f"__secret_{label}__")
            return placeholder
        with self._lock:
            is_new, placeholder = value not in self._placeholders, self._placeholder(value, label)
            for spelling in spell(value) if is_new else ():
                self._add(to_bytes(spelling), placeholder.encode())
        return placeholder

    def _add(self, spelling: bytes, placeholder: bytes) -> None:
        self._spellings.add(spelling, placeholder)
        self.late.add(spelling, placeholder)

    def hide_if_password(self, value: str, name: str) -> str:
        """A variable's value for the log. A short password is also replaced in a field for a credential."""
        if not credentials.is_short_password(name, value):
            return value
        self._cleared = ()
        return self._placeholder(value, _label(name))

    def hide_after(self, before: str, value: str, name: str) -> None:
        """For a credential too short to look for by itself: it is replaced where it follows `before`."""
        with self._lock:
            placeholder = self._placeholder(value, _label(name))
            self._add(to_bytes(before + value), to_bytes(before + placeholder))

    def _placeholder(self, value: str | bytes, label: str) -> str:
        """Numbered, so that values which differed still differ for a replayed agent."""
        with self._lock:
            while value not in self._placeholders:
                count = self._taken[label] = self._taken.get(label, 0) + 1
                if (name := f"__secret_{label}{f'_{count}' if count > 1 else ''}__") not in self._reserved:
                    self._placeholders[value] = name
            return self._placeholders[value]

    def refill(self, encoded: Encoded) -> Encoded:
        """A recorded value, with the secrets that this process knows by the same names put back."""
        if not _PLACEHOLDER.search(encoded):
            return encoded
        known = {to_bytes(each): to_bytes(value) for value, each in list(self._placeholders.items())}

        def change(text: str | bytes, key: str | None, secret: bool) -> str | bytes:
            data = _PLACEHOLDER.sub(lambda match: _refilled(match[0], known), to_bytes(text))
            return data if isinstance(text, bytes) else _to_text(data)

        return codec.rewrite(encoded, change)

    def unknown_in(self, scrubbed: bytes) -> str | None:
        """A placeholder that came from a recording, and that stands for nothing here."""
        found = {each.decode() for each in _PLACEHOLDER.findall(scrubbed)}
        return min(found - self._short - set(self._placeholders.values()), default=None)

    def scrub(self, encoded: Encoded) -> Encoded:
        if not (self._patterns or signs.has_any(encoded) or self._spellings.spans(encoded)):
            return encoded
        known, is_short = len(self._spellings), len(encoded) <= _LONGEST_CLEARED
        if is_short and (known, encoded) in self._cleared:
            return encoded
        scrubbed = codec.rewrite(encoded, self._change)
        if len(self._spellings) != known:
            # A secret that was learned half way through may be in the first half too.
            return codec.rewrite(scrubbed, self._change)
        if is_short and scrubbed is encoded:
            self._cleared = (known, encoded), *self._cleared[:_MOST_CLEARED]
        return scrubbed

    def scrub_text(self, text: AnyStr) -> AnyStr:
        original = to_bytes(text)
        # Known ones first, or a rule could take half of one and leave the rest.
        data, known = self._spellings.replace(original), len(self._spellings)
        data = self._recognise(data)
        if len(self._spellings) != known:
            data = self._spellings.replace(data)
        for pattern in self._patterns:
            parts = _PLACEHOLDER.split(data)
            parts[::2] = [pattern.sub(self._hide_match, part) for part in parts[::2]]
            data = b"".join(parts)
        if data == original:
            return text
        return data if isinstance(text, bytes) else _to_text(data)

    def _recognise(self, data: bytes) -> bytes:
        for pattern in signs.patterns_for(data):
            data = pattern.sub(self._hide_value, data)
        return data

    def _change(self, value: str | bytes, key: str | None, secret: bool) -> str | bytes:
        if key in credentials.HEADERS and isinstance(value, str) and len(value.split()) <= 2:
            scheme, space, credential = value.rpartition(" ")
            if len(credential) >= SHORTEST and not credentials.is_reference(key, credential):
                return scheme + space + self.hide(credential, key)
        if secret or key == credentials.MARKED or key in credentials.FIELDS:
            text, name = value if isinstance(value, str) else value.decode("latin-1"), key or "value"
            if isinstance(value, str) and value in self._placeholders:
                return self._placeholders[value]
            is_token = SHORTEST <= len(text) <= LONGEST and len(text.split()) == 1
            if secret or key == credentials.MARKED or (is_token and not credentials.is_reference(name, text)):
                hidden = self.hide(text, name)
                return hidden if isinstance(value, str) else hidden.encode("latin-1")
        return self.scrub_text(value)  # type: ignore[type-var]

    def _hide_value(self, match: re.Match[bytes]) -> bytes:
        groups = match.groupdict()
        if "value" not in groups:
            return self.hide(match[0].decode(), "key").encode()
        value, name = match["value"].decode(errors="replace"), groups.get("name", b"password").decode()
        if PLACEHOLDER.search(value) or credentials.is_reference(name, value):
            return match[0]
        plain = json.loads(f'"{value}"', strict=False) if "\\" in value else value
        placeholder = self.hide(plain if match[0][:1] == b'"' else urllib.parse.unquote(plain), name).encode()
        with self._lock:
            self._add(match["value"], placeholder)
        start, end = (at - match.start() for at in match.span("value"))
        return match[0][:start] + placeholder + match[0][end:]

    def _hide_match(self, match: re.Match[bytes]) -> bytes:
        return match[0] and self._placeholder(match[0], PATTERN_LABEL).encode()

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def size_if_begun(self, start: bytes) -> int:
        """The length of a known secret that begins with `start`, or 0."""
        return len(self._spellings.begun_by(start))

    def safe_length(self, before: bytes, piece: bytes) -> int:
        """How much of `piece` is no part of a secret that the next piece may complete."""
        cut, text = len(piece), before + piece
        if signs.has_any(text) or b"://" in text:
            cut -= min(signs.unfinished(before + piece[-LONGEST:]), len(piece))
            if before:
                # A token's name may have gone with an earlier piece. Seeing both learns it.
                self._recognise(before + piece[:cut])
        cut = min(cut, self._spellings.begun_at(piece))
        if self._patterns:
            cut = min(cut, max(piece.rfind(b"\n") + 1, len(piece) - signs.CONTEXT))
        if cut < len(piece):
            spans = self._spellings.spans(piece)
            for pattern in (*self._patterns, *signs.patterns_for(piece)):
                spans += [match.span() for match in pattern.finditer(piece)]
            for start, end in sorted(spans, reverse=True):
                cut = start if start < cut < end else cut
        return cut


def _label(name: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", name)) or "value"


def _refilled(placeholder: bytes, known: Mapping[bytes, bytes]) -> bytes:
    """Matches of a pattern are numbered as they are met, so their names say nothing."""
    is_numbered = placeholder.startswith(f"__secret_{PATTERN_LABEL}".encode())
    return placeholder if is_numbered else known.get(placeholder, placeholder)


def _to_text(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        # One of the user's patterns matched half of a character.
        return data.decode(errors="replace")
