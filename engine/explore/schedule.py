"""Drives one schedule and judges it, in a process that has no other use."""

import hashlib
import logging
import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import attrs

from redrive.engine.explore import failures, strategies
from redrive.engine.explore.failures import Failure
from redrive.engine.explore.job import Job, Outcome, SchedulePlan, Survey
from redrive.engine.explore.source import Exploring
from redrive.engine.explore.strategies import Sampling
from redrive.engine.guard import notices
from redrive.engine.logs.history import Run
from redrive.engine.program import process_state, user_code
from redrive.engine.replayer import replay_startup
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.sources.reorder.choices import FAULTS, GivenDepartures, Strategy, Way
from redrive.engine.sources.replay.verdict_builder import judge_reads
from redrive.scheduler.origins import loaded_files
from redrive.scheduler.task import acting_as
from redrive.store import codec
from redrive.store.errors import RedriveError
from redrive.store.events import Event, FunctionEntry, ModuleEntry
from redrive.store.memory import MemoryLog


class Finding(Exception):
    """The ending of a saved schedule that the agent itself did not raise."""


class Schedule:
    """One re-drive of the agent in the order that a `SchedulePlan` describes."""

    def __init__(
        self, job: Job, plan: SchedulePlan, leave: Callable[[Outcome | RedriveError], NoReturn]
    ) -> None:
        """An agent that cannot go on is not unwound: `leave` reports, and ends the process."""
        self._job, self._plan, self._leave = job, plan, leave
        survey = plan.survey or Survey()
        strategy: Strategy = GivenDepartures(plan.departures, sees_all=bool(plan.branches))
        if plan.policy:
            strategy = Sampling(plan.policy, plan.seed, survey.counts)
        self._source = Exploring(job, plan, strategy, self._halt)
        self._run = ActiveRun(self._source, self._source, job.setup.secrets)
        self._source.pending.shielded |= survey.shielded
        self._source.contention.known, self._source.contention.named = survey.contended, job.rules.preempt_in
        self._log = _Log(job.setup.recording.id)
        self._strays: list[BaseException] = []
        self._excused = survey.excused

    def drive(self) -> Outcome:
        job, run = self._job, self._run
        run.journal.open(self._log, dict(job.setup.recording.start.data))
        with job.hooks(), job.setup.set_for(run, replay_startup) as agent:
            ending = self._watching_for_strays(lambda: run.drive(agent))
            if run.journal.gap is not None:
                return self._outcome(f"a log for what a fake returned: {run.journal.gap}")
            return attrs.evolve(self._outcome(self._judge(ending)), has_ended=True)

    def _watching_for_strays(self, drive: Callable[[], Answer]) -> Answer:
        """Collects the exceptions that Python only prints: a thread's, or an unawaited task's."""

        def keep(record: logging.LogRecord) -> bool:
            if "never retrieved" in str(record.msg) and record.exc_info and record.exc_info[1]:
                self._strays.append(record.exc_info[1])
            return True

        failed: list[weakref.ref[Any]] = []
        self._run.scheduler.on_uncaught = self._strays.append
        self._run.scheduler.on_failed_task = lambda task: failed.append(weakref.ref(task))
        logger = logging.getLogger("asyncio")
        logger.addFilter(keep)
        try:
            return drive()
        finally:
            # asyncio tells of a task only as it is freed, which one that is still held has not been.
            held = [each() for each in failed]
            logger.removeFilter(keep)
            self._strays += [task._exception for task in held if task and task._log_traceback]

    def _stray(self) -> Failure | None:
        had = {"SystemExit"} | (set() if self._job.rules.strict else self._job.calls.errors)
        return next((Failure.of_error(each) for each in self._strays if type(each).__name__ not in had), None)

    def _judge(self, ending: Answer) -> Failure | None:
        """An exception that follows a different write may be its stand-in's doing, so the write is told."""
        rules, recording = self._job.rules, self._job.setup.recording
        if objection := self._objection():
            return objection
        odd = self._odd_write()
        timed_out = any(each.way is Way.TIMEOUT for each in self._source.chooser.taken)
        end = None if rules.strict else recording.end
        failure = self._stray() or failures.new_error(ending.error, end, timed_out=timed_out)
        if failure:
            return odd or (
                None if failure.kind == failures.UNHANDLED_FAULT and rules.excuses_faults else failure
            )
        if self._run.is_hosted and ending.error is None:
            drawn = self._source.matcher.drawn
            failure = failures.other_response(
                list(recording.events()), self._log.kept, self._job.calls, drawn
            )
        if failure is None and rules.same_outcome:
            is_script = not isinstance(recording.start.entry, FunctionEntry)
            failure = failures.other_outcome(
                recording.log.events(),
                self._log.kept,
                self._job.calls,
                self._source.matcher.drawn,
                is_script=is_script,
            )
        if failure is None and (check := self._check()):
            failure = failures.failed_check(check, Run(recording.id, None, ending=ending, log=self._log))
        left = self._left_different()
        return failure or odd or left

    def _odd_write(self) -> Failure | None:
        odd = self._source.pending.odd_write
        return attrs.evolve(odd.failure, rests_on=odd.rests_on) if odd and odd.failure else None

    def _left_different(self) -> Failure | None:
        """How the writes of an agent that has ended fall short. The recorded order shows what to excuse."""
        pending, job = self._source.pending, self._job
        if not pending.has_guide:
            return None
        writes, files = pending.writes, pending.files
        found = [
            *writes.missing(),
            *writes.left_different(job.last_writes),
            *writes.files_left_different(job.disk.after, files.disk, files.logs),
            *writes.of_open_tools(job.open_writes, self._log.kept),
        ]
        if self._plan.survey is None:
            self._excused = frozenset(each for each in found if each.kind != "repeated write")
        return next((each for each in found if each not in self._excused), None)

    def _check(self) -> Callable[[Run], Any] | None:
        check = self._job.rules.check
        return user_code.function(check, "check") if isinstance(check, str) else check

    def _objection(self) -> Failure | None:
        """The failure if the check passes until a write that was not recorded, and not after."""
        odd, check = self._source.pending.odd_write, self._check()
        if odd is None or check is None:
            return None
        write, id, events = odd.call, self._log.id, self._log.kept
        before, after = (
            failures.failed_check(check, Run(id, None, log=MemoryLog(id, events[:end])))
            for end in (write.seq, write.seq + 1)
        )
        if before or after is None:
            return None
        detail = f"It objects to {write}, which the recording never made so ({write.site})"
        return attrs.evolve(after, details=[detail], rests_on=odd.rests_on)

    def _halt(self, why: Failure | str | RedriveError) -> NoReturn:
        with acting_as(None):
            try:
                self._leave(why if isinstance(why, RedriveError) else self._stopped(why))
            except RedriveError as error:
                self._leave(error)

    def _stopped(self, why: Failure | str) -> Outcome:
        run, job = self._run, self._job
        run.output.flush(whole=True)
        why = self._objection() or self._odd_write() or why
        if isinstance(why, str):
            return self._outcome(why)
        if why.kind == "deadlock":
            run.mark(run.scheduler.main.task, "deadlock", text="\n".join(f"  {line}" for line in why.details))
            if job.setup.recording.deadlock and not job.rules.strict:
                return self._outcome(self._stray())
        why = self._stray() or why
        error = run.loggable(Finding(why.error))
        run.journal.log("end", "main", {"outcome": "failed", "stopped": True, "error": error})
        return self._outcome(why)

    def _outcome(self, ending: Failure | str | None) -> Outcome:
        plan, source, chooser, setup = self._plan, self._source, self._source.chooser, self._job.setup
        if plan.survey is None:
            # A name that is wrong must be told even if no schedule would have come to it.
            self._check()
            _ = (fakes := self._job.fakes) and fakes.holder
        scrub = self._run.secrets.scrub_text
        if isinstance(ending, Failure):
            ending = attrs.evolve(ending, error=scrub(ending.error), details=list(map(scrub, ending.details)))
        return Outcome(
            failure=ending if isinstance(ending, Failure) else None,
            unanswered=ending if isinstance(ending, str) else None,
            departures=tuple(chooser.departures),
            digest=_digest(chooser.departures),
            answers_digest=_digest([each.label for each in chooser.taken if each.way is not Way.TURN]),
            assumed=tuple(source.matcher.assumed)[: ending.rests_on if isinstance(ending, Failure) else None],
            doubts=tuple(source.pending.doubts),
            question=source.pending.question if isinstance(ending, str) else None,
            branches=strategies.branches(chooser, plan.dearest, plan.branches) if plan.branches else [],
            survey=Survey(
                chooser.counts,
                frozenset(source.pending.shielded),
                tuple(source.pending.cut_short),
                self._excused,
                frozenset(call.name for call in source.pending.matches if call.behind),
                contended=source.contention.found,
            ),
            has_fault=any(each.way in FAULTS for each in chooser.taken),
            modules=list(sys.modules) if plan.survey is None else [],
            events=self._events() if plan.keeps_log else [],
            story=source.story or [],
            notes=(*filter(None, [judge_reads(setup.recording, setup.folder).note]), *notices.for_verdict()),
        )

    def _events(self) -> list[Event]:
        """The log, with a start that says what this process ran."""
        start, *rest = self._log.kept
        setup = self._job.setup
        if setup.options.as_recorded:
            sources = codec.encode(setup.recording.sources)
        else:
            files = loaded_files()
            for spec in (self._job.rules.check, self._job.rules.fakes):
                if isinstance(spec, str) and (name := spec.partition(":")[0]) not in setup.recording.sources:
                    files.pop(name, None)
            if isinstance(setup.recording.start.entry, ModuleEntry) and "__main__" in files:
                files[sys.modules["__main__"].__spec__.name] = files.pop("__main__")  # type: ignore[union-attr]
            sources = self._run.sources.add(files) or codec.encode({})
        data = {**start.data, **process_state.describe(), "sources": sources, "folder": setup.folder}
        data["entry"] = process_state.entry_as_run(setup.recording.start.entry)
        return [attrs.evolve(start, data=data), *rest]


def _digest(labels: object) -> bytes:
    return hashlib.sha256(repr(labels).encode()).digest()[:12]


class _Log(MemoryLog):
    """A schedule's log, without wakes. One comes from a finalizer, and comes again by itself in a replay."""

    def append(self, kind: str, task: str, time: float, data: dict[str, Any]) -> int:
        return len(self) - 1 if kind == "wake" else super().append(kind, task, time, data)
