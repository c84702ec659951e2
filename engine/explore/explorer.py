"""One whole exploration: runs the recorded order, searches, and then shrinks and saves each failure."""

import contextlib
import math
from collections.abc import Callable, Generator, Iterator, Sequence

import attrs

from redrive.engine.explore import findings, preempting, reach
from redrive.engine.explore.failures import UNHANDLED_FAULT, Failure
from redrive.engine.explore.forks import Forks
from redrive.engine.explore.job import Job, Outcome, SchedulePlan, Survey
from redrive.engine.explore.live_models import LiveModels
from redrive.engine.explore.report import Exploration, Finding
from redrive.engine.explore.search import Budget, FoundFailure, Runner, Search, Tally
from redrive.engine.explore.shrinking import shrink
from redrive.engine.explore.story import tell
from redrive.engine.sources.reorder.choices import Departure
from redrive.scheduler import real
from redrive.store.errors import RedriveError
from redrive.store.events import Event
from redrive.store.runs import Store

# Seconds for the recorded order, imports and all. Any other schedule gets ten times what that took.
_FIRST_PATIENCE, _LEAST_PATIENCE = 600.0, 20.0
_MOST_NOTES = 3
# With more than this share unanswered, the rest say too little.
_MOST_UNANSWERED = 0.1


