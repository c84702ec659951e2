"""The compressed bytes of a body that the agent reads as they were sent, such as to save them."""

from collections.abc import Mapping, Sequence
from typing import Any

from redrive.adapters.http import codings
from redrive.engine.calls import Call
from redrive.engine.secrets.pieces import Pieces
from redrive.engine.secrets.streams import Unsettled
from redrive.scheduler.task import acting_as

# Bytes. They wait in memory.
_MOST = 64 << 20


class Compressed:
    """Adds them to the logged head once the whole body is known to hold no secret."""

    def __init__(self, call: Call, head: Mapping[str, Any]) -> None:
        self._call, self._head, self._cutter = call, head, Pieces(call.run.secrets)
        self._event = call.run.unsettled[call.seq] = Unsettled()
        self._answers: list[Sequence[bytes | int]] | None = []
        self._size = 0
        # Whether what it decodes to may be packed too, so that no piece shows its secrets.
        self._is_nested = False

    def add(self, pieces: Sequence[bytes | int], decoded: bytes) -> None:
        call, run = self._call, self._call.run
        if self._answers is None:
            return
        self._is_nested = self._is_nested or not codings.is_text(decoded)
        self._size += sum(len(piece) for piece in pieces if isinstance(piece, bytes))
        if self._size > _MOST:
            text = (
                f"the compressed bytes of the response to {call} are too many to log, and a replay has others"
            )
            run.warn_of(call.task, "memory", text)
        if self._size > _MOST or self._has_secret(self._cutter.feed(decoded)):
            self._answers = None
        else:
            self._answers.append(pieces)
            run.streams.add(self)

    def end(self, *, is_whole: bool = False) -> None:
        run, answers, self._answers = self._call.run, self._answers, None
        run.streams.discard(self)
        if not (answers and self._event.seq and (is_whole or self._shows_all())):
            return
        with acting_as(None):
            if self._is_nested and self._has_packed_secret(answers):
                return
            if not (self._cutter.gives_much_away(is_whole=is_whole) or self._has_secret(self._cutter.rest())):
                value = run.loggable({**self._head, "sent": answers})
                run.mark(self._call.task, "revision", of=self._event.seq, value=value, encodes=self._call.seq)

    def _has_secret(self, text: bytes) -> bool:
        return self._call.run.secrets.scrub_text(text) != text

    def _has_packed_secret(self, answers: list[Sequence[bytes | int]]) -> bool:
        body = b"".join(piece for pieces in answers for piece in pieces if isinstance(piece, bytes))
        names, secrets = codings.named_in(self._head["headers"]), self._call.run.secrets
        try:
            return codings.rewrite(body, names, secrets.copy().scrub_text) != body
        except MemoryError:
            return True

    def _shows_all(self) -> bool:
        """Other decoders give nothing of a block that they have only part of."""
        return set(codings.named_in(self._head["headers"])) <= codings.WINDOW_BITS.keys()
