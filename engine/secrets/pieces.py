"""Cuts a stream anew, so that no secret lies across two pieces."""

import re
from typing import Literal

from redrive.engine.secrets import detector, private_keys
from redrive.engine.secrets.placeholders import LONGEST
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.values import SHORTEST, looks_random

# Bytes of a secret's start: a quarter of the shortest, and as many as an innocent text seldom ends on.
TRIFLE, TELLING = SHORTEST // 4, 8
# Bytes. A name stands no further before its value.
NEAR = 160
# Logged for a read of which the log is to have nothing, since an empty one would mean the end.
SWALLOWED: Literal[False] = False
_SPACE = re.compile(rb"\s")


class Pieces:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.held = b""
        # How much of that is harmless so far.
        self.harmless = 0
        # What came before `held`, and what came before the latest bytes that were let go.
        self._before = self._context = b""

    @property
    def doubtful(self) -> bytes:
        """The end of the stream that may begin a secret."""
        return self.held[self.harmless :]

    def feed(self, new: bytes) -> bytes:
        """The next bytes that are no part of an unfinished secret."""
        piece = self.held + new
        return self._let_go(piece, self._secrets.safe_length(self._before, piece))

    def rest(self) -> bytes:
        if self.held:
            self._secrets.scrub_text(self._before + self.held)
        self.harmless = 0
        return self._let_go(self.held, len(self.held))

    def gives_nothing_away(self) -> bool:
        """Whether what is held back is so little of any secret that it may be shown."""
        doubtful, secrets = self.doubtful, self._secrets
        if not doubtful:
            return True
        if secrets.has_patterns or len(doubtful) >= TELLING:
            return False
        return len(doubtful) <= TRIFLE or 4 * len(doubtful) <= secrets.size_if_begun(doubtful)

    def gives_much_away(self, *, is_whole: bool) -> bool:
        """Whether what is held back must be taken for a secret. `is_whole` says that no more was to come."""
        if not (doubtful := self.doubtful):
            return False
        if (size := self._secrets.size_if_begun(doubtful)) and not self._is_secret():
            return len(doubtful) >= (min(SHORTEST, size // 2 + 1) if is_whole else TELLING)
        if is_whole or self._is_secret() or (self._before + self.held).endswith(b"://" + doubtful):
            return False
        return detector.unfinished(self._before + self.held) >= TELLING and looks_random(doubtful)

    def holds_a_whole_secret(self) -> bool:
        """If so, it is known from now on."""
        is_begun = len(self.doubtful) > TRIFLE and self._secrets.size_if_begun(self.doubtful)
        return not is_begun and self._is_secret()

    def _is_secret(self) -> bool:
        return not self._secrets.scrub_text(self._before + self.held).endswith(self.held)

    def _let_go(self, piece: bytes, cut: int) -> bytes:
        safe, self.held, self._context = piece[:cut], piece[cut:], self._before
        if safe:
            self._before = context_of(self._before + safe[-LONGEST:])
        return safe


def context_of(text: bytes) -> bytes:
    """The end of `text` that can show what follows to be a secret."""
    if b"-----" in text and private_keys.is_open(text) and len(key := detector.context_in(text)) <= LONGEST:
        return key
    if text.endswith((b"\n\n", b"\n\r\n")):
        return b""
    if len(text) <= NEAR:
        return text
    # Half a word could pass for a prefix or a name.
    space = _SPACE.search(text, len(text) - NEAR, len(text) - NEAR // 2)
    return text[space.start() if space else -NEAR :]
