"""Requests to a host that the user has listed as ambient, such as a telemetry collector."""

import collections
from typing import Any

import outcome

from redrive.engine.answers import Chunk
from redrive.engine.calls import AsyncBody, Body, Call, aside
from redrive.engine.run import ActiveRun
from redrive.scheduler.task import acting_as

_STATUS = {"status": 200, "reason_phrase": "OK", "http_version": "HTTP/1.1", "version": 11}
_HEAD = {**_STATUS, "decoded": False, "headers": [["content-type", "application/json"]]}


class Unlogged(Call):
    """In a call's place. The agent stands still for it, and a replay answers `{}` without asking."""

    def __init__(self, run: ActiveRun) -> None:
        self.run, self.finished, self.sent = run, False, None
        self.seq, self.name, self.effect, self.broken = -1, "", "read", None
        self.is_live = run.source.is_live
        self._canned = collections.deque([Chunk(_HEAD), Chunk(b"{}"), None])

    def ask(self, body: Body) -> Any:
        self.finished = True
        with acting_as(None):
            answer = body() if self.run.source.is_live else self._canned.popleft()
        self.finished = answer is None
        return answer

    async def aask(self, body: AsyncBody) -> Any:
        if not self.run.source.is_live:
            return self.ask(body)
        outcomes: list[outcome.Outcome[Any]] = []

        async def perform() -> None:
            outcomes.append(await outcome.acapture(body))

        self.finished = True
        await aside(perform)
        answer = outcomes.pop().unwrap()
        self.finished = answer is None
        return answer

    def close(self, body: Body) -> None:
        if not self.finished:
            self.ask(body)
        self.finished = True

    async def aclose(self, body: AsyncBody) -> None:
        if not self.finished:
            await self.aask(body)
        self.finished = True