@attrs.frozen
class Explorer:
    """Explores one recording. `explore` does it all, and returns the report."""

    job: Job
    budget: Budget
    jobs: int
    store: Store
    # For the first finding. Further ones get -2, -3 and so on after it.
    id: str | None = None
    # A finding's order, to be tried first.
    saved: tuple[Departure, ...] = ()
    # Is called after each round of schedules, and says whether to go on.
    progress: Callable[[Tally], bool] = lambda tally: True
    # Runs the search's schedules elsewhere. Findings are still shrunk here.
    cluster: Runner | None = None
    live: LiveModels | None = None

    def explore(self) -> Exploration:
        self._check_recording()
        with self.forks() as (forks, recorded):
            self._check_recorded_order(recorded)
            not_loaded = preempting.names_not_loaded(self.job.rules, recorded.modules)
            if self.live and recorded.unanswered:
                plan = SchedulePlan(branches=self.budget.runs)
                [recorded] = self._with_replies(forks).run([plan])
            search = Search(self._with_replies(self.cluster or forks), self.budget, recorded.survey)
            search.begin(recorded, self.saved)
            search.go_on(self.progress)
            tally = search.tally
            found, notes = self._to_report(tally)
            made = [self._finding(forks, recorded, each, number) for number, each in enumerate(found, 1)]
        unseen = [*reach.unseen(self.job, recorded.survey), *not_loaded, *list(tally.doubts)[:_MOST_NOTES]]
        covered = -1 if unseen or tally.assumed else search.covered()
        unanswered = tally.unanswered.total()
        verdict = "exhausted" if covered >= self.budget.bound else "not_found"
        if recorded.unanswered or unanswered > tally.explored * _MOST_UNANSWERED:
            verdict = "inconclusive"
        notes += [f"Not explored: {text}" for text in (*unseen, *reach.inside_clients(self.job))]
        return Exploration(
            run=self.job.setup.recording.id,
            verdict="failed" if made else verdict,
            explored=tally.explored,
            distinct=len(tally.distinct),
            unanswered=unanswered,
            lacking=dict(tally.unanswered.most_common()),
            assumed=tally.assumed,
            assumptions=dict(tally.assumptions.most_common()),
            tokens=self.live.tokens if self.live else 0,
            seed=self.budget.seed,
            bound=None if covered == math.inf else int(covered),
            failures=made,
            notes=[*notes, *self._notes(), *list(tally.notes)[: 2 * _MOST_NOTES]],
        )

    def _with_replies(self, runner: Runner) -> Runner:
        return _AskingRunner(runner, self.live) if self.live else runner

    def _to_report(self, tally: Tally) -> tuple[list[FoundFailure], list[str]]:
        """The failures to report, and notes. An agent that copes with some faults may pass others on."""
        found = dict(tally.found)
        passed_on = found.pop(Failure(UNHANDLED_FAULT, "", ""), None)
        others = sorted(found.values(), key=lambda each: bool(each.outcome.assumed))
        others = others[:1] if self.budget.first else others
        if passed_on is None:
            return others, []
        if self.job.rules.strict or not tally.survives:
            return [*others, passed_on], []
        assert passed_on.outcome.failure
        error = passed_on.outcome.failure.error
        return others, [f"{passed_on.times:,} passed on a fault, which fails only with --strict: {error}"]

    def _check_recording(self) -> None:
        recording = self.job.setup.recording
        if recording.flaws:
            raise RedriveError(f"Run {recording.id} cannot be explored: {recording.flaws[0].text}.")
        if recording.log.gap is not None:
            raise RedriveError(f"Run {recording.id} cannot be explored: it has a gap: {recording.log.gap}")
        if self.job.rules.same_outcome and (recording.end is None or recording.end.stopped):
            raise RedriveError(f"Run {recording.id} did not end, so --same-outcome has nothing to compare.")

    def _check_recorded_order(self, recorded: Outcome) -> None:
        """If a tool's changes to memory are missed, every schedule fails, and none for its order."""
        recording = self.job.setup.recording
        if recording.memory and (recorded.failure or recorded.unanswered) and not self.job.setup.changed:
            raise RedriveError(f"Run {recording.id} cannot be explored: {recording.memory[0]}.")

    def _notes(self) -> Iterator[str]:
        setup, recording = self.job.setup, self.job.setup.recording
        if setup.changed:
            yield f"Changed since the recording: {', '.join(setup.changed)}"
        yield from setup.file_notes
        if recording.end and recording.end.outcome == "failed" and not self.job.rules.strict:
            yield "The recording itself failed. Its own exception counts only with --strict."
        if self.live and not self.live.may_ask:
            yield "The tokens for the live model ran out, and recorded replies stood in from then on."

    @contextlib.contextmanager
    def forks(self) -> Iterator[tuple[Forks, Outcome]]:
        """Runs the recorded order, and gives its outcome and a fork server for the other schedules.

        That is the process which ran it, if the order comes out the same in a fork of it, and else a fresh
        one.
        """
        job, began = self.job, real.monotonic()
        forks, recorded = Forks.after_running(
            job, self.jobs, SchedulePlan(branches=self.budget.runs), _FIRST_PATIENCE
        )
        try:
            forks.patience = patience = max(10 * (real.monotonic() - began), _LEAST_PATIENCE)
            again = SchedulePlan(survey=recorded.survey, branches=self.budget.runs)
            warm = forks.run([again])[0] if recorded.has_ended and job.setup.is_fresh else None
            if warm and _gist(warm) == _gist(recorded):
                recorded = attrs.evolve(warm, modules=recorded.modules, notes=recorded.notes)
            else:
                forks.close()
                forks = Forks.after_importing(job, self.jobs, recorded.modules)
                forks.patience = patience
                # A library that drew entropy at import may draw it anew in a fork, as bson does.
                may_draw = warm and job.setup.recording.imports.has_entropy()
                if may_draw and _gist(forks.run([again])[0]) != _gist(recorded):
                    forks.close()
                    forks = Forks.after_importing(job, self.jobs, ())
                    forks.patience = patience
            yield forks, recorded
        finally:
            forks.close()

    def _finding(self, forks: Forks, recorded: Outcome, found: FoundFailure, number: int) -> Finding:
        survey = recorded.survey
        shrunk = shrink(self._with_replies(forks), survey, found.outcome)
        kept, events, doubt = self._confirmed(forks, survey, shrunk)
        [passing] = self._with_replies(forks).run([SchedulePlan(survey=survey, keeps_log=True)])
        assert kept.failure
        id = self.id and (self.id if number == 1 else f"{self.id}-{number}")
        story = tell(passing.events, events, kept.story)
        return Finding(
            run=findings.save(self.store, self.job, events, id),
            error=kept.failure.error,
            found_after=found.after,
            kind=kept.failure.kind,
            details=list(kept.failure.details),
            schedules=found.times,
            departures=story.departures,
            orders=story.orders,
            assumed=list(kept.assumed),
            unconfirmed=doubt,
        )

    def _confirmed(
        self, forks: Forks, survey: Survey, shrunk: Outcome
    ) -> tuple[Outcome, list[Event], str | None]:
        """Runs a failing schedule for its log, and says why that does not replay, if it does not.

        It tries a fork whose caches are full, and then one whose caches are not.
        """
        job, plan = self.job, SchedulePlan(shrunk.departures, survey=survey, keeps_log=True)
        best: tuple[Outcome, list[Event], str | None] | None = None
        with contextlib.closing(Forks.after_importing(job, 1, ())) as cold:
            cold.patience = forks.patience
            for each in (forks, cold):
                [kept] = self._with_replies(each).run([plan])
                if kept.failure == shrunk.failure:
                    events = findings.as_run(job, kept)
                    best = kept, events, findings.divergence_of(job, events, forks.patience)
                    if best[2] is None:
                        break
        if best is None:
            assert shrunk.failure
            raise RedriveError(
                "A schedule failed once and not again, so the agent depends on something unrecorded "
                f"(try redrive doctor): {shrunk.failure.error}"
            )
        return best


@attrs.frozen
class _AskingRunner:
    """Runs a schedule again each time that it stops at a question for the live model."""

    runner: Runner
    live: LiveModels

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        live, left = self.live, list(range(len(plans)))
        while left:
            told = [attrs.evolve(plans[at], replies=dict(live.replies), may_ask=live.may_ask) for at in left]
            outcomes |= dict(zip(left, self.runner.run(told), strict=True))
            left = [at for at in left if outcomes[at].question]
            for question in filter(None, (outcomes[at].question for at in left)):
                live.learn(question)
        return [outcomes[at] for at in range(len(plans))]

    def one_by_one(self, plans: Sequence[SchedulePlan]) -> Generator[Outcome, None, None]:
        """So that no tokens are spent on a schedule that turns out not to be wanted."""
        for plan in plans:
            yield from self.run([plan])


def _gist(outcome: Outcome) -> tuple[object, ...]:
    return outcome.failure, outcome.unanswered, outcome.answers_digest
