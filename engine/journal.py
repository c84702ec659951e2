"""A run's log, as the engine writes it: stamped with the time, and never failing the agent."""

import itertools
from collections.abc import Callable
from typing import Any, Protocol

from redrive.engine.diagnostics import warn
from redrive.engine.secrets import late
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler import real
from redrive.store.amending import Amendment
from redrive.store.errors import RedriveError


class Writer(Protocol):
    id: str

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int: ...

    def commit(self) -> None: ...

    def mark_gap(self, reason: str) -> None: ...

    def close(self, amend: Amendment | None = None) -> None:
        """Commits too."""


class Journal:
    """Until `open` succeeds it keeps nothing, which is all that a replay needs."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.gap: str | None = None
        self._writer: Writer | None = None
        self._id = ""
        self._unlogged = itertools.count(-1, -1)
        # Times follow the monotonic clock, so that they never go back.
        self.epoch = round(real.time() - real.monotonic(), 6)
        self.clock: Callable[[], float] = real.monotonic

    def open(self, writer: Writer, start: dict[str, Any], *, wait: bool = True) -> bool:
        """Whether there is now a run in the store."""
        if self.gap is not None:
            writer.close()
            return False
        self._writer = writer
        self.log("start", "main", start)
        if wait:
            self.commit()
        self._id = writer.id
        return self.gap is None

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        """The event's number, which is negative if it was not logged."""
        if writer := self._writer:
            if self._secrets.register.unlogged:
                data = {**data, "fingerprints": self._secrets.register.take_fingerprints()}
            try:
                return writer.append(kind, task, round((self.epoch + self.clock()) * 1e6) / 1e6, data)
            except RedriveError as error:
                self.fail(error)
        return next(self._unlogged)

    def commit(self) -> None:
        if writer := self._writer:
            try:
                writer.commit()
            except RedriveError as error:
                self.fail(error)

    def fail(self, cause: object, warning: str = "") -> None:
        """Stops logging. The agent goes on."""
        if self.gap is not None:
            return
        reason = self._secrets.scrub_text(str(cause))
        writer, self._writer, self.gap = self._writer, None, reason
        if writer:
            writer.mark_gap(reason)
            writer.close(late.amendment(self._secrets.late))
        if warning:
            warn(warning, run=self._id)
        elif self._id:
            warn(f"run {self._id} has a gap, and is not logged from here on: {reason}", run=self._id)
        else:
            warn(f"this run is not logged: {reason}")

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            try:
                writer.close(late.amendment(self._secrets.late))
            except RedriveError as error:
                self._writer = writer
                self.fail(error)
