"""Learns a run's secrets, and replaces them with placeholders in whatever is logged."""

import _thread
import base64
import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, AnyStr, cast

from redrive.engine.secrets import base64_text, comparing, named_values
from redrive.engine.secrets.detection import detector, fields, names, values
from redrive.engine.secrets.detection.fields import Credential
from redrive.engine.secrets.detection.names import Strength, strength
from redrive.engine.secrets.detection.values import SHORTEST
from redrive.engine.secrets.known_secrets import SHORTEST_AS_WORD, KnownSecrets, spell, to_bytes
from redrive.engine.secrets.packed import unpacking
from redrive.engine.secrets.packed.compression import Unsearchable
from redrive.engine.secrets.placeholder_table import PlaceholderTable
from redrive.engine.secrets.placeholders import IN_BYTES, LONGEST, PATTERN_LABEL, START
from redrive.engine.secrets.text import spliced
from redrive.store import codec
from redrive.store.events import Encoded

# A dict key under which an adapter puts what it knows to be a credential, however short.
MARKED = "$credential"
# Bytes of a stream within which a match of a user's pattern is found.
PATTERN_CONTEXT = 256
_TYPED_SECRET = codec.SECRET.encode()
_LONGEST_CLEARED, _MOST_CLEARED = 2048, 128
_LARGEST_SETTINGS = 1 << 16
# A password of this many letters is looked for in other text, though it may be a plain word.
_LONG_WORD = 8
# Of base64 inside base64.
_DEEPEST = 4
_PRINTABLE = re.compile(rb"[ -~\r\n\t]{4,}")
# By placeholder: a secret, and its label.
Lent = dict[bytes, tuple[bytes, str]]


