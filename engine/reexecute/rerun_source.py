"""The source of a rerun: the recording's answers where they fit, and the world for calls that may be live.

Time is the recording's. It passes for real only while a live call runs, so nothing else is waited for.
"""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from redrive.engine.events import file_events
from redrive.engine.guard import client, notices
from redrive.engine.logs.recording import Recording
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.reexecute.live_bodies import LiveBodies
from redrive.engine.reexecute.plan import RerunPlan, process_of
from redrive.engine.reexecute.routing import CallRouter, OfflineAnswers
from redrive.engine.reexecute.stale_files import WrittenFiles, why_outdated
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.reads import USERS_VALUE, Read
from redrive.engine.run.source import Admission, Route
from redrive.engine.secrets.placeholders import PLACEHOLDER
from redrive.engine.sources.live import Live
from redrive.engine.sources.logged import LoggedAnswers, recorded_switches
from redrive.engine.sources.reorder.arguments import LooselyMatchedCalls
from redrive.engine.sources.reorder.choices import Chooser, GivenDepartures, Option, Way
from redrive.engine.sources.reorder.fakes import Fakes
from redrive.engine.sources.reorder.matcher import Match
from redrive.engine.sources.reorder.reads import ReadIndex, Reads
from redrive.engine.sources.reorder.source import Reordering
from redrive.engine.variables.state import IN_USE, name_in
from redrive.scheduler import real
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.task import Task
from redrive.scheduler.unwinding import raise_stop
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded, MarkType, ReadEvent

_OF_ENV_FILE = re.compile(r"variables?(?: .+? #\d+)? in (.+)", re.DOTALL)


class Rereads:
    """Decides for each read whether the recording answers it, or today's files and variables."""

    def __init__(
        self,
        run: ActiveRun,
        recording: Recording,
        reads: Reads,
        plan: RerunPlan,
        written: WrittenFiles,
    ) -> None:
        # Names of the files that were read from the disk and no longer hold what they did.
        self.changed_files: dict[str, None] = {}
        self._run, self._reads, self._plan = run, reads, plan
        self._written, self._was_written = written, recording.written_files
        self._is_todays: dict[str, bool] = {}

    def answer(self, request: Read) -> Answer | str:
        """Gives the answer, or else says what the recording lacks."""
        source, event, todays_files = request.source, self._reads.take(request), self._plan.todays_files
        is_replayed = event is not None and event.seq < self._plan.at
        content = None if is_replayed else file_events.CONTENT.fullmatch(source)
        if content and (outdating := self._written.outdating_read(content[1], event)):
            return f"the content of {content[1]} at {request.site}{why_outdated(outdating)}"
        if file := file_events.READ.fullmatch(source):
            what, name = file.groups()
            if what == "open":
                self._is_todays[name] = not event or (
                    todays_files and not is_replayed and self._is_prompt(name)
                )
            if self._is_todays.get(name):
                return self._from_disk(request, name, event)
        if source == IN_USE:
            # That depends on the code, which is today's.
            event = None
        elif env_file := _OF_ENV_FILE.fullmatch(source):
            if todays_files and not is_replayed and any(map(self._is_prompt, env_file[1].split(", "))):
                # Which names a file sets also depends on the shell, so those are no sign of an edit.
                is_value = event and not source.startswith("variables in ")
                return (
                    self._from_disk(request, env_file[1], event)
                    if is_value
                    else request.capture(self._run.encoder)
                )
        elif event and (name := name_in(source)) and name in os.environ:
            is_loaded = name in self._run.variables.loaded
            if _is_key_or_address(event) or not (is_replayed or (is_loaded and not todays_files)):
                event = None
        if answer := self._reads.answer(request, event):
            return answer
        if source.startswith(USERS_VALUE) or file:
            return f"{source} at {request.site}"
        return request.capture(self._run.encoder)

    def _is_prompt(self, name: str) -> bool:
        """Whether the run only read this file of the project. One that it wrote is the world's state."""
        return not (os.path.isabs(name) or name in self._was_written) and os.path.isfile(name)

    def _from_disk(self, request: Read, name: str, event: ReadEvent | None) -> Answer:
        answer = request.capture(self._run.encoder)
        if answer.error is None and (event is None or event.value != answer.fields.get("value")):
            self.changed_files[name] = None
        return answer


