"""Puts each of the scheduler's questions to the chooser, with the ways that the real runtime allows."""

import collections
from collections.abc import Sequence

from redrive.engine.logs.recording import Recording
from redrive.engine.run.sites import Site
from redrive.engine.sources.reorder.choices import FAULTS, Chooser, Label, Moment, Option, Way
from redrive.engine.sources.reorder.pending import Pending
from redrive.engine.sources.reorder.reads import Clocks
from redrive.engine.sources.reorder.recorded_calls import RecordedCalls
from redrive.scheduler.baton import AgentThread, Waiter
from redrive.scheduler.core import SPINS_IN_SILENCE, Scheduler
from redrive.scheduler.origins import Origin
from redrive.scheduler.policies.policy import Runnable
from redrive.scheduler.preemption.contention import Contention
from redrive.scheduler.preemption.switches import LOCK, MOST_VISITS
from redrive.scheduler.task import Task, here
from redrive.scheduler.timers import Timer
from redrive.store.events import TimedEvent

# A loop repeats itself, so only its first rounds are worth interrupting.
_MOST_STEPS = 100
# Seconds. A loop is not taken to stall for longer, as a thread may.
_DUE = 0.002


class Interleaving:
    """Lists the options wherever the scheduler has a choice, and carries out the one that is chosen."""

    def __init__(
        self, scheduler: Scheduler, chooser: Chooser, pending: Pending, clocks: Clocks, calls: RecordedCalls
    ) -> None:
        self.faults_left = 0
        self.admitted = 0
        self.contention = Contention()
        self._scheduler, self._chooser, self._pending = scheduler, chooser, pending
        self._clocks, self._calls = clocks, calls
        self._turns: collections.Counter[str] = collections.Counter()
        self._next_turns: dict[Task, Option] = {}
        self._last = Label("main", "start", 0)
        # Chosen at one of the scheduler's questions, and carried out at the next.
        self._next_answer: Option | None = None
        self._next_turn: Runnable | None = None
        self._is_switching = False
        # A thread that was preempted and has not run since, and the one that it gave way to.
        self._preempted: object = None
        self._ahead: object = None

    def pick(self, runnable: Sequence[Runnable]) -> int:
        scheduler = self._scheduler
        if self._is_switching and runnable is scheduler.ready:
            self._is_switching = False
            return runnable.index(self._next_turn) if self._next_turn else len(runnable) - 1
        if scheduler.spins >= SPINS_IN_SILENCE:
            return 0
        options = [self._turn(each) for each in runnable]
        recorded = self._calls.choices.get((self.admitted, scheduler.picks), 0)
        if recorded < len(options) and not self._chooser.departures:
            options.insert(0, options.pop(recorded))
        return runnable.index(self._decide(Moment.TURN, options).subject)

    def _turn(self, runnable: Runnable) -> Option:
        # A pool's worker stands for the job that it is in the middle of.
        task = (
            runnable.waiter.task if isinstance(runnable, AgentThread) and runnable.waiter else runnable.task
        )
        option = self._next_turns.get(task)
        if option is None or option.subject is not runnable:
            label = Label(task.path, "turn", self._turns[task.path])
            option = self._next_turns[task] = Option(task, label, Way.TURN, runnable)
        return option

    def switches(self, task: Task, at: str, site: Site, ordinal: int, recording: Recording) -> bool:
        if not self._chooser.departures and recording.has_switch(task.path, at, site, ordinal):
            return True
        if ordinal > MOST_VISITS or self._scheduler.spins >= SPINS_IN_SILENCE:
            return False
        label = Label(task.path, f"{at} {site.function} {site.checksum}", ordinal)
        options = [Option(task, label, Way.GO_ON, site), *map(self._turn, self._scheduler.ready)]
        options += filter(self._is_for_another_thread, self._pending.options())
        chosen = self._decide(self._moment_of(task, at, site), options)
        self._is_switching = chosen.way is not Way.GO_ON
        self._next_turn = chosen.subject if chosen.way is Way.TURN else None
        self._next_answer = chosen if self._is_switching and not self._next_turn else None
        if self._is_switching:
            self._preempted, self._ahead = (None if at == LOCK else here.thread), _thread_of(chosen)
        return self._is_switching

    def _moment_of(self, task: Task, at: str, site: Site) -> Moment:
        if at == LOCK:
            return Moment.LOCK if site.origin is Origin.PROJECT else Moment.LIBRARY_LOCK
        if site.origin is Origin.PROJECT or self.contention.visit(task, site.module, site.file, site.line):
            return Moment.BYTECODE
        # A library's other bytecodes are like its locks: they are many, and seldom matter.
        return Moment.LIBRARY_LOCK

    def _is_for_another_thread(self, option: Option) -> bool:
        assert here.thread
        if isinstance(option.subject, Timer):
            return any(each.waiter and each.waiter.task is option.task for each in self._scheduler.threads)
        return here.thread.loop is None or isinstance(option.subject.call.waiter, Waiter)

    def is_overdue(self) -> bool:
        """Whether an answer is to interrupt a busy agent between these two steps."""
        if self._next_answer or self._is_switching:
            return self._next_answer is not None
        if self._keeps_preempted():
            return True
        steps, recorded = self._scheduler.steps, self._recorded_at_step()
        if steps > _MOST_STEPS and recorded is None:
            return False
        label = Label(self._last.task, f"after {self._last.what} #{self._last.number}", steps)
        if recorded is None and not self._chooser.strategy.may_interrupt(label):
            return False
        options = [Option(self._scheduler.main.task, label, Way.GO_ON)]
        for option in self._pending.options():
            if option.rank == recorded:
                options.insert(0, option)
            elif option.way is not Way.TIMER or option.subject.deadline < self._clocks.monotonic() + _DUE:
                options.append(option)
        chosen = self._decide(Moment.BUSY, options)
        self._next_answer = None if chosen.way is Way.GO_ON else chosen
        return self._next_answer is not None

    def _keeps_preempted(self) -> bool:
        """By default the thread that went ahead gets its answers first, of which one HTTP call has several.

        Otherwise a race with whatever follows the call would take a departure for each.
        """
        ready = self._scheduler.ready
        if len(ready) != 1 or ready[0] is not self._preempted:
            return False
        answers = (each for each in self._pending.options() if each.way is Way.ANSWER)
        # A thread that polls may be waiting for the preempted one.
        own = [each for each in answers if _thread_of(each) is self._ahead and not each.subject.is_repeat]
        if own and self._ahead and self._decide(Moment.BYTECODE, [own[0], self._turn(ready[0])]) is own[0]:
            self._next_answer = own[0]
        else:
            self._preempted = None
        return self._next_answer is not None

    def _upcoming(self) -> TimedEvent | None:
        """The recorded admission that is next by count."""
        admissions = self._calls.admissions
        return admissions[self.admitted] if self.admitted < len(admissions) else None

    def _recorded_at_step(self) -> int | None:
        """The number of the event that the recording had admitted by this step."""
        event = None if self._chooser.departures else self._upcoming()
        return event.seq if event and event.step is not None and event.step <= self._scheduler.steps else None

    def between_steps(self) -> Option | None:
        chosen, self._next_answer = (self._next_answer if self.is_overdue() else None), None
        return self._admitting(chosen)

    def when_polling(self) -> Option | None:
        """The agent has been busy for long: it may be waiting for an answer, or only working."""
        if event := self._upcoming():
            due = (event.spun or 0) + 1 if event.spins is None else event.spins
            if self._scheduler.spins < due:
                return None
        return self.when_idle()

    def when_idle(self) -> Option | None:
        # The write that an early answer waits for may never come.
        if not (options := self._pending.options() or self._pending.options(early_too=True)):
            return None
        if self.faults_left:
            options += self._pending.faults()
        chosen = self._decide(Moment.IDLE, options)
        self.faults_left -= chosen.way in FAULTS
        return self._admitting(chosen)

    def last_resort(self, timer: Option) -> Option | None:
        return self._admitting(self._decide(Moment.IDLE, [timer]))

    def _decide(self, moment: Moment, options: list[Option]) -> Option:
        chosen = self._chooser.decide(moment, options)
        if chosen.way is Way.TURN:
            self._turns[chosen.label.task] += 1
            del self._next_turns[chosen.task]
            if chosen.subject is self._preempted:
                self._preempted = None
        return chosen

    def _admitting(self, option: Option | None) -> Option | None:
        if option:
            self.admitted, self._last = self.admitted + 1, option.label
        return option


def _thread_of(option: Option) -> object:
    """The thread that taking an option lets run, unless it is for a timer or for a task on a loop."""
    if option.way is Way.TURN:
        return option.subject
    waiter = option.subject.call.waiter if option.way is Way.ANSWER else None
    return waiter.thread if isinstance(waiter, Waiter) else None
