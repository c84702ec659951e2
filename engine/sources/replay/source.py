"""The source of a replay: the log in the world's place. It holds nothing live, and never runs a body."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from redrive.engine.events.wording import call_named
from redrive.engine.logs.recording import Recording
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.sites import NOWHERE, nearest_site
from redrive.engine.run.source import Action, Admission, Route
from redrive.engine.sources.logged import LoggedAnswers, recorded_switches
from redrive.engine.sources.replay.checks import Checks, SyntheticReads
from redrive.engine.sources.replay.split_text import Yields
from redrive.engine.sources.replay.transcript import Transcript
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.engine.sources.replay.window import Window
from redrive.scheduler.origins import Origin
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task, acting_as
from redrive.scheduler.unwinding import raise_stop
from redrive.store import codec
from redrive.store.events import (
    AnswerEvent,
    CallEvent,
    Event,
    Mark,
    MarkType,
    OutcomeEvent,
    OutputMark,
    ReadEvent,
    TimedEvent,
    WakeEvent,
    YieldMark,
)

# Spins beyond the recording's after which the agent is taken to be waiting, not working.
_EXTRA_SPINS = 1000


class Replay:
    """Gives the agent its recorded answers in their order, and stops it at the first thing it does otherwise.

    It is also its run's policy, since the log has the recorded choices, and the observer of its output.
    """

    is_live = False
    repairs: list[Action] | None = None
    # False in a subclass that needs each window read to its end, and each task waiting before its answer.
    _allows_fast_path = True
    _has_keys = False

    def __init__(self, recording: Recording, verdict_builder: VerdictBuilder) -> None:
        self._recording, self._verdict_builder = recording, verdict_builder
        self.observer, self.switches = self, recorded_switches(recording)
        self._route: Route[Call] = Route(self)
        self._events = recording.events()
        self._made_up = SyntheticReads(recording.start, recording.resumes)
        self._settings = dict(recording.settings)
        self._waiting: dict[int, Call] = {}
        self._wakes: collections.deque[Admission] = collections.deque()
        self._newest_call = 0
        self._is_inexact = False
        # In an inexact run two threads may be in the window at once.
        self._lookahead = recording.lookahead if self._allows_fast_path and not recording.flaws else None

    def made_up_and_settings(self) -> tuple[SyntheticReads, Mapping[str, ReadEvent]]:
        """The clocks and the settings as they are now, for a debugger's expressions."""
        return self._made_up, self._settings

    def attach(self, run: ActiveRun) -> None:
        self._run = run
        self._logged = LoggedAnswers(self._recording, run.secrets, has_keys=self._has_keys)
        self._checks = Checks(run, self._recording, self._verdict_builder, self._made_up)
        self._transcript = Transcript(run.output.flush, self._same_line)
        self._yields = Transcript(lambda: None, self._same_line, "yielded")
        self._yielded, now = Yields(self._recording.split_fields), Yields(self._recording.split_fields)
        run.output.on_yield.append(lambda item: self._compare(self._yields, now.text(item), "main"))
        run.scheduler.watchdog.is_exact = True
        self._open_window()

    def _same_line(self, recorded: str, now: str) -> bool:
        """Compares printed lines. A secret that came in pieces is in today's line as it was."""
        alike = self._verdict_builder.alike
        return alike(recorded, now) or alike(recorded, self._run.secrets.scrub_text(now))

    def _open_window(self) -> None:
        self._window = Window(self._events, self._lookahead, self._expect)

    def _expect(self, mark: Mark) -> None:
        if type(mark) is OutputMark:
            self._transcript.expect(mark)
        elif type(mark) is YieldMark:
            self._yields.expect_text(self._yielded.text(mark.value), mark)
        elif mark.type == MarkType.INEXACT:
            self._is_inexact = True

    def _compare(self, transcript: Transcript, text: str, task: str) -> None:
        while transcript.lacks(text) and self._window.read_on():
            pass
        self._checks.output(transcript.printed(text), task)

    def pick(self, runnable: Sequence[Runnable]) -> int:
        index = self._window.choice(self._run.scheduler.picks)
        return index if index < len(runnable) else 0

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        self._match(call)
        return self._route

    def _match(self, call: Call) -> None:
        """Compares a call with its task's next one in the log."""
        event = self._window.next_call(call.task.path)
        is_skipped = event and event.emptied and event.args != call.args and not call.written
        if not event or event.name != call.name or is_skipped:
            if self._checks.writes.is_extra(call, event):
                call.is_extra = True
                return
            if event and self._pass_over(event, call):
                return self._match(call)
        if not event and self._window.is_cut:
            self._verdict_builder.past_the_end = (
                self._verdict_builder.past_the_end or f"the call {call} ({call.site})"
            )
            self._raise(self._cut_short())
        if divergence := self._checks.call(call, event, self._window):
            self._raise(divergence)
        assert event
        self._window.take_call(call.task.path)
        call.seq = event.seq
        self._newest_call = max(self._newest_call, event.seq)
        self._arrive(event)

    def _pass_over(self, call: CallEvent | None, instead: Call | None = None) -> bool:
        """Skips a recorded piece of some text, if the agent has sent it with others or had nothing of it."""
        if not (call and self._checks.writes.is_spare(call, instead)):
            return False
        window = self._window
        window.take_call(call.task)
        if not window.take_answer_at_once(call.seq) and window.upcoming() and window.closes_with(call.seq):
            self._reach(window.admissions[0])
            window.take_admission()
            self._open_window()
        return True

    def _pass_over_all(self) -> bool:
        passed, writes = False, self._checks.writes
        while self._recording.has_emptied or (writes.pipes and writes.is_under_way):
            if not self._pass_over(self._window.first_unmade_call()):
                break
            passed = True
        return passed

    def perform(self, call: Call, body: Body, at_once: bool) -> None:
        self._waiting[call.seq] = call
        if at_once:
            self._answer_at_once(call)
        elif call.seq in self._recording.cached_calls:
            with acting_as(None):
                self._answer_at_once(call)

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        self._waiting[call.seq] = call
        if self._answer_at_once(call):
            return True
        # Only if all is well: a report, or a debugger, must find the task waiting.
        if (
            self._allows_fast_path
            and not self._verdict_builder.changed
            and self._window.closes_with(call.seq)
        ):
            loop.rest_early()
        return False

    def _answer_at_once(self, call: Call) -> bool:
        if not (event := self._window.take_answer_at_once(call.seq)):
            return False
        self._reach(event)
        self._answer(event)
        self._run.raise_if_stopped()
        return True

    def read(self, request: Read) -> Answer:
        event = self._window.take_read(request.task.path, request.source, request.site)
        if not event and self._pass_over_all():
            return self.read(request)
        if event:
            self._arrive(event)
        if request.kind is Kind.SETTING:
            event = event or self._settings.get(request.source)
            if event:
                self._settings[request.source] = event
        if event:
            answer = self._decode(event)
            self._run.raise_if_stopped()
            return answer
        if self._window.is_spent():
            if request.invent is None:
                self._raise(self._cut_short())
            # Loops read the clock where they cannot take an error. The next wait will raise it.
            self._run.scheduler.stop(self._cut_short())
            return Answer("ok", {}, request.invent(self._made_up))
        what = f"{request.source} ({request.site})"
        if request.invent:
            self._verdict_builder.unmatched[f"{what}, made up"] += 1
            return Answer("ok", {}, request.invent(self._made_up))
        # A library reads its settings once a process, so a warm one may have left them out. So may an app,
        # and the start event then has the variables that its earlier requests read.
        is_hosted = self._run.is_hosted
        is_setting = request.kind is Kind.SETTING and (is_hosted or request.site.origin is not Origin.PROJECT)
        if is_setting or (is_hosted and request.is_a_librarys_survey):
            # Such as whether to colour the traceback of the agent's error.
            if request.site is not NOWHERE and request.source not in self._recording.restored:
                self._verdict_builder.unmatched[f"{what}, taken from this machine"] += 1
            return request.capture(self._run.encoder)
        what = f"The agent made a read that is not in the recording: {request.source}."
        self._raise(self._verdict_builder.diverge(self._run.position, request.task.path, request.site, what))

    def next_admission(self, busy: bool) -> Admission | None:
        if self._wakes:
            return self._wakes.popleft()
        if not busy:
            self._pass_over_all()
        window, spins = self._window, self._run.scheduler.spins
        event = window.upcoming()
        if self._run.scheduler.between_steps:
            return self._admit(event) if event and self.is_overdue() else None
        if busy and spins <= (_spins_before(event) if event else 0) + _EXTRA_SPINS:
            is_due = event and event.step is None and event.spins is not None and spins >= event.spins
            if not (event and is_due and self._checks.can_admit(event, self._waiting)):
                return None
        if event is None:
            self._run.scheduler.stop(self._checks.leftovers(window) or self._cut_short())
        elif divergence := self._checks.admission(event, window, self._waiting):
            self._run.scheduler.stop(divergence)
        else:
            return self._admit(event)
        return None

    def _admit(self, event: TimedEvent) -> Admission:
        scheduler = self._run.scheduler
        self._window.take_admission()
        self._reach(event)
        if event.spins is None:
            self._open_window()
        fire: Action
        if isinstance(event, AnswerEvent):
            call = self._answer(event)
            task, fire = call.task, call.deliver
        elif isinstance(event, WakeEvent):
            task, fire = scheduler.main.task, self._waking(event)
        else:
            timer = scheduler.timers.earliest_of(event.task)
            assert timer
            task, fire = timer.task, functools.partial(scheduler.timers.fire, timer)
        return Admission(event.kind, task, dict(event.data), fire, seq=event.seq)

    def _waking(self, event: WakeEvent) -> Action:
        scheduler = self._run.scheduler
        if event.signal is not None:
            return functools.partial(scheduler.main.handle_signal, event.signal)
        if event.cancel:
            return functools.partial(scheduler.main.handle, scheduler.on_disconnect)
        return functools.partial(scheduler.main.interrupt, self._decode(event).error or Stopped())

    def _arrive(self, event: Event) -> None:
        """The agent has come to this call, read or admission of the log."""
        self._made_up.reach(event)
        self._verdict_builder.reach(event)
        self._window.keep_ahead_of(event)

    def _arrive_at_last(self) -> None:
        """The agent has come to the end of the log, and is yet to be unwound."""

    def _reach(self, event: Event) -> None:
        self._arrive(event)
        if self._transcript.echoes:
            self._transcript.echo(lambda mark: mark.seq < event.seq)

    def _answer(self, event: AnswerEvent) -> Call:
        call = self._waiting.pop(event.call)
        call.answer = self._decode(event)
        return call

    def _decode(self, event: OutcomeEvent) -> Answer:
        try:
            return self._logged.answer(event)
        except MemoryError as error:
            self._run.scheduler.stop(MemoryError(*error.args))
            return Answer("ok", {})
        except codec.Undecodable as error:
            what = f"The recorded value cannot be rebuilt: {error}"
            self._run.scheduler.stop(self._verdict_builder.diverge_at(event, what, is_explained=True))
            return Answer("ok", {})

    def is_overdue(self) -> bool:
        event, steps = self._window.upcoming(), self._run.scheduler.steps
        if event is None or event.step is None or event.step > steps:
            return False
        return self._checks.can_admit(event, self._waiting)

    def wants_baton(self) -> bool:
        return self._is_inexact

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        if interrupt is not None:
            return self._run.scheduler.stop(interrupt)
        admission.seq = self._run.position
        self._wakes.append(admission)
        self._run.scheduler.poke()

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._run.raise_if_stopped()
        site = nearest_site(project_first=True)
        if self._window.is_spent() and not self._recording.flaws:
            self._raise(self._cut_short())
        later = (each.seq for each in self._recording.flaws if f"({site})" in each.text)
        seq = next(later, self._run.position)
        self._raise(
            self._verdict_builder.diverge(seq, task.path, site, f"Refused: {what}; {fix}.", is_explained=True)
        )

    def about_to_print(self) -> None:
        writes = self._run.output.agent_writes
        self._transcript.echo(lambda mark: mark.after <= writes and (mark.call or 0) <= self._newest_call)

    def to_print(self, begun: str, text: str) -> str:
        # With a line's end, since the rest of the line that `text` stops in is needed too.
        while self._transcript.lacks(f"{begun}{text}\n") and self._window.read_on():
            pass
        return self._transcript.with_recorded_addresses(begun, text)

    def printed(self, task: str, text: str) -> None:
        if not self._run.scheduler.over:
            self._compare(self._transcript, text, task)

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        if not self._run.scheduler.over:
            self._pass_over_all()
            self._checks.ending(self._window, data, error)
            if self._verdict_builder.divergence is None:
                self._transcript.echo(lambda mark: True)
                for output in (self._transcript, self._yields):
                    self._checks.output(output.finish(log_is_cut=self._window.is_cut), "main")
                self._verdict_builder.cut_short, self._verdict_builder.has_ended = self._window.is_cut, True
                self._arrive_at_last()
        self._checks.conclude()
        # Threads that live on must not pass to the world, where their tools would run.
        self._run.scheduler.stop(Stopped())

    def _cut_short(self) -> Stopped:
        self._verdict_builder.cut_short = True
        if call := self._window.first_unmade_call():
            self._verdict_builder.unchecked(
                f"the agent went past the log's end before it called {call_named(call.name)}, "
                f"as the recording does at event {call.seq}"
            )
        self._transcript.echo(lambda mark: True)
        self._arrive_at_last()
        return Stopped()

    def _raise(self, error: BaseException) -> NoReturn:
        self._run.scheduler.stop(error)
        raise_stop(error)


def _spins_before(event: TimedEvent) -> int:
    return (event.spins or 0) if event.spun is None else event.spun