class Secrets:
    """The secrets of one run: it learns them, hides them in values, and puts them back for a live call.

    `patterns` are the user's own regular expressions for more text to hide.
    """

    def __init__(self, patterns: Iterable[str] = (), register: PlaceholderTable | None = None) -> None:
        self._patterns = [re.compile(pattern.encode()) for pattern in patterns]
        self.register = register or PlaceholderTable()
        self._spellings, self._in_base64 = KnownSecrets(), KnownSecrets()
        # Passwords that are plain words. They are replaced only as the whole of a value.
        self._words: set[bytes] = set()
        # Is given every spelling as it is learned, so that the journal can look for it in what it has logged.
        self.late = LearnedSecrets()
        # Recent values that only looked as if they held one, as every request's headers do.
        self._cleared: dict[object, None] = {}
        self._lock = _thread.RLock()

    def copy(self) -> "Secrets":
        twin = Secrets(register=self.register.copy())
        twin._patterns, twin._words = self._patterns, set(self._words)
        twin._spellings, twin._in_base64 = self._spellings.copy(), self._in_base64.copy()
        return twin

    def reserve(self, placeholders: Iterable[str]) -> None:
        self.register.reserve(placeholders)

    def alike(self, recorded: str | bytes, now: str | bytes) -> bool:
        return comparing.alike(self.register, recorded, now)

    # Learning

    def learn_environment(self, environ: Mapping[str, str]) -> None:
        with self._lock, self.register.by_name():
            for name, value in environ.items():
                if credential := named_values.in_variable(name, value):
                    self._learn_whole(to_bytes(credential), name)
            # Others have a credential inside them, as a database's URL does.
            for name, value in environ.items():
                if len(value) >= SHORTEST and ("=" in value or "@" in value or "{" in value or "\n" in value):
                    for found in detector.find(line := to_bytes(f"{name}={value}\n")):
                        label = name if found.name == name else f"{name}_{found.name}"
                        self._learn_found(line, found._replace(name=label))

    def learn_command_line(self, words: Iterable[object]) -> None:
        texts = [word for word in words if isinstance(word, str)]
        for option, value in named_values.in_command_line(texts):
            self._learn_whole(to_bytes(value), option)
        self.learn(" ".join(texts))

    def learn_file(self, path: str, data: bytes) -> None:
        """Learns a file's content if only the file's name shows it to be a credential."""
        if found := named_values.in_file(path, data):
            self._learn_whole(to_bytes(found[1]), found[0])

    def learn_answer(self, name: str, args: Encoded | None, answer: object) -> None:
        """Learns a call's answer if only the call shows it to be a credential."""
        is_word = isinstance(answer, str | bytes) and SHORTEST_AS_WORD < len(answer) <= _LONGEST_CLEARED
        if is_word and (
            found := named_values.in_answer(name, _strings_in(args), to_bytes(cast(bytes, answer)))
        ):
            self._learn_whole(to_bytes(found[1]), found[0])

    def learn_dotenv(self) -> None:
        """Learns the secrets in `.env`. A tool or a child may read it unseen, and return a bare value."""
        with contextlib.suppress(OSError), self._lock, self.register.by_name():
            if os.path.isfile(".env") and os.path.getsize(".env") <= _LARGEST_SETTINGS:
                text = Path(".env").read_text("utf-8-sig", "replace")
                # Under the names that they get when a loader puts them in the environment.
                self.learn_environment(named_values.in_dotenv(text))
                self.learn(text)

    def learn(self, text: str | bytes) -> None:
        """Learns the credentials in a text that is not logged, or not yet."""
        data = to_bytes(text)
        for found in detector.find(data):
            self._learn_found(data, found)

    def learn_source(self, text: str) -> None:
        """`learn` for a source file."""
        data = to_bytes(text)
        for found in _found_in_source(text):
            self._learn_found(data, found)

    def _learn_found(self, data: bytes, found: Credential) -> bytes:
        """Learns what the detector found, and gives what is to stand in its place."""
        stand_in = self._learn_encoded(found.value, found.name) or self._learn_one(found.value, found.name)
        written = data[found.start : found.end]
        if written != found.value and len(written) >= SHORTEST and IN_BYTES.fullmatch(stand_in):
            self._add(self._spellings, written, stand_in)
        return stand_in

    def _learn_whole(self, value: bytes, name: str, *, is_typed: bool = False) -> bytes:
        """Learns a value known to be secret, and gives its stand-in. A document or a URL keeps its form."""
        if not value or START in value:
            return value
        if fields.has_parts(value):
            self.learn(value)
            for found in fields.in_value(name, Strength.KEY, value):
                self._learn_found(value, found)
            if (hidden := self._scrub(value, is_logged=False)) != value:
                return hidden
        if value not in self.register.names and (plain := _text_in_base64(value)):
            hidden = self._scrub(plain, is_logged=False)
            if hidden != plain or START in plain:
                return base64_text.like(value, hidden)
        return self._learn_one(value, name, is_typed=is_typed)

    def _learn_encoded(self, value: bytes, name: str) -> bytes | None:
        """Learns a secret in base64, as in Kubernetes or Basic authentication, which a reader decodes."""
        if (
            name.endswith("private_key")
            or value in self.register.names
            or not (plain := _text_in_base64(value))
        ):
            return None
        user, colon, password = plain.partition(b":") if "auth" in name.lower() else (b"", b"", b"")
        if password:
            return base64_text.like(value, user + colon + self._learn_whole(password, "password"))
        return base64_text.like(value, self._learn_whole(plain.rstrip(), name) + plain[len(plain.rstrip()) :])

    def _learn_one(self, value: bytes, name: str, *, is_typed: bool = False) -> bytes:
        with self._lock:
            is_new, placeholder = value not in self.register.names, self.register.name(value, _label(name))
            if not is_new:
                return placeholder
            self._cleared = {}
            # A short cookie is more likely a setting.
            is_password = is_typed or strength(name) >= Strength.KEY
            is_telling = values.is_like_a_password(value) or (
                len(value) >= _LONG_WORD and not values.is_default(value)
            )
            if len(value) >= SHORTEST or (is_password and is_telling):
                for spelling in spell(value):
                    self._add(self._spellings, spelling, placeholder)
                for spelling in {*base64_text.spell(value), base64.b64encode(value).rstrip(b"=")}:
                    if len(spelling) >= SHORTEST:
                        self._add(self._in_base64, spelling, placeholder)
            elif is_password and len(value) >= SHORTEST_AS_WORD and not values.is_default(value):
                self._words.add(value)
            return placeholder

    def _add(self, spellings: KnownSecrets, spelling: bytes, placeholder: bytes) -> None:
        with self._lock:
            spellings.add(spelling, placeholder)
            self.late.add(spelling, placeholder)

    # Hiding

    def hide(self, value: str, name: str) -> str:
        """The placeholder for a credential, which is also replaced wherever else it turns up."""
        return _to_text(self._used(self._learn_whole(to_bytes(value), name)))

    def hide_if_password(self, value: str, name: str) -> str:
        """A variable's value for the log. A plain password is known only by the variable's name."""
        if not named_values.is_short_password(name, value):
            return value
        with self._lock, self.register.by_name():
            return self.hide(value, name)

    def _used(self, hidden: bytes) -> bytes:
        for name in IN_BYTES.findall(hidden) or IN_BYTES.findall(_text_in_base64(hidden) or b""):
            self.register.use(name)
        return hidden

    def scrub(self, encoded: Encoded) -> Encoded:
        """An encoded value without its secrets. Most values pass the first of three ever closer checks."""
        is_short = len(encoded) <= _LONGEST_CLEARED
        plain = None if is_short else codec.only_text(encoded)
        if (is_short and encoded in self._cleared) or (plain is None and not self._may_hold(encoded)):
            return encoded
        cleared, scrubbed = self._cleared, encoded
        if plain := plain or codec.only_text(encoded):
            data, is_text = plain
            if (hidden := self._whole_word(data) or self._scrub(data, is_text=is_text)) != data:
                scrubbed = codec.encode(_to_text(hidden) if is_text else hidden)
        else:
            scrubbed = self._scrub_parts(encoded)
        if is_short and scrubbed is encoded:
            _remember(cleared, encoded)
        return scrubbed

    def _whole_word(self, data: bytes) -> bytes | None:
        is_one = len(data) < SHORTEST and data in self._words
        return self.register.use(self.register.names[data]) if is_one else None

    def _may_hold(self, encoded: bytes) -> bool:
        if self._patterns or detector.has_signs(encoded) or encoded.find(_TYPED_SECRET) >= 0:
            return True
        if (words := detector.long_words(encoded)) and detector.has_odd_word(encoded, words):
            return True
        return self._has_known(encoded, words) or self._has_word(encoded) or unpacking.may_hold(encoded)

    def _has_known(self, data: bytes, words: detector.Words) -> bool:
        if not self.register.names:
            return False
        joined = b" ".join([data[start:end] for start, end in words]) if words else b""
        return self._spellings.may_be_in(data, joined) or self._in_base64.may_be_in(data, joined)

    def _has_word(self, data: bytes) -> bool:
        return bool(self._words) and (len(self._words) > 24 or any(map(data.__contains__, list(self._words))))

    def _scrub_parts(self, encoded: Encoded) -> Encoded:
        texts, blobs, keys = codec.texts_in(encoded)
        # Results often differ only in their numbers.
        cleared, is_small = self._cleared, len(encoded) <= _LONGEST_CLEARED and not blobs
        alike = (*texts, frozenset(keys)) if is_small and encoded.find(_TYPED_SECRET) < 0 else None
        if alike in cleared:
            return encoded
        scrubbed = self._scrub_texts(encoded, texts, blobs, keys)
        if alike and scrubbed is encoded and not any(map(_may_name_a_secret, keys)):
            _remember(cleared, alike)
        return scrubbed

    def _scrub_texts(self, encoded: Encoded, texts: list[str], blobs: list[bytes], keys: set[str]) -> Encoded:
        if len(encoded) <= _LARGEST_SETTINGS and any(map(names.holds_secrets, keys)):
            # Only as JSON does it show what stands inside a map of secrets.
            self.learn(json.dumps(codec.to_json(encoded), ensure_ascii=False))
        # Searched as one text, since a secret may be spread over several, as a key is over its lines.
        joined = b"\n".join([to_bytes("\n".join(texts)), *blobs])
        has_text = bool(self._patterns) or self._scrub(joined, is_logged=False, is_text=True) != joined
        has_text = has_text or any(map(unpacking.may_hold, blobs))
        is_named = MARKED in keys or encoded.find(_TYPED_SECRET) >= 0 or any(map(_may_name_a_secret, keys))
        if not (has_text or is_named or self._has_word(joined)):
            return encoded
        known = len(self.register.names)
        scrubbed = codec.rewrite(encoded, functools.partial(self._change, has_text))
        if len(self.register.names) != known:
            # A secret that was learned half way through may be in the first half too.
            return codec.rewrite(scrubbed, functools.partial(self._change, True))
        return scrubbed

    def _change(self, has_text: bool, value: AnyStr, key: str | None, secret: bool) -> AnyStr:
        is_named = key is not None and _may_name_a_secret(key)
        if not (has_text or secret or is_named or key == MARKED or self._words):
            return value
        data = original = to_bytes(value)
        if secret or key == MARKED:
            data = self._used(self._learn_whole(data, key or "value", is_typed=secret))
        elif data in self._words or (
            is_named and strength(key) > Strength.WEAK and data in self.register.names
        ):
            data = self.register.use(self.register.names[data])
        elif key and is_named:
            if level := strength(key):
                data = self._replaced(data, list(fields.in_value(key, level, data)))
            if detector.is_any_key(key, data) and "_" in key:
                data = self._used(self._learn_whole(data, key))
        if has_text:
            data = self._scrub(data, is_text=isinstance(value, str))
        return value if data == original else _like(value, data)

    def scrub_text(self, text: AnyStr) -> AnyStr:
        data = self._scrub(original := to_bytes(text))
        return text if data == original else _like(text, data)

    def scrub_name(self, name: str) -> str:
        """`scrub_text`, for a short text that comes again and again."""
        if name in (cleared := self._cleared):
            return name
        if (scrubbed := self.scrub_text(name)) is name:
            _remember(cleared, name)
        return scrubbed

    def _scrub(self, data: bytes, depth: int = 0, *, is_logged: bool = True, is_text: bool = False) -> bytes:
        """`is_logged` is false if the result is only examined. `is_text` says that it is not packed."""
        if len(data) < SHORTEST_AS_WORD and not self._patterns:
            return data
        inner = functools.partial(self._scrub, depth=depth + 1, is_logged=is_logged)
        if not is_text and unpacking.may_hold(data):
            data = unpacking.rewrite(data, functools.partial(self._scrub, depth=depth, is_logged=is_logged))
        original, known, words = data, len(self.register.names), detector.long_words(data)
        # Known ones first, or a rule could take half of one and leave the rest.
        if (has_known := self._has_known(data, words)) and (
            data := self._spellings.replace(data)
        ) is not original:
            words = detector.long_words(data)
        odd = detector.odd_words(data, words)
        if found := detector.find(data, odd):
            data = self._replaced(data, found, is_logged=is_logged)
            odd = detector.odd_words(data, detector.long_words(data))
        if odd and depth < _DEEPEST:
            data = base64_text.rewrite(data, odd, inner)
        if has_learned := len(self.register.names) != known:
            data = self._spellings.replace(data)
        if has_known or has_learned:
            data = self._in_base64.replace(data)
        for pattern in self._patterns:
            parts = IN_BYTES.split(data)
            parts[::2] = [pattern.sub(self._hide_match, part) for part in parts[::2]]
            data = b"".join(parts)
        if is_logged and data != original:
            self._used(data)
        return data

    def _replaced(self, data: bytes, found: list[Credential], *, is_logged: bool = True) -> bytes:
        changes = []
        for each in found:
            stand_in = self._learn_found(data, each)
            changes.append((each.start, each.end, self._used(stand_in) if is_logged else stand_in))
        return spliced(data, changes)

    def _hide_match(self, match: re.Match[bytes]) -> bytes:
        return match[0] and self.register.name(match[0], PATTERN_LABEL)

    # Passing secrets from one run of a process to another

    def lend(self, scrubbed: Encoded) -> Lent:
        """The secrets that stand behind a value's placeholders."""
        found: set[bytes] = set()
        self._at_placeholders(scrubbed, lambda name: found.add(name) or name)  # type: ignore[func-returns-value]
        register = self.register
        return {
            name: (register.values[name], register.label_of(name)) for name in found & register.values.keys()
        }

    def borrow(self, scrubbed: Encoded, lent: Lent) -> Encoded:
        """Another run's value, with this run's names for the secrets in it."""

        def rename(name: bytes) -> bytes:
            return self.register.use(self._learn_one(*lent[name], is_typed=True)) if name in lent else name

        return self._at_placeholders(scrubbed, rename) if lent else scrubbed

    def learn_as(self, name: bytes, other: "Secrets") -> None:
        """Learns one of another run's secrets, under the same placeholder if that is free."""
        value = other.register.values[name]
        self.register.offer(value, name)
        self._learn_one(value, other.register.label_of(name), is_typed=True)

    # Putting back

    def refill(self, encoded: Encoded) -> Encoded:
        """A recorded value, with the secrets that this process knows put back."""
        return self._at_placeholders(encoded, self.register.refill)

    def as_replayed(self, encoded: Encoded) -> Encoded:
        """A recorded value as a replayed agent gets it."""
        words = self.register.in_source
        return self._at_placeholders(encoded, lambda name: words.get(name, name)) if words else encoded

    def unknown_in(self, scrubbed: bytes) -> str | None:
        """A placeholder that came from a recording, and that stands for nothing here."""
        found: set[bytes] = set()
        _with_placeholders(scrubbed, lambda name: found.add(name) or name)  # type: ignore[func-returns-value]
        return min((name.decode() for name in found - self.register.values.keys()), default=None)

    def _at_placeholders(self, encoded: Encoded, change: Callable[[bytes], bytes]) -> Encoded:
        if not comparing.may_have_placeholder(encoded):
            return encoded
        return codec.rewrite(
            encoded, lambda text, *_: _like(text, _with_placeholders(to_bytes(text), change))
        )

    # Streams

    @property
    def has_patterns(self) -> bool:
        return bool(self._patterns)

    def size_if_begun(self, start: bytes) -> int:
        """The length of a known secret that begins with `start`, or 0."""
        return len(self._spellings.begun_by(start) or self._in_base64.begun_by(start))

    def safe_length(self, before: bytes, piece: bytes) -> int:
        """How much of `piece` is no part of a secret that the next piece may complete."""
        cut = len(piece) - min(detector.unfinished(before + piece[-LONGEST:]), len(piece))
        if before and cut:
            self._learn_across(before, piece[:cut])
        cut = min(cut, self._spellings.begun_at(piece), self._in_base64.begun_at(piece))
        if self._patterns:
            cut = min(cut, max(piece.rfind(b"\n") + 1, len(piece) - PATTERN_CONTEXT))
        if 0 < cut < len(piece):
            spans = [*self._spellings.spans(piece), *self._in_base64.spans(piece)]
            spans += [each[:2] for each in detector.find(piece)]
            spans += [match.span() for pattern in self._patterns for match in pattern.finditer(piece)]
            for start, end in sorted(spans, reverse=True):
                cut = start if start < cut < end else cut
        return cut

    def _learn_across(self, before: bytes, piece: bytes) -> None:
        """Learns a secret whose name, or the first line of whose key, came in an earlier piece."""
        near = detector.context_in(before)
        if near.strip() and (detector.has_signs(text := near + piece[:LONGEST]) or detector.long_words(text)):
            for found in detector.find(text):
                if found.end > len(near):
                    self._learn_found(text, found)


