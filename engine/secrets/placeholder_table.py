"""Which placeholder stands for which secret: in this process, and in the recording that it re-drives."""

import _thread
import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping

from redrive.engine.secrets import fingerprints
from redrive.engine.secrets.detection.values import SHORTEST, looks_random
from redrive.engine.secrets.placeholders import PATTERN_LABEL, numbered
from redrive.engine.secrets.text import compiled

_STRING = compiled(rb"""(["'])((?:\\.|(?!\1)[^\n\\]){0,200})\1""")
_WORD = compiled(rb"""[^\s"'=:\\]{4,}""")


class PlaceholderTable:
    """The table of secrets and their placeholders, with the fingerprints of those in the recording."""

    def __init__(self) -> None:
        self.names: dict[bytes, bytes] = {}
        self.values: dict[bytes, bytes] = {}
        # The placeholders that have been used, and whose fingerprints the log has yet to get.
        self.unlogged: list[bytes] = []
        # Whether the agent is as it was recorded, so that it can only have made the same secrets.
        self.is_unedited = True
        # The recording's placeholders that a comparison would have had to take on trust.
        self.unchecked: set[bytes] = set()
        # By placeholder: the recording's secrets that are words in today's source, which a replay is given.
        self.in_source: dict[bytes, bytes] = {}
        # The recording's placeholders that a later scan put there.
        self.added: set[bytes] = set()
        # By the length or checksum that a response was served with: those that it had when recorded.
        self.served: dict[bytes, set[bytes]] = {}
        self._labels: dict[bytes, str] = {}
        self._taken: dict[str, int] = {}
        self._offered: dict[bytes, bytes] = {}
        self._used: set[bytes] = set()
        self._reserved: set[bytes] = set()
        self._recorded: dict[bytes, str] = {}
        self._by_fingerprint: dict[str, bytes] = {}
        # Those whose names may be another secret's in the recording.
        self._doubtful: set[bytes] = set()
        self._is_by_name = False
        self._lock = _thread.RLock()

    def copy(self) -> "PlaceholderTable":
        twin = PlaceholderTable()
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items() if name != "_lock"})
        return twin

    def recall(self, recorded: Mapping[str, str]) -> None:
        """Takes in the recording's fingerprints, by placeholder. A new run's log gets them too."""
        self.unlogged += (name.encode() for name in recorded)
        for name, fingerprint in recorded.items():
            self._recorded[name.encode()] = fingerprint
            self._by_fingerprint.setdefault(fingerprint, name.encode())

    def recognise_in(self, source: str) -> None:
        """Finds the recording's secrets that stand as plain words in today's source.

        A script that says `if password == "changeme"` must be given that word, which it has anyway.
        """
        if any(not each.startswith(":") for each in self._recorded.values()):
            strings = (match[2] for match in _STRING.finditer(source.encode(errors="replace")))
            words = {word for string in strings for word in (string, *_WORD.findall(string))}
            for fingerprint, word in fingerprints.of_words(words).items():
                if (name := self._by_fingerprint.get(fingerprint)) and not looks_random(word, SHORTEST):
                    self.in_source[name] = word

    def reserve(self, placeholders: Iterable[str]) -> None:
        """No secret that is learned from now on gets one of these, which a log has for others."""
        self._reserved.update(name.encode() for name in placeholders)

    @contextlib.contextmanager
    def by_name(self) -> Iterator[None]:
        """Within this, a secret is known by its variable's name, even if its value has changed."""
        with self._lock:
            was, self._is_by_name = self._is_by_name, True
            try:
                yield
            finally:
                self._is_by_name = was

    def name(self, value: bytes, label: str) -> bytes:
        """The placeholder for `value`. They are numbered, so that different values differ on replay too."""
        with self._lock:
            if value not in self.names:
                name = (
                    self._offered.pop(value, None)
                    or self._recorded_name(value)
                    or self._next_name(label, len(value))
                )
                self.names[value], self._labels[name] = name, label
                self.values.setdefault(name, value)
            return self.names[value]

    def offer(self, value: bytes, name: bytes) -> None:
        """Has `value` get this placeholder when it is learned, unless another secret has that."""
        if name not in self.values and value not in self.names:
            self._offered[value] = name

    def label_of(self, name: bytes) -> str:
        return self._labels[name]

    def _recorded_name(self, value: bytes) -> bytes | None:
        found = map(self._by_fingerprint.get, fingerprints.candidates(value) if self._recorded else ())
        return next(filter(None, found), None)

    def _next_name(self, label: str, size: int) -> bytes:
        while True:
            count = self._taken[label] = self._taken.get(label, 0) + 1
            name = numbered(label, count).encode()
            is_taken = name in self.values or name in self._reserved
            if not is_taken and (self._is_by_name or name not in self._recorded):
                break
        # A run with no fingerprints gave one name to all short values, and numbered matches as it met them.
        if label == PATTERN_LABEL or (size < SHORTEST and not self._recorded and not label.isupper()):
            self._doubtful.add(name)
        return name

    def use(self, name: bytes) -> bytes:
        """Notes that a placeholder is about to be logged, so that its fingerprint is logged too."""
        if name not in self._used and name in self.values:
            self._used.add(name)
            self.unlogged.append(name)
        return name

    def take_fingerprints(self) -> dict[str, str]:
        with self._lock:
            names = [self.unlogged.pop() for _ in range(len(self.unlogged))]
        return {name.decode(): self._fingerprint(name) for name in reversed(names)}

    def _fingerprint(self, name: bytes) -> str:
        if name in self._used:
            return fingerprints.of(self.values[name], self._labels[name])
        return self._recorded[name]

    def refill(self, name: bytes) -> bytes:
        """The secret that the recording's placeholder stands for, if this process knows it."""
        return name if name in self._doubtful else self.values.get(name, name)

    def serve_instead(self, recorded: str, now: str) -> str:
        if recorded != now:
            self.served.setdefault(now.encode(), set()).add(recorded.encode(errors="replace"))
        return now

    def may_be_twins(self, recorded: bytes, now: bytes) -> bool:
        """Whether two placeholders may be one secret, hidden once by the run and once by a later scan."""
        own = [name for name in (recorded, now) if name not in self.added]
        return len(own) == 1 and own[0] not in self._recorded and now not in self.values

    def stood_for(self, name: bytes, value: bytes) -> bool | None:
        """Whether the recording's placeholder stood for this value. None if there is no telling."""
        if (fingerprint := self._recorded.get(name)) == fingerprints.SIGNATURE:
            return fingerprints.is_like_a_signature(value)
        if not fingerprint or not fingerprints.can_check(fingerprint):
            return None
        return fingerprint in fingerprints.candidates(value)