def _is_key_or_address(event: ReadEvent) -> bool:
    """Whether a setting must be today's: a client made before a fork's point is used after it."""
    text = (event.value or b"").decode("latin-1")
    return "://" in text or bool(PLACEHOLDER.search(text))


# Admissions in a row with no call answered, or spins, after which the agent is taken never to end.
_ENDLESS = 100_000
_ENDLESS_SPINS = 2000


class Unanswered(Exception):
    """The ending of a run that asked for something that its recording lacks."""


class Rerun(Reordering):
    """Answers today's code from a recording, in its order where it can, and passes live calls to `Live`."""

    _undecodable = "a value that can be rebuilt"
    pending: OfflineAnswers

    def __init__(self, setup: ReplaySetup, plan: RerunPlan) -> None:
        recording = setup.recording
        self.calls = LooselyMatchedCalls(recording.events(), recording.alike, plan.ignore)
        as_recorded = Chooser(GivenDepartures((), sees_all=False), lambda taken, passed: None)
        super().__init__(recording, self.calls, as_recorded, _ENDLESS_SPINS)
        self.switches = recorded_switches(recording)
        # Why redrive ended the run, if it did.
        self.stop: BaseException | None = None
        # Set by a fork while admissions before its point are still to come.
        self.is_replaying = False
        self._setup, self._plan = setup, plan
        self._logged = LoggedAnswers(recording, setup.secrets, has_keys=True)
        self._world = Live()
        self._live = LiveBodies(self._world, self._tick)
        self._ticked = real.monotonic()
        self._alarm = 0.0
        self._timers_in_a_row = 0
        self._inputs: dict[int | None, list[Encoded]] = {}
        for mark in recording.inputs:
            self._inputs.setdefault(mark.call, []).append(mark.files)

    def attach(self, run: ActiveRun) -> None:
        super().attach(run)
        self._world.attach(run)
        self.router = CallRouter(run, self._setup, self.calls, self._plan, self.pending)
        reads = Reads(ReadIndex(self.calls.reads), self._recording, self._logged, run.encoder, self.clocks)
        self.reads = Rereads(run, self._recording, reads, self._plan, self.router.written)
        run.before_end.append(lambda run: self._pass_on_inputs(None, run.scheduler.main.task))
        if client.has_live_calls:
            run.scheduler.on_turn = client.agents_turn
            client.agents_turn()
        self._tick()

    def _make_pending(self) -> OfflineAnswers:
        fakes = None if self._plan.fakes is None else Fakes(self._plan.fakes)
        return OfflineAnswers(self._run, self.matcher, self._logged, self.clocks, fakes)

    def _tick(self) -> None:
        """Moves the clocks on by the time for which a live call has run."""
        clocks, now = self.clocks, real.monotonic()
        if clocks.is_held:
            clocks.elapse(now - self._ticked)
        self._ticked = now
        clocks.is_held = bool(self._world.pending) and not self.is_replaying
        is_as_recorded = self.is_replaying or not (self._setup.changed or self.router.has_departed)
        clocks.is_in_step = self.pending.is_as_recorded = is_as_recorded
        self._run.scheduler.timers.shift = clocks.monotonic() - now

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        if call.inner:
            return Route(self._live, self.router.route_inner(call))
        self._tick()
        if lost := _lost_write():
            self._halt(lost)
        fields = self.guarded(self.router.route, call, data)
        return Route(self._live if call.is_live else self, fields, functools.partial(self._logged_call, call))

    def _logged_call(self, call: Call) -> None:
        if (match := self.pending.matches.get(call)) and match.entry:
            self._pass_on_inputs(match.entry.call.seq, call.task, call=call.seq)

    def _pass_on_inputs(self, recorded: int | None, task: Task, **fields: int) -> None:
        """Copies the recording's `inputs` marks, since a reused answer was made from those files."""
        for files in self._inputs.get(recorded, ()):
            self._run.mark(task, MarkType.INPUTS, files=files, **fields)

    def _ask(self, call: Call) -> Match | None:
        match = self.pending.ask(call) if call in self.pending.matches else None
        self._tick()
        return match

    def read(self, request: Read) -> Answer:
        self._tick()
        if process_of(request.source) in self.router.live_processes:
            return self._world.read(request)
        answer = self.guarded(self.reads.answer, request)
        return self._halt(answer) if isinstance(answer, str) else answer

    def next_admission(
        self, busy: bool, allows: Callable[[Option | None], bool] | None = None
    ) -> Admission | None:
        self._tick()
        world = self._world
        if lacking := self.router.lacking:
            # A write that is under way is seen to its end, so that it is not left in doubt.
            if any(call.effect == "write" for call in world.pending):
                return world.next_admission(busy) if world.inbox else None
            if not self._run.scheduler.between_steps:
                self.end(Unanswered(lacking))
            return None
        if self.clocks.is_held:
            return self._beside_live_calls(busy)
        if world.inbox and not world.pending:
            return world.next_admission(busy)
        return self._next_in_order(busy, allows)

    def _beside_live_calls(self, busy: bool) -> Admission | None:
        answers = [each for each in self.pending.options() if each.way is not Way.TIMER]
        now = self.clocks.monotonic()
        if due := next((each for each in answers if self.pending.due_at(each) <= now), None):
            return self._admit(due)
        soonest = min(map(self.pending.due_at, answers), default=None)
        if soonest is not None and soonest != self._alarm:
            self._alarm = soonest
            self._run.scheduler.poke_after(soonest - now)
        return self._world.next_admission(busy)

    def _last_resort(self, busy: bool) -> Option | None:
        if (timer := self.pending.timer(Way.TIMER)) is None:
            self._end_as_stuck()
        return timer

    def _admit(self, option: Option) -> Admission | None:
        self._timers_in_a_row = self._timers_in_a_row + 1 if option.way is Way.TIMER else 0
        if self._timers_in_a_row > _ENDLESS:
            self._end_as_stuck()
            return None
        try:
            return self.guarded(self.pending.admission, option)
        except Stopped:
            return None

    def _end_as_stuck(self) -> None:
        if call := next(iter(self.pending.waiting), None):
            return self.end(Unanswered(f"an end to {call} at {call.site}, which had none when recorded"))
        waits = "".join(f"\n  {line}" for line in describe_waits(self._run.scheduler))
        return self.end(Unanswered(f"whatever would wake it:{waits}"))

    def is_overdue(self) -> bool:
        return self._world.is_overdue() if self.clocks.is_held else self._order.is_overdue()

    def wants_baton(self) -> bool:
        return self._world.wants_baton()

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        self._world.wake(admission, interrupt)

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        self.stop = _lost_write() or self.stop
        # Threads that live on must not pass to the world, where their tools would run.
        self._run.scheduler.stop(Stopped())

    def end(self, why: BaseException) -> None:
        """Ends the log here, and then has the agent unwound."""
        run = self._run
        if self.stop is None:
            self.stop = why
            run.output.flush(whole=True)
            outcome = "unanswered" if isinstance(why, Unanswered) else "failed"
            run.journal.log("end", "main", {"outcome": outcome, "stopped": True, "error": run.loggable(why)})
            run.journal.close()
        run.scheduler.stop(Stopped())

    def _halt(self, why: str | RedriveError) -> NoReturn:
        self.end(Unanswered(why) if isinstance(why, str) else why)
        raise_stop(self._run.scheduler.stopped_by or Stopped())


def _lost_write() -> RedriveError | None:
    if not (files := client.has_live_calls and notices.lost_writes()):
        return None
    return RedriveError(
        f"A live write did not reach {notices.listed(files)}: "
        "the agent or its module had opened or changed that, and so has only a throwaway copy. "
        "Open it in the tool, or in a redrive.resource. "
        "To have such files really changed, add --repeat-unlogged."
    )
