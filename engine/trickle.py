"""Keeps a secret out of the log when a generator yields it in pieces.

The agent must get each item as it comes, so only the log's copy waits.
"""

from typing import Any

from redrive.engine.answers import Chunk
from redrive.engine.secrets import Secrets
from redrive.engine.spellings import to_bytes

# Many an innocent item ends as some secret begins. Holding those back would move the boundaries
# between items on replay, so a shorter start than this is logged.
_SURELY_BEGUN = 8


class Trickle:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._logged = self._held = b""

    def is_holding(self) -> bool:
        return bool(self._held)

    def chunk(self, item: Any) -> Chunk:
        if type(item) not in (str, bytes):
            return Chunk(item)
        data = to_bytes(item)
        safe, begun = self._secrets.split_at_begun(self._logged + self._held + data)
        if len(begun) < _SURELY_BEGUN:
            logged, self._logged, self._held = (safe + begun).removeprefix(self._logged), begun, b""
        elif safe:
            logged, self._logged, self._held = safe.removeprefix(self._logged), b"", begun
        else:
            logged, self._held = b"", begun.removeprefix(self._logged)
        if logged == data:
            return Chunk(item)
        return Chunk(item, logged=logged if type(item) is bytes else logged.decode(errors="replace"))
