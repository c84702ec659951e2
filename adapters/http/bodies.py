"""HTTP response bodies.

A live agent gets one as it came; the log gets it decompressed and without secrets.
"""

import collections
import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from redrive.adapters.http import codings, exchange
from redrive.adapters.http.headers import Headers
from redrive.engine.run.answers import Chunk
from redrive.engine.run.calls import Call
from redrive.engine.run.reads import read
from redrive.engine.run.streams import LoggedStream, Unsettled
from redrive.engine.secrets.streams.cutting import Pieces
from redrive.scheduler.task import acting_as
from redrive.store.events import BODY_END

# Bytes of a body, or one of the marks CHUNK_END and BODY_END.
Piece = bytes | int
END = BODY_END
# Bytes that are unlikely to look like text if they are compressed.
_TELLING = 16
# Is given each piece from the network, and then None.
Decode = Callable[[bytes | None], Iterable[bytes]]


# The most compressed bytes of one body that are kept for the log. They wait in memory.
_MOST = 64 << 20


class Body:
    """One response's body.

    `head`, `pull` and `end` are the world's side; `begin` and `pieces` are the agent's.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        # Whether the agent reads the bytes as they were sent. Its client says so before the first read.
        self.is_raw = True
        # Whether the log has other bytes than were sent, and whether its head has all of today's fields.
        self.is_decoded = self.is_exact = False
        self.has_begun = False
        self._head: Mapping[str, Any] = {}
        self._encode: codings.Coder | None = None
        self._sent: collections.deque[list[Piece]] = collections.deque()
        # The rest is the world's.
        self._stream = LoggedStream(call.run.streams, f"the response to {call}") if call.seq >= 0 else None
        self._decode: Decode | None = None
        self._codings: list[str] = []
        self._compressed: Compressed | None = None
        self._arrived: list[Piece] | None = None
        self._failure: Exception | None = None
        self._has_ended = False
        # After each of the latest pieces: the bytes decoded so far, and the bytes received.
        self._counts = [(0, 0)]

    def head(self, status: int, headers: Headers, decode: Decode | None = None, **more: object) -> Chunk:
        """Returns the call's first answer: the status and the headers."""
        chunk = exchange.head(self.call.run, status, headers, decoded=decode is not None, exact=True, **more)
        self._decode, self._codings = decode, codings.named_in(headers)
        if decode and self._stream and not self.call.inner:
            self._compressed = Compressed(self.call, chunk.logged)
        return chunk

    def pull(self, receive: Callable[[], Sequence[Piece]]) -> Chunk | None:
        """Returns the call's next answer. `receive` returns what has arrived, once anything has."""
        try:
            while not self._has_ended:
                if chunk := self._chunk(receive()):
                    return chunk
        except Exception as error:
            self._failure = error
        return self._ending()

    async def apull(self, receive: Callable[[], Awaitable[Sequence[Piece]]]) -> Chunk | None:
        try:
            while not self._has_ended:
                if chunk := self._chunk(await receive()):
                    return chunk
        except Exception as error:
            self._failure = error
        return self._ending()

    def end(self, *, is_whole: bool = False) -> None:
        if self._stream:
            self._stream.end(is_whole=is_whole)
        if self._compressed:
            self._compressed.end(is_whole=is_whole)

    def _ending(self) -> Chunk | None:
        self.end(is_whole=self._failure is None)
        if self._failure:
            try:
                raise self._failure
            finally:
                self._failure = None
        return None

    def _chunk(self, pieces: Sequence[Piece]) -> Chunk | None:
        self._has_ended = pieces[-1] == BODY_END
        decoded = arrived = list(pieces)
        if self._decode:
            decoded = self._decoded(self._decode, pieces)
            arrived = arrived if self.is_raw else decoded
        if all(piece == BODY_END for piece in (*arrived, *decoded)):
            return None
        self._arrived = arrived
        texts = [piece for piece in decoded if isinstance(piece, bytes)]
        if self._codings and any(texts):
            self._notice_codings(b"".join(texts))
        if self._compressed and self.is_raw:
            self._compressed.add(arrived, b"".join(texts))
        fields = functools.partial(_fields, decoded)
        if self._stream:
            texts = self._stream.feed(self.call.seq, texts, fields, is_last=BODY_END in decoded)
        return Chunk(**fields(texts), is_clean=bool(self._stream and self._stream.is_clean))

    def _notice_codings(self, first: bytes) -> None:
        """Has the scrubber undo codings that the client may have left.

        It knows those with magic bytes by itself.
        """
        names, self._codings = self._codings, []
        may_be_left = codings.unknown_among(names) or not (self._decode or set(names) <= {"gzip", "zstd"})
        packed = self._stream and self._stream.packed
        if packed and may_be_left and (len(first) < _TELLING or not codings.is_text(first)):
            packed.rewrite = lambda body, change: codings.rewrite(body, names, change)

    def _decoded(self, decode: Decode, pieces: Sequence[Piece]) -> list[Piece]:
        decoded: list[Piece] = []
        given, received = self._counts[-1]
        self._counts = [(given, received)]
        for piece in pieces:
            raw = piece if isinstance(piece, bytes) else None
            received += len(raw or b"")
            try:
                for text in filter(None, decode(raw)):
                    decoded.append(text)
                    self._counts.append((given := given + len(text), received))
            except Exception as error:
                if not self.is_raw:
                    self._failure, self._has_ended = error, True
                    break
                # Whether it can be decoded is then for the agent to find out.
                self._decode = decode = lambda piece: ()
            if raw is None:
                decoded.append(piece)
        self._counts.append((given, received))
        return decoded

    def begin(self, head: Mapping[str, Any]) -> Headers:
        """Takes the call's first answer, and returns the response's headers."""
        self._head, self.is_decoded, self.is_exact = head, head.get("decoded", False), "exact" in head
        self._sent += head.get("sent", ())
        headers = [(name, value) for name, value in head["headers"]]
        if self.is_decoded and not self.is_exact and self._coding() not in ("gzip", "deflate"):
            # As it was given to the agent of such a recording.
            self.is_decoded = False
            return [pair for pair in headers if pair[0].lower() != "content-encoding"]
        return headers

    def pieces(self, chunk: Chunk | None) -> Sequence[Piece]:
        """Returns the pieces that an answer holds for the agent. Some may be empty."""
        arrived, self._arrived, self.has_begun = self._arrived, None, True
        if arrived is not None:
            return arrived
        pieces = _pieces_in(chunk) if chunk else []
        # Only a response from the network has a decoder, and the agent has had its bytes as they were sent.
        if not (self.is_decoded and self.is_raw) or self._decode:
            return pieces
        if "sent" in self._head:
            return self._sent.popleft() if chunk and self._sent else []
        with acting_as(None):
            encode = self._encode = self._encode or codings.encoder(self._coding())
        texts = [encode(piece) for piece in pieces if isinstance(piece, bytes)]
        return [*texts, encode(None), BODY_END] if chunk is None or BODY_END in pieces else texts

    def received(self, given: int) -> int:
        """How many bytes had come from the network when `given` had been decoded."""
        if self.is_raw or not (self.is_decoded and self.is_exact and given):
            return given

        def count() -> int:
            counts = self._counts[-1:] if self.call.finished else self._counts
            return next((received for decoded, received in counts if decoded >= given), given)

        return int(read("bytes received", count, lambda made_up: given))

    def _coding(self) -> str:
        return ", ".join(
            value.lower() for name, value in self._head["headers"] if name.lower() == "content-encoding"
        )


