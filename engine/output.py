"""Gathers what a run prints into marks, in the order it reached the screen."""

import _thread
from collections.abc import Callable

import attrs

from redrive.engine.secrets.pieces import Pieces
from redrive.engine.secrets.scrubber import Secrets

_LONGEST_MARK = 1 << 16


@attrs.frozen
class Writer:
    stream: str
    task: str
    # For a body: its call, and how many writes the agent had made since its last admission.
    call: int | None = None
    after: int = 0
    # Whether it printed to a stream that the agent had put in the usual one's place.
    redirected: bool = False


class Output:
    def __init__(self, secrets: Secrets, emit: Callable[[Writer, str], None]) -> None:
        self.lock = _thread.RLock()
        self.agent_writes = 0
        self._secrets, self._emit = secrets, emit
        self._pieces = Pieces(secrets)
        self._writer: Writer | None = None
        self._gathered = bytearray()

    def add(self, writer: Writer, data: bytes) -> None:
        with self.lock:
            if writer != self._writer:
                self.flush(whole=True)
                self._writer = writer
            self._gathered += data
            if data.endswith(b"\n") or len(self._gathered) > _LONGEST_MARK:
                self.flush()

    def flush(self, *, whole: bool = False) -> None:
        """Unless `whole`, keeps back an end that may be the start of a secret."""
        if not (self._gathered or whole):
            return
        with self.lock:
            gathered, self._gathered = bytes(self._gathered), bytearray()
            data = self._pieces.feed(gathered) + (self._pieces.rest() if whole else b"")
            if data and self._writer:
                self._emit(self._writer, self._secrets.scrub_text(data).decode(errors="surrogateescape"))

    def is_from(self, call: int) -> bool:
        return self._writer is not None and self._writer.call == call
