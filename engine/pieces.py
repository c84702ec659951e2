"""Cuts a stream anew, so that no secret lies across two pieces."""

from redrive.engine.secrets import Secrets
from redrive.engine.signs import CONTEXT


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

    def passes_whole(self, piece: bytes) -> bool:
        """Takes it only if no part of it is, or may become, a secret."""
        secrets = self._secrets
        if (
            self._held
            or secrets.safe_length(self._before, piece) < len(piece)
            or secrets.scrub_text(piece) != piece
        ):
            return False
        self._remember(piece)
        return True

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        if held:
            self._secrets.scrub_text(self._before + held)
            self._remember(held)
        return held

    def _remember(self, piece: bytes) -> None:
        self._before = (self._before + piece[-CONTEXT:])[-CONTEXT:]
