"""The real world, heard first come, first served."""

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.calls import AsyncBody, Body, Call
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.output import Printer
from redrive.engine.run.reads import Read
from redrive.engine.run.shared_results import may_be_shared
from redrive.engine.run.sites import Site
from redrive.engine.run.source import Admission
from redrive.scheduler import real
from redrive.scheduler.deadlock import describe_waits
from redrive.scheduler.overstays import leave_body
from redrive.scheduler.runtimes.loop import Loop
from redrive.scheduler.task import Task

# Seconds with nothing runnable, pending or timed. Something outside may yet wake the agent.
_DEADLOCK = 2.0
# Seconds in the inbox that are worth logging.
LATE = 0.001
# Seconds that these wait for a busy agent. What is admitted between its steps replays less
# surely after an edit, and a result may always come later, where a timeout may not.
_OVERDUE_ANSWER, _OVERDUE_TIMER = 0.1, 0.002


class Live:
    is_live = True

    def __init__(self) -> None:
        self._inbox: collections.deque[tuple[float, Admission]] = collections.deque()
        self._pending: set[Call] = set()
        self._stuck_since: float | None = None

    def attach(self, run: ActiveRun) -> None:
        self._run = run

    def called(self, call: Call) -> None:
        pass

    def asked(self, call: Call) -> None:
        self._pending.add(call)

    def perform(self, call: Call, body: Body) -> None:
        self._answered(call, call.capture(body))

    async def aperform(self, call: Call, body: AsyncBody, loop: Loop) -> bool:
        steps = loop.steps
        answer = await call.acapture(body, loop)
        leave_body()
        if loop.steps != steps and not self._run.scheduler.over:
            self._answered(call, answer, loop if may_be_shared(answer) else None)
            loop.rest_early()
            return False
        # Unrecorded, no other task would have run during this call, and the agent may count on that.
        return self._answered_at_once(call, answer)

    def perform_at_once(self, call: Call, body: Body) -> bool:
        return self._answered_at_once(call, call.capture(body))

    def _answered_at_once(self, call: Call, answer: Answer) -> bool:
        leave_body()
        call.collect_changes(answer)
        call.answer = answer
        self._pending.discard(call)
        kind, data = call.event_for(answer)
        self._run.log_answer(kind, call.task, data | {"at_once": True}, durable=call.effect == "write")
        return True

    def _answered(self, call: Call, answer: Answer, loop_to_turn: Loop | None = None) -> None:
        call.answer = answer

        def fire() -> None:
            self._pending.discard(call)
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
            self._inbox.append((real.monotonic(), admission))
            self._run.scheduler.poke()

    def read(self, request: Read) -> Answer:
        return request.capture(self._run)

    def next_admission(self, busy: bool) -> Admission | None:
        timers, now = self._run.scheduler.timers, real.monotonic()
        timer = timers.earliest()
        if timer and timer.deadline - timers.shift <= (self._inbox[0][0] if self._inbox else now):
            admission = Admission(
                "timer", timer.task, {"deadline": timer.deadline}, lambda: timers.fire(timer)
            )
        elif self._inbox:
            if (index := self._next_in_inbox(busy)) is None:
                return None
            arrived, admission = self._inbox[index]
            del self._inbox[index]
            admission.data |= admission.finish()
            if now - arrived > LATE:
                admission.data["late"] = round(now - arrived, 4)
        else:
            if not (busy or timer or self._pending):
                self._stuck(now)
            return None
        self._stuck_since = None
        return admission

    def _next_in_inbox(self, busy: bool) -> int | None:
        return 0

    def _stuck(self, now: float) -> None:
        run = self._run
        self._stuck_since = self._stuck_since or now
        if now - self._stuck_since > _DEADLOCK and not run.has_leaked:
            self._stuck_since = float("inf")
            if any(thread.doors.is_out for thread in list(run.scheduler.threads)):
                # It is still at work, without the baton.
                return
            waits = run.secrets.scrub_text("\n".join(f"  {line}" for line in describe_waits(run.scheduler)))
            run.mark(run.scheduler.main.task, "deadlock", text=waits)
            run.journal.commit()
            warn(
                f"run {run.id} is in a deadlock: nothing is runnable, pending or timed.\n{waits}", run=run.id
            )

    def is_overdue(self) -> bool:
        now = real.monotonic()
        if self._inbox and self._inbox[0][0] < now - _OVERDUE_ANSWER:
            return True
        timers = self._run.scheduler.timers
        timer = timers.earliest()
        return timer is not None and timer.deadline - timers.shift < now - _OVERDUE_TIMER

    def switches(self, task: Task, at: str, site: Site, ordinal: int) -> bool:
        return False

    def wants_baton(self) -> bool:
        return bool(self._run.scheduler.ready or self._inbox)

    def woken(self, task: Task, fire: Callable[[], None]) -> None:
        def deliver() -> None:
            fix = "share no lock, event, queue or channel with a tool's body, and do I/O inside tools"
            if not self._run.scheduler.over and not self._run.has_leaked:
                self._run.warn_of(task, "leak", f"something outside the run woke task {task.path}; {fix}")
            fire()

        self._post(Admission("wake", task, {}, deliver))

    def interrupted(self, task: Task, error: BaseException) -> None:
        fire = functools.partial(self._run.scheduler.main.interrupt, error)
        self._post(Admission("wake", task, {"error": self._run.loggable(error)}, fire, durable=True))

    def signalled(self, number: int) -> None:
        main = self._run.scheduler.main
        self._post(
            Admission("wake", main.task, {"signal": number}, lambda: main.handle_signal(number), durable=True)
        )

    def leaking(self, task: Task, what: str, fix: str) -> None:
        pass

    def about_to_print(self) -> None:
        pass

    def printed(self, writer: Printer, text: str) -> None:
        pass

    def ended(self, data: Mapping[str, Any], error: BaseException | None) -> None:
        self._run.scheduler.end()
        # Threads that live on are still owed their answers.
        while self._inbox:
            self._post(self._inbox.popleft()[1])
