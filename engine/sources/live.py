"""The source of a recording: the real world, whose answers are admitted first come, first served."""

import collections
from collections.abc import Mapping
from typing import Any

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.reads import Read
from redrive.engine.run.shared_results import may_be_shared
from redrive.engine.run.source import Action, Admission, Route, Switches
from redrive.scheduler import real
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.preemption.overstays import leave_body
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task
from redrive.store.events import MarkType

# Seconds with nothing runnable, pending or timed. Something outside may yet wake the agent.
_DEADLOCK = 2.0
# Seconds in the inbox that are worth logging.
LATE = 0.001
# Seconds that these wait for a busy agent. What is admitted between its steps replays less
# surely after an edit, and a result may always come later, where a timeout may not.
_OVERDUE_ANSWER, _OVERDUE_TIMER = 0.1, 0.002


class Live:
    """Runs each call's body, and keeps its answer in an inbox until the agent is ready to hear it."""

    is_live = True
    observer = repairs = None
    switches: Switches | None = None

    def __init__(self) -> None:
        # What is ready to be admitted, with the time at which it came.
        self.inbox: collections.deque[tuple[float, Admission]] = collections.deque()
        # The calls whose answer the agent is waiting for.
        self.pending: set[Call] = set()
        self._route: Route[Call] = Route(self)
        self._stuck_since: float | None = None

    def attach(self, run: ActiveRun) -> None:
        self._run = run

    def route(self, call: Call, data: Mapping[str, Any]) -> Route[Call]:
        return self._route

    def perform(self, call: Call, body: Body, at_once: bool) -> Action | None:
        self.pending.add(call)
        if not at_once:
            return lambda: self._answered(call, call.capture(body))
        self._answered_at_once(call, call.capture(body))
        return None

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        self.pending.add(call)
        steps = loop.steps
        answer = await call.acapture(body, loop)
        leave_body()
        if loop.steps != steps and not self._run.scheduler.over:
            self._answered(call, answer, loop if may_be_shared(answer) else None)
            loop.rest_early()
            return False
        # Unrecorded, no other task would have run during this call, and the agent may count on that.
        self._answered_at_once(call, answer)
        return True

    def _answered_at_once(self, call: Call, answer: Answer) -> None:
        leave_body()
        call.collect_changes(answer)
        call.answer = answer
        self.pending.discard(call)
        kind, data = call.event_for(answer)
        self._run.log_answer(kind, call.task, data | {"at_once": True}, durable=call.effect == "write")

    def _answered(self, call: Call, answer: Answer, loop_to_turn: Loop | None = None) -> None:
        call.answer = answer

        def fire() -> None:
            self.pending.discard(call)
            call.deliver()
            if loop_to_turn:
                # With other mail the task does not go on in this step, whose future may hold the value.
                loop_to_turn.post(call.task, lambda: None)

        def finish() -> dict[str, Any]:
            # No sooner, or applying them would undo what the agent did while the answer waited.
            call.collect_changes(answer)
            return answer.fields

        kind, data = call.event_for(answer)
        self._post(Admission(kind, call.task, data, fire, durable=call.effect == "write", finish=finish))

    def _post(self, admission: Admission) -> None:
        if self._run.scheduler.over:
            admission.finish()
            admission.fire()
        else:
            self.inbox.append((real.monotonic(), admission))
            self._run.scheduler.poke()

    def read(self, request: Read) -> Answer:
        return request.capture(self._run.encoder)

    def next_admission(self, busy: bool) -> Admission | None:
        timers, now = self._run.scheduler.timers, real.monotonic()
        timer = timers.earliest()
        if timer and timer.deadline - timers.shift <= (self.inbox[0][0] if self.inbox else now):
            admission = Admission(
                "timer", timer.task, {"deadline": timer.deadline}, lambda: timers.fire(timer)
            )
        elif self.inbox:
            if (index := self._next_in_inbox(busy)) is None:
                return None
            arrived, admission = self.inbox[index]
            del self.inbox[index]
            admission.data |= admission.finish()
            if now - arrived > LATE:
                admission.data["late"] = round(now - arrived, 4)
        else:
            if not (busy or timer or self.pending):
                self._stuck(now)
            return None
        self._stuck_since = None
        return admission

    def _next_in_inbox(self, busy: bool) -> int | None:
        return 0

    def _stuck(self, now: float) -> None:
        run = self._run
        self._stuck_since = self._stuck_since or now
        if now - self._stuck_since > _DEADLOCK and not run.caveats.has_leaked:
            self._stuck_since = float("inf")
            if any(thread.sync_points.is_out for thread in list(run.scheduler.threads)):
                # It is still at work, without the baton.
                return
            waits = run.secrets.scrub_text("\n".join(f"  {line}" for line in describe_waits(run.scheduler)))
            run.mark(run.scheduler.main.task, MarkType.DEADLOCK, text=waits)
            run.journal.commit()
            warn(
                f"run {run.id} is in a deadlock: nothing is runnable, pending or timed.\n{waits}", run=run.id
            )

    def is_overdue(self) -> bool:
        now = real.monotonic()
        if self.inbox and self.inbox[0][0] < now - _OVERDUE_ANSWER:
            return True
        timers = self._run.scheduler.timers
        timer = timers.earliest()
        return timer is not None and timer.deadline - timers.shift < now - _OVERDUE_TIMER

    def wants_baton(self) -> bool:
        return bool(self._run.scheduler.ready or self.inbox)

    def wake(self, admission: Admission, interrupt: BaseException | None) -> None:
        run, task, fire = self._run, admission.task, admission.fire

        def report_and_fire() -> None:
            fix = "share no lock, event, queue or channel with a tool's body, and do I/O inside tools"
            if not run.scheduler.over and not run.caveats.has_leaked:
                run.warn_of(task, MarkType.LEAK, f"something outside the run woke task {task.path}; {fix}")
            fire()

        # A replay can raise a signal again, but cannot wake a task as an outsider did.
        if interrupt is None:
            admission.fire = report_and_fire
        self._post(admission)

    def leaking(self, task: Task, what: str, fix: str) -> None:
        pass

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        self._run.scheduler.end()
        # Threads that live on are still owed their answers.
        while self.inbox:
            self._post(self.inbox.popleft()[1])
