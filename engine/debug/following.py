"""The debugger's replay, which reports each event of the log as the agent comes to it.

Calls, reads and admissions are matched by the replay itself. Spawns, exits and marks are matched here,
among those logged between the same two admissions.
"""

import collections
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from redrive.engine.logs.recording import Recording
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.journal import Journal
from redrive.engine.secrets.scrubber import Secrets
from redrive.engine.sources.replay.source import Replay
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.scheduler.origins import Origin, origin_of
from redrive.scheduler.runtimes.loop import Frames
from redrive.scheduler.task import Task
from redrive.store.events import Event

_UNMATCHED = ("spawn", "exit", "mark", "choice")


def _key(kind: str, task: str, data: Mapping[str, Any]) -> tuple[Any, ...]:
    # Output goes by its text, so that a print added since does not pass for a later one.
    return kind, task, data.get("type"), data.get("name"), data.get("value")


class FollowedReplay(Replay):
    """A replay that calls `on_event` at each event."""

    _allows_fast_path = False

    def __init__(
        self, recording: Recording, verdict_builder: VerdictBuilder, on_event: Callable[[Event], None]
    ) -> None:
        super().__init__(recording, verdict_builder)
        self.is_paused = False
        self._on_event = on_event
        self._expected: dict[tuple[Any, ...], collections.deque[Event]] = {}
        self._last: Event = recording.start
        self._events = self._noting(self._events)

    def _noting(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            self._last = event
            if event.kind in _UNMATCHED and event.call is None:
                key = _key(event.kind, event.task, event.data)
                self._expected.setdefault(key, collections.deque()).append(event)
            yield event

    def _open_window(self) -> None:
        self._expected.clear()
        super()._open_window()

    def logged(self, kind: str, task: str, data: Mapping[str, Any]) -> None:
        if kind in _UNMATCHED and (events := self._expected.get(_key(kind, task, data))):
            self._tell(events.popleft())

    def _arrive(self, event: Event) -> None:
        super()._arrive(event)
        self._tell(event)

    def _tell(self, event: Event) -> None:
        if not self._run.scheduler.over:
            self._on_event(event)

    def _arrive_at_last(self) -> None:
        if not self._run.scheduler.over:
            self._checks.conclude()
            self._on_event(self._last)

    def wants_baton(self) -> bool:
        return not self.is_paused and super().wants_baton()


class _Telling(Journal):
    """A journal that keeps nothing, and shows each event to the source."""

    def __init__(self, source: FollowedReplay, secrets: Secrets) -> None:
        super().__init__(secrets)
        self._source = source

    def log(self, kind: str, task: str, data: dict[str, Any]) -> int:
        self._source.logged(kind, task, data)
        return super().log(kind, task, data)


class FollowedRun(ActiveRun):
    """A run that tracks its live tasks, and the error that one is ending with."""

    def __init__(self, source: FollowedReplay, secrets: Secrets) -> None:
        super().__init__(source, source, secrets, _Telling(source, secrets))
        self.live = {"main": self.scheduler.main.task}
        self.error: BaseException | None = None
        self.has_returned = False
        # The task of each traceback's first frame, by address: keeping the frame would keep its variables.
        self.failed_in: dict[int, str] = {}

    def spawned(self, task: Task) -> None:
        self.live[task.path] = task
        super().spawned(task)

    def exited(self, task: Task, error: BaseException | None) -> None:
        self.live.pop(task.path, None)
        if error and (first := next(iter(frames_of_error(error)), None)):
            self.failed_in[id(first[0])] = task.path
        self.error = error
        super().exited(task, error)
        self.error = None

    def finish(self, ending: Answer) -> None:
        self.error, self.has_returned = ending.error, True
        super().finish(ending)


def frames_of_error(error: BaseException) -> Frames:
    """The frames of an error's traceback, outermost first, and on into a group's first member."""
    frames = without_plumbing(list(traceback.walk_tb(error.__traceback__)))
    return frames + frames_of_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else frames


def without_plumbing(frames: Frames) -> Frames:
    """Drops redrive's frames, and at either end a runtime's, which differ as threads race."""
    origins = [origin_of(frame.f_code.co_filename) for frame, _ in frames]
    kept = [at for at, origin in enumerate(origins) if origin is not Origin.PLUMBING]
    return [
        frames[at]
        for at in (range(kept[0], kept[-1] + 1) if kept else ())
        if origins[at] is not Origin.PLUMBING or not _is_ours(frames[at][0])
    ]


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("redrive.", "importlib."))
