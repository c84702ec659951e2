"""What a served agent streams to its client. On replay it is compared as printed output is."""

import json
from collections.abc import Callable, Iterable

from redrive.engine.sources.transcript import Mismatch, Transcript
from redrive.store import codec
from redrive.store.events import Encoded, Event


def as_text(item: Encoded) -> str:
    """Text runs on, since keeping a secret out of the log may move the cuts between its pieces."""
    value = codec.to_json(item)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) + "\n"


class Yields:
    def __init__(self, same: Callable[[str, str], bool]) -> None:
        self._transcript = Transcript(lambda: None, same, "yielded")
        self.finish = self._transcript.finish

    def expect(self, marks: Iterable[Event]) -> None:
        for mark in marks:
            self._transcript.expect_text(as_text(mark.data["value"]), mark)

    def yielded(self, item: Encoded) -> Mismatch | None:
        return self._transcript.printed(as_text(item))
