"""The source of a rerun or a fork: the recording as a fixture, and the world for the calls that may have it.

Time is the recording's. It passes for real only while a live call runs, so nothing else is waited for.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from redrive.engine.child_inputs.digests import MARK
from redrive.engine.guard import client, notices
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.reexecute import live_bodies
from redrive.engine.reexecute.arguments import LooselyMatchedCalls
from redrive.engine.reexecute.offline_answers import OfflineAnswers
from redrive.engine.reexecute.plan import RerunPlan, process_of
from redrive.engine.reexecute.prefix import Prefix
from redrive.engine.reexecute.rereads import Rereads
from redrive.engine.reexecute.routing import CallRouter
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.reads import Read
from redrive.engine.run.sites import Site, nearest_site
from redrive.engine.run.source import Admission
from redrive.engine.sources.live import Live
from redrive.engine.sources.reorder.choices import Chooser, Following, Option, Way
from redrive.engine.sources.reorder.fakes import Fakes
from redrive.engine.sources.reorder.interleaving import Interleaving
from redrive.engine.sources.reorder.matcher import Matcher
from redrive.engine.sources.reorder.reads import Clocks
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.scheduler import real
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task
from redrive.scheduler.unwinding import raise_stop
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Encoded

T = TypeVar("T")
# Admissions in a row with no call answered, or spins, after which the agent is taken never to end.
_ENDLESS = 100_000
_ENDLESS_SPINS = 2000


class Unanswered(Exception):
    """The ending of a run that asked for something that its recording lacks."""


class Rerun(Live):
    """Is also the run's policy."""

    is_live = False

    def __init__(self, stage: ReplaySetup, plan: RerunPlan, judge: VerdictBuilder) -> None:
        super().__init__()
        # Why redrive ended the run, if it did.
        self.stop: BaseException | None = None
        self._stage, self._plan, self._judge = stage, plan, judge
        self._ticked = real.monotonic()
        self._alarm = 0.0
        self._timers_in_a_row = 0
        self._inputs: dict[int | None, list[Encoded]] = {}

    def attach(self, run: ActiveRun) -> None:
        super().attach(run)
        recording, plan, scheduler = self._stage.recording, self._plan, run.scheduler
        book = LooselyMatchedCalls(recording.events(), recording.alike, plan.ignore)
        clocks = self._clocks = Clocks(recording.start, book, scheduler.timers)
        self.matcher, fakes = Matcher(book), None if plan.fakes is None else Fakes(plan.fakes)
        self._fixture = OfflineAnswers(run, self.matcher, clocks, fakes)
        chooser = Chooser(Following((), sees_all=False), lambda taken, passed: None)
        self._order = Interleaving(scheduler, chooser, self._fixture, clocks, book)
        self._prefix = Prefix(book, plan.at, self._judge)
        self.labels = CallRouter(run, self._stage, book, plan, self._fixture, self._prefix)
        self.reads = Rereads(run, recording, book, clocks, self.labels.written)
        for mark in recording.inputs:
            self._inputs.setdefault(mark.data.get("call"), []).append(mark.data["files"])
        run.before_end.append(lambda run: self._pass_on_inputs(None, scheduler.main.task))
        scheduler.switches_at = recording.switches_at
        if client.has_live_calls:
            scheduler.on_turn = client.agents_turn
            client.agents_turn()
        run.labeller, run.keeps_sources = self._label, True
        run.journal.epoch, run.journal.clock = recording.start.data["epoch"], clocks.monotonic
        self._tick()

    def _tick(self) -> None:
        clocks, now = self._clocks, real.monotonic()
        if clocks.is_held:
            clocks.elapse(now - self._ticked)
        self._ticked, is_replaying = now, self._prefix.is_ahead()
        clocks.is_held = bool(self._pending) and not is_replaying
        is_as_recorded = is_replaying or not (self._stage.changed or self.labels.has_departed)
        clocks.is_in_step = self._fixture.is_as_recorded = is_as_recorded
        self._run.scheduler.timers.shift = clocks.monotonic() - now

    def pick(self, runnable: Sequence[Runnable]) -> int:
        return self._order.pick(runnable)

    def switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        return self._stage.recording.has_switch(task.path, at, site, ordinal)

    def _label(self, call: Call, data: Mapping[str, Any]) -> dict[str, Any]:
        if call.inner:
            return self.labels.of_inner(call)
        self._tick()
        if lost := _lost_write():
            self._raise(lost)
        fields = self._guarded(self.labels.of, call, data)
        if self._judge.divergence:
            self._raise(self._judge.divergence)
        return fields

    def called(self, call: Call) -> None:
        if (match := self._fixture.matches.get(call)) and match.entry:
            self._pass_on_inputs(match.entry.call.seq, call.task, call=call.seq)

    def _pass_on_inputs(self, recorded: int | None, task: Task, **fields: int) -> None:
        """The new run's answer was made from the same files as the old one's."""
        for files in self._inputs.get(recorded, ()):
            self._run.mark(task, MARK, files=files, **fields)

    def asked(self, call: Call) -> None:
        if call.is_live:
            super().asked(call)
        elif call in self._fixture.matches:
            self._fixture.ask(call)
        self._tick()

    def perform(self, call: Call, body: Body) -> None:
        if call.is_live:
            self._answered(call, call.capture(lambda: live_bodies.perform(call, body)))

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        if call.is_live:
            return await super().aperform(call, lambda: live_bodies.aperform(call, body), loop)
        match = self._fixture.waiting.get(call)
        return bool(match and match.next and "at_once" in match.next.data) and self.perform_at_once(call, int)

    def perform_at_once(self, call: Call, body: Body) -> bool:
        if call.is_live:
            return super().perform_at_once(call, lambda: live_bodies.perform(call, body))
        if call not in self._fixture.waiting or not self._fixture.has_answer(call):
            return False
        self._guarded(self._fixture.answer_at_once, call)
        return True

    def read(self, request: Read) -> Answer:
        self._tick()
        plan = self._plan
        if process_of(request.source) in self.labels.live_processes:
            return request.capture(self._run)
        answer = self._guarded(lambda: self.reads.answer(request, plan.at, todays_files=plan.todays_files))
        return self._raise(Unanswered(answer)) if isinstance(answer, str) else answer

    def next_admission(self, busy: bool) -> Admission | None:
        self._tick()
        scheduler = self._run.scheduler
        if lacking := self.labels.lacking:
            # A write that is under way is seen to its end, so that it is not left in doubt.
            if any(call.effect == "write" for call in self._pending):
                return super().next_admission(busy) if self._inbox else None
            if not scheduler.between_steps:
                self._end(Unanswered(lacking))
            return None
        if self._clocks.is_held:
            return self._beside_live_calls(busy)
        if self._inbox and not self._pending:
            return super().next_admission(busy)
        if scheduler.between_steps:
            option = self._order.between_steps()
        else:
            option = self._order.when_polling() if busy else self._order.when_idle()
        if not (busy and option is None) and (divergence := self._prefix.admitted(option)):
            self._end(divergence)
            return None
        if option is None and not (busy and scheduler.spins < _ENDLESS_SPINS):
            option = self._fixture.timer(Way.TIMER)
            if option is None:
                self._end(self._stuck_for_good())
        return self._admit(option) if option else None

    def _beside_live_calls(self, busy: bool) -> Admission | None:
        answers = [each for each in self._fixture.options() if each.way is not Way.TIMER]
        now, scheduler = self._clocks.monotonic(), self._run.scheduler
        if due := next((each for each in answers if self._fixture.due_at(each) <= now), None):
            return self._admit(due)
        soonest = min(map(self._fixture.due_at, answers), default=None)
        if soonest is not None and soonest != self._alarm:
            self._alarm = soonest
            scheduler.poke_after(soonest - now)
        return super().next_admission(busy)

    def _admit(self, option: Option) -> Admission | None:
        self._timers_in_a_row = self._timers_in_a_row + 1 if option.way is Way.TIMER else 0
        if self._timers_in_a_row > _ENDLESS:
            self._end(self._stuck_for_good())
            return None
        try:
            return self._guarded(self._fixture.admission, option)
        except Stopped:
            return None

    def _stuck_for_good(self) -> Unanswered:
        if call := next(iter(self._fixture.waiting), None):
            return Unanswered(f"an end to {call} at {call.site}, which had none when recorded")
        waits = "".join(f"\n  {line}" for line in describe_waits(self._run.scheduler))
        return Unanswered(f"whatever would wake it:{waits}")

    def is_overdue(self) -> bool:
        return super().is_overdue() if self._clocks.is_held else self._order.is_overdue()

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._run.raise_if_stopped()
        self._raise(Unanswered(f"{what.partition(',')[0]}{nearest_site(project_first=True).suffix}"))

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        if self.stop is None:
            self.stop = self._prefix.ended()
        self.stop = _lost_write() or self.stop
        # Threads that live on must not pass to the world, where their tools would run.
        self._run.scheduler.stop(Stopped())

    def _guarded(self, action: Callable[..., T], *args: Any) -> T:
        try:
            return action(*args)
        except codec.Undecodable as error:
            self._raise(Unanswered(f"a value that can be rebuilt: {error}"))
        except RedriveError as error:
            self._raise(error)

    def _end(self, why: BaseException) -> None:
        """The log ends here, before the agent is unwound."""
        run = self._run
        if self.stop is None:
            self.stop = why
            run.output.flush(whole=True)
            outcome = "unanswered" if isinstance(why, Unanswered) else "failed"
            run.journal.log("end", "main", {"outcome": outcome, "stopped": True, "error": run.loggable(why)})
            run.journal.close()
        run.scheduler.stop(Stopped())

    def _raise(self, why: BaseException) -> NoReturn:
        self._end(why)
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
