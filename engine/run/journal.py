"""The engine's handle on a run's log. It stamps events with the time, and never fails the agent."""

import _thread
import itertools
import weakref
from collections.abc import Callable
from typing import Any, Protocol, cast

from redrive.engine.run.diagnostics import warn
from redrive.engine.secrets.logged.late_secrets import Amendable, LateSecrets
from redrive.engine.secrets.scrubber import Secrets
from redrive.scheduler import real
from redrive.scheduler.task import Task, acting_as
from redrive.store.errors import RedriveError
from redrive.store.memory import MemoryLog
from redrive.store.system import after_fork
from redrive.store.writing.sink import WRITE_ERRORS, Dropped, cause

_stored: "weakref.WeakSet[Journal]" = weakref.WeakSet()


class _Stranded(RedriveError):
    """The log could not even be searched or cut."""


class EventWriter(Protocol):
    """Where a journal's events go: a log on disk or in memory."""

    id: str

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int: ...

    def commit(self) -> None: ...

    def mark_gap(self, reason: str) -> None: ...

    def close(self) -> None:
        """Commits too."""


class Journal:
    """Appends a run's events to its writer. With no writer it keeps nothing, as in a replay.

    An error of the writer's becomes a gap in the log and a warning.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.gap: str | None = None
        self.last_seq = 0
        self._writer: EventWriter | None = None
        self._id = ""
        # It outlasts the writer: what a log got before its gap may still turn out to be secret.
        self._late_secrets: LateSecrets | None = None
        # No event may slip in between a look for a secret and the amendment.
        self._lock = _thread.RLock()
        self._is_amending = False
        self._unlogged = itertools.count(-1, -1)
        # Times follow the monotonic clock, so that they never go back.
        self.epoch = round(real.time() - real.monotonic(), 6)
        self.clock: Callable[[], float] = real.monotonic
        # Hears of each event, logged or not, while a cache is being filled.
        self.on_logged: Callable[[int, str, str, dict[str, Any]], None] | None = None

    def follow_clock(self, epoch: float, clock: Callable[[], float]) -> None:
        """Stamps events by a clock that is not the real one, such as a recording's."""
        self.epoch, self.clock = epoch, clock

    def open(self, writer: EventWriter, start: dict[str, Any], *, wait: bool = True) -> bool:
        """Logs the start event, and gives whether there is now a run in the store."""
        if self.gap is not None:
            writer.close()
            return False
        self._take(writer, is_new=True)
        self.log("start", "main", self._late_secrets.cleared_start(start) if self._late_secrets else start)
        if wait:
            self.commit()
        self._id = writer.id
        return self.gap is None

    def _take(self, writer: EventWriter, *, is_new: bool) -> None:
        self._writer = writer
        if not isinstance(writer, MemoryLog):
            self._late_secrets = LateSecrets(self._secrets, cast(Amendable, writer), is_new=is_new)
            _stored.add(self)

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        """Appends an event and gives its number, which is negative if it was not logged.

        First, any secret that has been learned since the last event is taken out of those before.
        """
        seq = None
        try:
            with self._lock:
                look = self._late_secrets
                if look and (len(look.late.learned) != look.done or look.late.revisions):
                    self._amend(look)
                if writer := self._writer:
                    if look and look.is_wary:
                        task, data = look.cleared(kind, task, data)
                    whole = data
                    if self._secrets.register.unlogged:
                        whole = {**data, "fingerprints": self._secrets.register.take_fingerprints()}
                    seq = writer.append(kind, task, round((self.epoch + self.clock()) * 1e6) / 1e6, whole)
                    if look:
                        look.note(seq, kind, task, whole)
        except (RedriveError, MemoryError) as error:
            self._failed(error)
        if seq is None:
            seq = next(self._unlogged)
        self.last_seq = seq
        if on_logged := self.on_logged:
            on_logged(seq, kind, task, data)
        return seq

    def mark(self, task: Task, type: str, **fields: Any) -> int:
        return self.log("mark", task.path, {"type": type, **fields})

    def _amend(self, look: LateSecrets) -> None:
        if self._is_amending:
            # A signal handler or a finalizer is logging. The amendment will come round to its secrets.
            return
        self._is_amending = True
        try:
            with acting_as(None):
                self.gap = look.amend(round(self.epoch + self.clock(), 6), self.gap) or self.gap
        except (RedriveError, *WRITE_ERRORS) as error:
            look.give_up()
            if isinstance(error, Dropped):
                raise
            raise _Stranded(cause(error).rstrip(".")) from error
        finally:
            self._is_amending = False

    def _failed(self, error: BaseException) -> None:
        had_gap = self.gap is not None
        self.fail(cause(error))
        if isinstance(error, _Stranded):
            fix = f"To remove the run: redrive rm {self._id}"
            warn(
                f"run {self._id} may hold a credential that was recognised late: {error}. {fix}", run=self._id
            )
        elif had_gap and isinstance(error, Dropped):
            warn(f"run {self._id} has lost more of its log: {error}", run=self._id)

    def catch_up(self) -> None:
        """Takes newly learned secrets out of the log now, without waiting for another event."""
        if (look := self._late_secrets) and (len(look.late.learned) != look.done or look.late.revisions):
            try:
                with self._lock:
                    self._amend(look)
            except RedriveError as error:
                self._failed(error)

    def commit(self) -> None:
        self.catch_up()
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
            writer.close()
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
                writer.close()
            except RedriveError as error:
                self._writer = writer
                self.fail(error)
        # Only now, so that the mark goes before any `end`.
        self.catch_up()


def _disown_all() -> None:
    """A forked child leaves its parent's logs alone, and lacks the thread that may hold a lock."""
    for journal in list(_stored):
        journal._late_secrets, journal._lock = None, _thread.RLock()


after_fork(_disown_all)
