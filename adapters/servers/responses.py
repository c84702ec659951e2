"""Logs a response as what its run yields: the head, and then each piece of the body."""

import zlib
from collections.abc import Iterable
from typing import Any

from redrive.adapters.http import codings, headers
from redrive.adapters.seams import agents_run
from redrive.engine.program.hosting import FailedRequest
from redrive.scheduler.task import acting_as
from redrive.store.events import MarkType


class Response:
    """One response, as far as the app has sent it. What a tool sends is the world's, and is not logged."""

    def __init__(self) -> None:
        self.status = 0
        self.is_complete = self.has_length = False
        self._codings: list[str] = []
        self._gunzip = codings.Gunzip()

    def head(self, status: int, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.status, named = status, headers.as_text(pairs)
        self._codings = codings.named_in(named)
        self.has_length = any(name.lower() == "content-length" for name, _ in named)
        if run := agents_run():
            with acting_as(None):
                # A new session's cookie may be in an earlier query too.
                headers.hide_in_response(run.secrets, named)
            run.yielded({"status": status, "headers": headers.compared(named)})

    def body(self, data: bytes) -> None:
        if not (data and (run := agents_run())):
            return
        if self._codings not in ([], ["gzip"]):
            text = f"the response's body is not logged, since its coding is {', '.join(self._codings)}"
            with acting_as(None):
                return run.note(run.scheduler.main.task, MarkType.UNLOGGED, text)
        if plain := self._decoded(bytes(data)):
            run.yielded(plain)

    def _decoded(self, data: bytes) -> bytes:
        """With a placeholder in it, a compressed body would differ all through."""
        try:
            return b"".join(self._gunzip(data)) if self._codings else data
        except zlib.error:
            self._codings = []
            return data

    def message(self, fields: dict[str, Any]) -> None:
        """Logs what is neither of those, such as a websocket's message."""
        if run := agents_run():
            run.yielded(fields)

    def check(self) -> int:
        """Gives the status, as the run's result. Raises for a server error, so that the run has failed."""
        if self.status >= 500:
            raise FailedRequest(f"The app answered with the status {self.status}.")
        return self.status