def _fields(pieces: list[Piece], texts: list[bytes]) -> dict[str, Any]:
    """Packs several pieces into one answer, which costs little more than an answer for one."""
    if len(pieces) == len(texts) < 2:
        return {"value": b"".join(texts)}
    sizes = map(len, texts)
    return {
        "value": b"".join(texts),
        "cuts": [next(sizes) if isinstance(each, bytes) else each for each in pieces],
    }


def _pieces_in(chunk: Chunk) -> list[Piece]:
    if not chunk.cuts:
        return [chunk.value]
    pieces, at = list[Piece](), 0
    last = max((index for index, cut in enumerate(chunk.cuts) if cut >= 0), default=None)
    for index, cut in enumerate(chunk.cuts):
        # A secret that was recognised late has changed the length.
        pieces.append(cut if cut < 0 else chunk.value[at : None if index == last else at + cut])
        at += max(cut, 0)
    return pieces


class Compressed:
    """The compressed bytes of a body that the agent reads as they were sent, such as to save them.

    They are added to the logged head once the whole body is known to hold no secret.
    """

    def __init__(self, call: Call, head: Mapping[str, Any]) -> None:
        self._call, self._head, self._cutter = call, head, Pieces(call.run.secrets)
        self._event = call.run.streams.unsettled[call.seq] = Unsettled()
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
        """Whether all bytes so far were decoded. Only zlib's decoder gives part of an unfinished block."""
        return set(codings.named_in(self._head["headers"])) <= codings.WINDOW_BITS.keys()
