"""The source of an explored schedule: a recording's answers in any legal order, and nothing live."""

import collections
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from redrive.engine.explore import preempting, story
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.job import Job, SchedulePlan
from redrive.engine.explore.stand_ins import StandIns
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.sites import Site
from redrive.engine.run.source import Admission, Route
from redrive.engine.sources.logged import LoggedAnswers
from redrive.engine.sources.reorder.choices import FAULTS, Chooser, Option, Strategy, Way
from redrive.engine.sources.reorder.matcher import Match, Repeated
from redrive.engine.sources.reorder.reads import Reads
from redrive.engine.sources.reorder.source import Reordering
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.task import Task
from redrive.store.errors import RedriveError

# Ends the schedule with a failure, with the reason why it cannot be answered, or with the user's mistake.
Halt = Callable[[Failure | str | RedriveError], NoReturn]
# Admissions, and spins, beyond the recording's after which the agent is taken never to end.
_ENDLESS, _ENDLESS_SPINS = 2000, 200


class Exploring(Reordering):
    """Plays one schedule: `strategy` makes its choices, and `halt` ends it if the agent cannot go on."""

    _undecodable = "a value that cannot be rebuilt"
    pending: StandIns

    def __init__(self, job: Job, plan: SchedulePlan, strategy: Strategy, halt: Halt) -> None:
        recording = job.setup.recording
        super().__init__(
            recording, job.calls, Chooser(strategy, self._departed), job.most_spins + _ENDLESS_SPINS
        )
        self.story: list[story.Swap] | None = [] if plan.keeps_log else None
        self.switches = preempting.switches_for(job, self._switches)
        self._job, self._plan, self._end_schedule = job, plan, halt
        self._logged = LoggedAnswers(recording, job.setup.secrets, has_keys=False)
        self._wakes: collections.deque[Admission] = collections.deque()
        # Known as soon as a call is made. The agent first does all that it can without the answer.
        self._verdict: Failure | str | None = None
        self._answered_at = 0

    def attach(self, run: ActiveRun) -> None:
        super().attach(run)
        self._reads = Reads(self._job.reads, self._recording, self._logged, run.encoder, self.clocks)
        self.clocks.is_in_step = self.pending.is_as_recorded = not self._job.setup.changed
        self.contention = self._order.contention
        self._order.faults_left = self._job.rules.faults

    def _make_pending(self) -> StandIns:
        return StandIns(self._run, self.matcher, self._logged, self.clocks, self._job, self._plan)

    def _departed(self, taken: Option, passed: Option) -> None:
        self.clocks.is_in_step = self.pending.is_as_recorded = False
        self.pending.has_departed = True
        self.pending.has_guide &= taken.way not in FAULTS
        if self.story is not None:
            self.story.append(story.swap(self._run.scheduler, taken, passed))

    def _switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        return self._verdict is None and self._order.switches(task, at, site, ordinal, self._recording)

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        try:
            if not (self._verdict or self._may_go_on(call, data)):
                self._verdict = f"{call} at {call.site}"
        except Repeated as error:
            self._verdict = Failure("repeated write", call.name, f"{error} ({call.site})")
        except RedriveError as error:
            self._halt(error)
        return Route(self)

    def _may_go_on(self, call: Call, data: Mapping[str, Any]) -> bool:
        """Past a write that is a failure, only the user's own judges need more."""
        pending, rules = self.pending, self._job.rules
        is_known = pending.add(call, fakes_first=self._job.fakes_first, details=data.get("details"))
        has_failed = pending.odd_write and pending.odd_write.failure
        return is_known and not pending.question and bool(rules.check or rules.same_outcome or not has_failed)

    def _ask(self, call: Call) -> Match | None:
        if self._verdict:
            return None
        match = self.pending.ask(call)
        if not self.pending.has_answer(call) and match.stop and match.stop.inner:
            self._verdict = f"more of {call} than was read, at {call.site}"
        return match

    def read(self, request: Read) -> Answer:
        event, files = self._reads.take(request), self.pending.files
        answer = self.guarded(
            lambda: files.answer_to_read(request, event) or self._reads.answer(request, event)
        )
        if answer is None:
            is_warm = self._run.is_hosted and request.is_a_librarys_survey
            if not (request.kind is Kind.SETTING or is_warm or self._job.fakes_first):
                self._halt(f"{request.source} at {request.site}")
            answer = request.capture(self._run.encoder)
        files.saw(request, answer)
        self.matcher.drawn.add(request.source, answer.value)
        return answer

    def next_admission(self, busy: bool) -> Admission | None:
        if self._wakes:
            return self._wakes.popleft()
        if self._verdict:
            return None if self._run.scheduler.between_steps else self._end_schedule(self._verdict)
        return self._next_in_order(busy)

    def _admit(self, option: Option) -> Admission:
        admitted = self._order.admitted
        if option.way is Way.ANSWER:
            self._answered_at = admitted
        if admitted > 2 * len(self.matcher.calls.admissions) + _ENDLESS:
            self._stuck(is_busy=True, is_sure=admitted - self._answered_at > _ENDLESS // 2)
        return self.guarded(self.pending.admission, option)

    def _last_resort(self, busy: bool) -> Option | None:
        """Time passes, as it would."""
        timer = self.pending.timer(Way.TIMER)
        may_yet_answer = any(match.stop for match in self.pending.waiting.values())
        if timer is None or (may_yet_answer and timer.subject in self.clocks.timeouts):
            self._stuck(is_busy=busy, is_sure=True)
        return self._order.last_resort(timer)

    def _stuck(self, *, is_busy: bool, is_sure: bool) -> NoReturn:
        if call := next(iter(self.pending.waiting), None):
            self._halt(f"{call} at {call.site}")
        if not is_sure or any(event.kind == "wake" for event in self.matcher.calls.admissions):
            self._halt("an end to its polling" if is_busy else "the signal that it got when recorded")
        self._end_schedule(Failure.of_deadlock(describe_waits(self._run.scheduler), is_polling=is_busy))

    def _halt(self, why: str | RedriveError) -> NoReturn:
        self._end_schedule(why if isinstance(why, RedriveError) else self._verdict or why)

    def is_overdue(self) -> bool:
        return self._verdict is None and self._order.is_overdue()

    def wants_baton(self) -> bool:
        return False

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        if interrupt is not None:
            self._end_schedule("a signal")
        self._wakes.append(admission)
        self._run.scheduler.poke()

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        if self._verdict:
            self._end_schedule(self._verdict)
        self._run.scheduler.stop(Stopped())