class LearnedSecrets:
    """The secrets that a run has learned, in order, so that they can be looked for in its earlier events."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        # Each spelling and its placeholder, in the order that they came.
        self.learned: list[tuple[bytes, bytes]] = []
        # By event: what takes the place of a piece whose last few bytes turned out to begin a secret.
        self.revisions: dict[int, dict[str, Any]] = {}

    def add(self, spelling: bytes, placeholder: bytes) -> None:
        if len(spelling) >= SHORTEST_AS_WORD and spelling not in self._seen:
            self._seen.add(spelling)
            self.learned.append((spelling, placeholder))


@functools.lru_cache(1024)
def _found_in_source(text: str) -> tuple[Credential, ...]:
    """Searching is most of what it costs to begin a run, and a process may begin many from the same files."""
    return tuple(detector.find(to_bytes(text)))


def _remember(cleared: dict[object, None], value: object) -> None:
    if len(cleared) >= _MOST_CLEARED:
        cleared.clear()
    cleared[value] = None


def _strings_in(args: Encoded | None) -> Iterator[str]:
    """The values among a call's arguments, once they are asked for."""
    if args and len(args) <= _LONGEST_CLEARED and isinstance(named := codec.to_json(args), dict):
        yield from (value for value in named.values() if isinstance(value, str))


