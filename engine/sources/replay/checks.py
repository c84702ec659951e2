"""Compares what a replayed agent does with its recording, and makes up the reads that the recording lacks."""

import random
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from redrive.engine.events.wording import call_named
from redrive.engine.logs.recording import Recording
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Diverged, brief, changed_fields, contrast, error_summary
from redrive.engine.sources.replay.split_text import PipeWrites, Unmatched
from redrive.engine.sources.replay.transcript import Mismatch
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.engine.sources.replay.window import Window
from redrive.scheduler.deadlock import blocked_tasks, describe_waits
from redrive.scheduler.origins import is_users_frame, users_lines
from redrive.store import codec
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    EndEvent,
    Event,
    ResumeMark,
    StartEvent,
    TimedEvent,
    TimerEvent,
    WakeEvent,
)

# Seconds by which logged times may be off.
_SLACK = 0.005


def _label(call: CallEvent) -> str:
    return call_named(call.name)


class Checks:
    """The comparisons of one replay. Each gives the divergence, or None."""

    def __init__(
        self, run: ActiveRun, recording: Recording, verdict_builder: VerdictBuilder, made_up: "SyntheticReads"
    ) -> None:
        self._run, self._recording, self._made_up = run, recording, made_up
        self._verdict_builder = verdict_builder
        self.writes = PipeWrites(run.secrets, recording.alike)

    def call(self, call: Call, recorded: CallEvent | None, window: Window) -> Diverged | None:
        if recorded and recorded.args == call.args and recorded.name == call.name and not call.written:
            return None
        diverge, path = self._verdict_builder.diverge, call.task.path
        if recorded and self._recording.alike(recorded.name, call.name):
            if call.written and self.writes.fits(call, recorded):
                return None
            changes = self._changed_arguments(call, recorded)
            if call.effect == "write" and not changes:
                zeros = codec.other_zeros(recorded.args, call.args)
                changes = [f"{each.path}: {contrast(each.recorded, each.now)}" for each in zeros]
            if call.written and not changes and (unmatched := self.writes.first_unmatched()):
                return self._sent_other_text(unmatched)
            what = f"{call} was called with other arguments:"
            return diverge(recorded.seq, path, call.site, what, changes) if changes else None
        upcoming = recorded or window.upcoming()
        seq = upcoming.seq if upcoming else self._run.position
        later = self._recording.find_call(path, call.name, seq)
        details = [f"arguments: {brief(call.args)}"]
        if recorded and later:
            what = f"{_label(recorded)} is missing: the agent went on to {call} without it."
            details = [f"recorded at {recorded.site}, with {brief(recorded.args)}"]
        elif recorded:
            what = f"{call} is an extra call: the recording has {_label(recorded)} here."
        elif later:
            what = (
                f"{call} is an extra call, or comes early: the recording has none before event {later.seq}."
            )
        elif other := window.first_unmade_call() if self._is_new(path) else None:
            seq, what = other.seq, f"{call} comes from a task that the recording lacks: was it renamed?"
            details = [f"the recording has {_label(other)} here, in task {other.task}"]
        else:
            what = f"{call} is an extra call: it is not in the recording."
        return diverge(seq, path, call.site, what, details)

    def _changed_arguments(self, call: Call, recorded: CallEvent) -> list[str]:
        verdict_builder = self._verdict_builder
        if not changed_fields(recorded.args, call.args, verdict_builder.moved.alike):
            return []
        changes = changed_fields(recorded.args, call.args, verdict_builder.alike)
        # Only addresses differ. The same code names the same objects, but edited code may name others.
        if not changes and call.effect == "write" and verdict_builder.changed:
            verdict_builder.unchecked(
                f"{call} at event {recorded.seq} writes an object's address, which does not tell whether "
                "the edited code means the same object; give its class a __repr__"
            )
        return changes

    def _sent_other_text(self, pipe: Unmatched) -> Diverged:
        assert pipe.since
        texts = (
            self._run.secrets.scrub_text(each).decode(errors="replace") for each in (pipe.recorded, pipe.now)
        )
        return self._verdict_builder.diverge_at(
            pipe.since, f"{_label(pipe.since)} sent other text:", [contrast(*texts)]
        )

    def _is_new(self, task: str) -> bool:
        return all(event.task != task for event in self._recording.events())

    def _diverge_waiting(self, seq: int, task: str, what: str) -> Diverged:
        """The place is where `task` waits now."""
        scheduler = self._run.scheduler
        stack = next((each.stack for each in blocked_tasks(scheduler) if each.path == task), [])
        return self._verdict_builder.diverge(
            seq, task, next(iter(stack), ""), what, describe_waits(scheduler)
        )

    def can_admit(self, event: TimedEvent, waiting: Mapping[int, Call]) -> bool:
        scheduler = self._run.scheduler
        if type(event) is TimerEvent:
            return scheduler.timers.earliest_of(event.task) is not None
        if type(event) is WakeEvent:
            return event.error is not None or event.cancel or event.signal in scheduler.signal_handlers
        return event.call in waiting

    def admission(self, event: TimedEvent, window: Window, waiting: Mapping[int, Call]) -> Diverged | None:
        """Checks that `event`, which the recording has next, can be given to an agent that is idle."""
        possible = self.can_admit(event, waiting)
        if (event.spins is None or not possible) and (divergence := self.leftovers(window)):
            return divergence
        if possible:
            return self._timing(event, waiting) if self._verdict_builder.changed else None
        if isinstance(event, AnswerEvent):
            call = _label(self._recording.call(event.call))
            what = f"The recording has more of the answer to {call}, but the agent is not waiting for it."
        elif type(event) is EndEvent:
            what = "The recording ends here, but the agent is still waiting:"
        elif type(event) is TimerEvent:
            what = "A sleep or a timeout ended here in the recording, but this task has none now."
        else:
            what = "Something outside the run woke this task here, which a replay cannot do."
        return self._diverge_waiting(event.seq, event.task, what)

    def leftovers(self, window: Window, instead: list[str] | None = None) -> Diverged | None:
        """Checks that the agent has done all that the recording did in this window."""
        if call := window.first_unmade_call():
            what = f"{_label(call)} is missing: the recording calls it here, with {brief(call.args)}."
            return self._verdict_builder.diverge_at(
                call, what, instead or describe_waits(self._run.scheduler)
            )
        if answer := window.first_unasked_answer():
            call = self._recording.call(answer.call)
            return self._verdict_builder.diverge_at(
                call, f"The agent read less of {_label(call)} than it did.", instead or []
            )
        return None

    def _timing(self, event: TimedEvent, waiting: Mapping[int, Call]) -> Diverged | None:
        """Explains a timer's divergence: an edit may have moved its deadline past a recorded event."""
        timers = self._run.scheduler.timers
        first = timers.earliest()
        moment = self._made_up.on_monotonic_clock(event.time) - event.late
        if type(event) is TimerEvent and (own := timers.earliest_of(event.task)):
            longer = own.deadline - moment
            if longer > _SLACK and (waiting or own is not first):
                what = (
                    f"A sleep or a timeout ended here in the recording, but now lasts {longer:.3g} s longer."
                )
                return self._diverge_waiting(event.seq, event.task, what)
            moment = min(own.deadline, event.deadline)
        if first and first.deadline < moment - _SLACK:
            what = f"A new or shorter sleep or timeout now ends {moment - first.deadline:.3g} s before this."
            return self._diverge_waiting(event.seq, first.task.path, what)
        return None

    def output(self, mismatch: Mismatch | None, task: str) -> None:
        if mismatch:
            self._verdict_builder.output_differs(
                mismatch.event.seq if mismatch.event else self._run.position, task, mismatch
            )

    def ending(self, window: Window, data: Mapping[str, Any], error: BaseException | None) -> None:
        now = _outcome(data)
        place = _raised_at(error) if error else ""
        instead = [f"Instead the agent {now}{f' ({place})' if place else ''}"]
        if self.leftovers(window, instead):
            return
        if not window.is_cut and (unmatched := self.writes.first_unmatched()):
            self._sent_other_text(unmatched)
        end = window.end
        if window.admissions:
            event = window.admissions[0]
            self._verdict_builder.diverge_at(
                event, f"The recording goes on with a {event.kind} for this task.", instead
            )
        elif end and end.value is not None and "value" in data:
            if changes := changed_fields(end.value, data["value"], self._verdict_builder.alike):
                self._verdict_builder.diverge_at(end, "The agent returned another result:", changes)
        elif end and not self._verdict_builder.moved.alike(_outcome(end.data), now):
            self._verdict_builder.diverge_at(
                end, f"In the recording the agent {_outcome(end.data)}", [f"Now it {now}"], place
            )

    def conclude(self) -> None:
        """Ends the checks. Today's code may have handed over values that cannot be compared."""
        for text in self._run.caveats.unchecked:
            self._verdict_builder.unchecked(text)
        self._verdict_builder.unlogged |= dict.fromkeys(self._run.caveats.unlogged)
        self._verdict_builder.conclude(self._run.scheduler.stopped_by)


