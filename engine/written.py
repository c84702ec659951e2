"""The arguments of a call that sends one piece of a longer text, as a write to a pipe does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from redrive.engine.secrets.joined import as_kind
from redrive.engine.secrets.known import to_bytes
from redrive.engine.secrets.streams import LoggedStream
from redrive.store import codec
from redrive.store.events import Encoded

if TYPE_CHECKING:
    from redrive.engine.calls import Call
    from redrive.engine.run import ActiveRun

_TEXTS = (str, bytes, bytearray, memoryview)


@attrs.define
class Written:
    stream: LoggedStream
    args: dict[str, Any]
    is_last: bool = False

    @property
    def data(self) -> bytes:
        return b"".join(pieces_in(self.args))

    def for_the_log(self, call: Call) -> Any:
        pieces = pieces_in(self.args)
        # The agent may fill the same buffer again.
        args = self.args = _with_pieces(self.args, pieces)

        def fields(texts: list[bytes]) -> dict[str, Any]:
            return {"args": _with_pieces(args, texts)}

        return fields(self.stream.feed(call, pieces, fields, is_last=self.is_last))["args"]

    def to_compare(self, run: ActiveRun) -> Encoded | None:
        """The whole arguments, if the log's lack an end that may begin a secret."""
        if not (self.stream.is_packed or (self.stream.draft and self.stream.draft.is_short)):
            return None
        # A copy, which may learn the first half of a key as if it were all.
        return run.secrets.copy().scrub(codec.encode(self.args, lenient=True))


def pieces_in(value: Any) -> list[bytes]:
    if isinstance(value, _TEXTS):
        return [to_bytes(value)]
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    return [piece for item in items for piece in pieces_in(item)]


def _with_pieces(args: dict[str, Any], pieces: list[bytes]) -> Any:
    rest = iter(pieces)

    def changed(value: Any) -> Any:
        if isinstance(value, _TEXTS):
            return as_kind(next(kind for kind in _TEXTS if isinstance(value, kind)), next(rest))
        if type(value) is dict:
            return {key: changed(item) for key, item in value.items()}
        return type(value)(map(changed, value)) if type(value) in (list, tuple) else value

    return changed(args)