def _label(name: str) -> str:
    """A label for a placeholder, without random words: a dict's key or a file's name may be a secret too."""
    words = re.findall("[A-Za-z0-9]+", name[-80:])
    return "_".join(word for word in words if not values.looks_random(word.encode(), 10)) or "value"


@functools.lru_cache(4096)
def _may_name_a_secret(key: str) -> bool:
    return bool(strength(key)) or ("_" in key and names.may_hold_any_key(key))


def _text_in_base64(value: bytes) -> bytes | None:
    plain = base64_text.decoded(value) if len(value) >= 8 else None
    return (
        plain if plain and _PRINTABLE.fullmatch(plain) and base64_text.like(value, plain) == value else None
    )


def _with_placeholders(data: bytes, change: Callable[[bytes], bytes], depth: int = 0) -> bytes:
    """With each placeholder changed, those that are packed or in base64 too."""
    with contextlib.suppress(Unsearchable):
        data = unpacking.rewrite(data, lambda part: _with_placeholders(part, change, depth))
    if depth < _DEEPEST:
        odd = detector.odd_words(data, detector.long_words(data))
        data = base64_text.rewrite(data, odd, lambda plain: _with_placeholders(plain, change, depth + 1))
    return IN_BYTES.sub(lambda match: change(match[0]), data)


def _like(original: AnyStr, data: bytes) -> AnyStr:
    return data if isinstance(original, bytes) else _to_text(data)


def _to_text(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        # One of the user's patterns matched half of a character.
        return data.decode(errors="replace")