def _outcome(data: Mapping[str, Any]) -> str:
    if "error" in data:
        return f"raised {error_summary(data['error'])}"
    return "ran to its end" if (value := brief(data["value"])) == "null" else f"returned {value}"


def _raised_at(error: BaseException) -> str:
    """The innermost of the user's lines, in the first member if it is a group."""
    if isinstance(error, BaseExceptionGroup) and (inner := _raised_at(error.exceptions[0])):
        return inner
    frames = traceback.walk_tb(error.__traceback__)
    own = [each for each in frames if is_users_frame(each[0])]
    return users_lines(own)[-1] if own else ""


class SyntheticReads:
    """Clocks and entropy for reads that a recording lacks. The clocks follow the events that were reached."""

    def __init__(self, start: StartEvent, resumes: Sequence[ResumeMark] = ()) -> None:
        self.random = random.Random(start.seed)
        # The monotonic clock stands still until a run is resumed, so each resume has its own epoch.
        self._beginnings: list[StartEvent | ResumeMark] = [start, *resumes]
        self._now = start.time

    def reach(self, event: Event) -> None:
        self._now = max(self._now, event.time)

    def time(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self.on_monotonic_clock(self._now)

    def on_monotonic_clock(self, time: float) -> float:
        last = next((each for each in reversed(self._beginnings) if each.time <= time), self._beginnings[0])
        return time - last.epoch
