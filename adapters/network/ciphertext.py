"""Logs only the length of TLS records that pass through a socket, as they do under asyncio, trio and anyio.

Those encrypt in memory, where `tls.py` logs the plaintext. Ciphertext is different in every run, so a replay
has zeros in its place.
"""

import re
import weakref

from redrive.engine.guard.notices import TOOL_FIX
from redrive.engine.run.active_run import ActiveRun
from redrive.store.events import MarkType

# How a handshake begins, and so how all that stands in for ciphertext does.
_HANDSHAKE = b"\x16\x03"
_CLIENT_HELLO = re.compile(rb"\x16\x03[\0-\4]..\x01\0..\x03", re.DOTALL)
_HEADER = re.compile(rb"[\x14-\x18]\x03")
_HEADER_SIZE = 5

# The runs that have a TLS session in memory.
encrypting: weakref.WeakSet[ActiveRun] = weakref.WeakSet()


def zeros(size: int) -> bytes:
    return _HANDSHAKE[:size].ljust(size, b"\0")


class _Records:
    """Follows the records in one direction, to notice where they give way to plaintext."""

    def __init__(self) -> None:
        self._left, self._header = 0, b""

    def fit(self, data: bytes) -> bool:
        at, data = self._left, self._header + data
        while at + _HEADER_SIZE <= len(data):
            if not _HEADER.match(data, at):
                return False
            at += _HEADER_SIZE + int.from_bytes(data[at + 3 : at + _HEADER_SIZE])
        self._left, self._header = max(at - len(data), 0), data[at:]
        return not self._header or 0x14 <= self._header[0] <= 0x18


class Ciphertext:
    """Whether one connection has turned to carrying TLS records."""

    def __init__(self, run: ActiveRun, label: str) -> None:
        self.is_on = False
        self._run, self._label = weakref.ref(run), label
        self._sent, self._received = _Records(), _Records()

    def _begins(self, data: bytes) -> bool:
        self.is_on = self.is_on or (data.startswith(_HANDSHAKE) and self._run() in encrypting)
        return self.is_on

    def takes_sent(self, data: bytes) -> bool:
        if not self._begins(data) and _CLIENT_HELLO.match(data) and (run := self._run()):
            run.leak(f"TLS on {self._label} other than by the ssl module", TOOL_FIX)
        return self.is_on

    def check_sent(self, data: bytes) -> None:
        if self.is_on and not self._sent.fit(data):
            self._warn()

    def takes_received(self, data: bytes) -> bool:
        if self._begins(data) and not self._received.fit(data):
            self._warn()
        return self.is_on and bool(data)

    def stand_in(self, size: int) -> bytes:
        self.is_on = True
        return zeros(size)

    def _warn(self) -> None:
        if run := self._run():
            text = f"plaintext after TLS on {self._label} is not recorded; {TOOL_FIX}"
            run.warn_of(run.scheduler.main.task, MarkType.LEAK, text)
