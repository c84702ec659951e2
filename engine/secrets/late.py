"""What a run has learned, and has yet to look for in the events that it logged before."""

from typing import Any

from redrive.engine.secrets.known import SHORTEST_AS_WORD


class Late:
    """The secrets that a run has learned. What it logged before may hold them."""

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
