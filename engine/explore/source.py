"""A recording's answers in any legal order. Holds nothing live: bodies are handed to it, and never run."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from redrive.engine.explore import report
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.job import Job
from redrive.engine.run import answers
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.divergence import Stopped
from redrive.engine.run.output import Printer
from redrive.engine.run.reads import Kind, Read
from redrive.engine.run.sites import Site, nearest_site
from redrive.engine.run.source import Admission
from redrive.engine.sources.reorder.choices import Chooser, Option, Strategy, Way
from redrive.engine.sources.reorder.interleaving import Interleaving
from redrive.engine.sources.reorder.matcher import Matcher, Repeated
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks, Reads, is_clock
from redrive.scheduler import switches
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task
from redrive.store import codec
from redrive.store.errors import RedriveError

T = TypeVar("T")
# Ends the schedule with a failure, with the reason why it cannot be answered, or with the user's mistake.
Halt = Callable[[Failure | str | RedriveError], NoReturn]
# Admissions, and spins, beyond the recording's after which the agent is taken never to end.
_ENDLESS, _ENDLESS_SPINS = 2000, 200


class Exploring:
    """Is also the run's policy."""

    is_live = False

    def __init__(self, job: Job, strategy: Strategy, halt: Halt, *, tells_story: bool) -> None:
        self.chooser = Chooser(strategy, self._departed)
        self.matcher = Matcher(job.book)
        self.story: list[report.Swap] | None = [] if tells_story else None
        self._job, self._halt = job, halt
        self._reads = Reads(job.reads)
        self._settings = dict(job.stage.recording.settings)
        self._wakes: collections.deque[Admission] = collections.deque()
        # Known as soon as a call is made. The agent first does all that it can without the answer.
        self._verdict: Failure | str | None = None
        self._answered_at = 0
        # What the schedule stopped at, if that is a write of a name that the recording lacks.
        self.new_write: Call | None = None

    def attach(self, run: ActiveRun) -> None:
        job, scheduler, recording = self._job, run.scheduler, self._job.stage.recording
        self._run = run
        self.clocks = Clocks(recording.start, job.book, scheduler.timers)
        self.pending = Pending(run, self.matcher, self.clocks, job.fakes)
        self.clocks.is_in_step = self.pending.is_as_recorded = not job.stage.changed
        self._order = Interleaving(scheduler, self.chooser, self.pending, self.clocks, job.book)
        self._order.faults_left = job.rules.faults
        preempts = [switches.BYTECODE] if job.rules.preempt else []
        scheduler.switches_at = recording.switches_at.union([switches.LOCK], preempts)
        run.journal.epoch, run.journal.clock = recording.start.data["epoch"], self.clocks.monotonic

    def _departed(self, taken: Option, passed: Option) -> None:
        self.clocks.is_in_step = self.pending.is_as_recorded = False
        if self.story is not None:
            self.story.append(report.swap(self._run.scheduler, taken, passed))

    def pick(self, runnable: Sequence[Runnable]) -> int:
        return self._order.pick(runnable)

    def switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        recording = self._job.stage.recording
        return self._verdict is None and self._order.switches(task, at, site, ordinal, recording)

    def is_overdue(self) -> bool:
        return self._verdict is None and self._order.is_overdue()

    def called(self, call: Call) -> None:
        if self._verdict:
            return
        try:
            if not self.pending.add(call, fakes_first=self._job.fakes_first):
                self._verdict = f"{call} at {call.site}"
                if call.effect == "write" and not self._job.book.named(call.name):
                    self.new_write = call
        except Repeated as error:
            self._verdict = Failure("repeated write", call.name, f"{error} ({call.site})")
        except RedriveError as error:
            self._halt(error)

    def asked(self, call: Call) -> None:
        if self._verdict:
            return
        match = self.pending.ask(call)
        if not self.pending.has_answer(call) and match.stop and "inner" in match.stop.data:
            self._verdict = f"more of {call} than was read, at {call.site}"

    def perform(self, call: Call, body: Body) -> None:
        pass

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        event = None if self._verdict else self.pending.matches[call].next
        return event is not None and "at_once" in event.data and self.perform_at_once(call, int)

    def perform_at_once(self, call: Call, body: Body) -> bool:
        if self._verdict or not self.pending.has_answer(call):
            return False
        self._guarded(self.pending.answer_at_once, call)
        return True

    def read(self, request: Read) -> Answer:
        source = request.source
        event = self._settings.get(source) if request.kind is Kind.SETTING else self._reads.take(request)
        if event:
            answer = self._guarded(
                answers.for_replay, self._run, event.data, "error" if "error" in event.data else "ok"
            )
            answer.fields = answers.fields_in(event.data)
        elif request.invent:
            answer = answers.returned(self._run, request.invent(self.clocks), source)
        elif request.kind is Kind.SETTING or self._job.fakes_first:
            answer = request.capture(self._run)
        else:
            self._halt(self._verdict or f"{source} at {request.site}")
        if is_clock(source) and answer.error is None:
            answer = answers.returned(self._run, self.clocks.reading(source, event, answer.value), source)
        self.matcher.drawn.add(source, answer.value)
        return answer

    def next_admission(self, busy: bool) -> Admission | None:
        scheduler = self._run.scheduler
        if self._wakes:
            return self._wakes.popleft()
        if self._verdict:
            return None if scheduler.between_steps else self._halt(self._verdict)
        if scheduler.between_steps:
            option = self._order.between_steps()
        else:
            option = self._order.when_polling() if busy else self._order.when_idle()
            if option is None and not (busy and scheduler.spins < self._job.most_spins + _ENDLESS_SPINS):
                option = self._with_nothing_to_say(busy)
        if option is None:
            return None
        if option.way is Way.ANSWER:
            self._answered_at = self._order.admitted
        if self._order.admitted > 2 * len(self._job.book.admissions) + _ENDLESS:
            self._stuck(is_busy=True, is_sure=self._order.admitted - self._answered_at > _ENDLESS // 2)
        return self._guarded(self.pending.admission, option)

    def _with_nothing_to_say(self, is_busy: bool) -> Option | None:
        """No recorded answer or timer is left, so time passes, as it would."""
        timer = self.pending.timer(Way.TIMER)
        may_yet_answer = any(match.stop for match in self.pending.waiting.values())
        if timer is None or (may_yet_answer and timer.subject in self.clocks.timeouts):
            self._stuck(is_busy=is_busy, is_sure=True)
        return self._order.last_resort(timer)

    def _stuck(self, *, is_busy: bool, is_sure: bool) -> NoReturn:
        if call := next(iter(self.pending.waiting), None):
            self._halt(f"{call} at {call.site}")
        if not is_sure or any(event.kind == "wake" for event in self._job.book.admissions):
            self._halt("an end to its polling" if is_busy else "the signal that it got when recorded")
        self._halt(Failure.of_deadlock(describe_waits(self._run.scheduler), is_polling=is_busy))

    def _guarded(self, action: Callable[..., T], *args: Any) -> T:
        try:
            return action(*args)
        except codec.Undecodable as error:
            self._halt(f"a value that cannot be rebuilt: {error}")
        except RedriveError as error:
            self._halt(error)

    def wants_baton(self) -> bool:
        return False

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        self._wakes.append(Admission("wake", task, {}, fire))
        self._run.scheduler.poke()

    def interrupted(self, task: Task, error: BaseException) -> None:
        self._halt("a signal")

    def signalled(self, number: int) -> None:
        self._halt("a signal")

    def leaking(self, task: Task, what: str, fix: str) -> None:
        self._run.raise_if_stopped()
        self._halt(self._verdict or f"{what.partition(',')[0]}{nearest_site(project_first=True).suffix}")

    def about_to_print(self) -> None:
        pass

    def printed(self, writer: Printer, text: str) -> None:
        pass

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        if self._verdict:
            self._halt(self._verdict)
        self._run.scheduler.stop(Stopped())
