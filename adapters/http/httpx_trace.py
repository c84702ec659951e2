"""The `trace` extension of httpx. Its callback is the agent's code."""

from collections.abc import Callable
from typing import Any

from redrive.adapters.http.sending import plain
from redrive.engine.reads import read


class Trace:
    """Until the response's head has come, the client pauses for it. Later it runs as each read returns."""

    def __init__(self, callback: Callable[..., Any]) -> None:
        self.callback = callback
        self.turn: Callable[[Any], Any] | None = None
        self._later: list[list[Any]] = []

    def note(self, name: str, info: dict[str, Any]) -> Any:
        """What the client is given in the callback's place."""
        return self.turn([name, info]) if self.turn else self._later.append([name, info])

    async def anote(self, name: str, info: dict[str, Any]) -> None:
        if (pause := self.note(name, info)) is not None:
            await pause

    def catch_up(self) -> None:
        for event in self._missed():
            self.callback(*event)

    async def acatch_up(self) -> None:
        for event in self._missed():
            await self.callback(*event)

    def _missed(self) -> Any:
        own, self._later = self._later, []
        logged = read("trace events", lambda: plain(own), lambda made_up: [])
        return own or logged
