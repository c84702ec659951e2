"""Cuts a stream anew, so that no secret lies across two pieces."""

from redrive.engine.secrets.detector import CONTEXT, unfinished
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.secrets.values import SHORTEST

# Bytes of a secret's start: a quarter of the shortest, and as many as an innocent text seldom ends on.
_TRIFLE, _TELLING = SHORTEST // 4, 8


class Pieces:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._before = self._held = b""

    def feed(self, piece: bytes) -> bytes:
        piece = self._held + piece
        cut = self._secrets.safe_length(self._before, piece)
        safe, self._held = piece[:cut], piece[cut:]
        self._remember(safe)
        return safe

    def gives_nothing_away(self) -> bool:
        """Whether what is held back is so little of any secret that it may be shown."""
        held, secrets = self._held, self._secrets
        if secrets.has_patterns:
            return False
        return len(held) <= _TRIFLE or (len(held) < _TELLING and 4 * len(held) <= secrets.size_if_begun(held))

    def gives_much_away(self, *, is_whole: bool) -> bool:
        """Whether what is held back must be taken for a secret. `is_whole` says that no more was to come."""
        text = self._secrets.scrub_text(self._before + self._held)
        if not text.endswith(self._held):
            return False
        if size := self._secrets.size_if_begun(self._held):
            return len(self._held) >= (min(SHORTEST, size // 2 + 1) if is_whole else _TELLING)
        is_value = unfinished(text) >= _TELLING and not self._before.endswith(b"://")
        return is_value and not is_whole

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        if held:
            self._secrets.scrub_text(self._before + held)
            self._remember(held)
        return held

    def _remember(self, piece: bytes) -> None:
        self._before = (self._before + piece[-CONTEXT:])[-CONTEXT:]
