"""`redrive.explore`: checks its options, and builds the job for a recorded run or for a function."""

import contextlib
import functools
import os
import random
from collections.abc import Callable, Iterable
from typing import Any, Literal

import attrs

from redrive._api.record import stop_if_loading
from redrive._api.replay import Ref, find
from redrive._hooks import hooks
from redrive._settings import StorePath, as_list, settings
from redrive._workers.executors import executor_for
from redrive._workers.schedules import ClusterRunner
from redrive.engine import recorder
from redrive.engine.explore import findings
from redrive.engine.explore.explorer import Explorer
from redrive.engine.explore.forks import Forks
from redrive.engine.explore.job import Job, Rules, SchedulePlan
from redrive.engine.explore.live_models import LiveModels
from redrive.engine.explore.report import Exploration
from redrive.engine.explore.search import Budget, Tally
from redrive.engine.logs.history import Run
from redrive.engine.processes.interpreters import usable_processors
from redrive.engine.program import entry
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.scheduler.policies import EXPLORE_POLICIES
from redrive.scheduler.task import acting_as
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.memory import MemoryLog
from redrive.store.runs import Store


def explore(
    run: Ref | Callable[[], Any],
    /,
    *,
    store: StorePath = None,
    runs: int = 1000,
    seed: int | None = None,
    policy: str = "mixed",
    bound: int = 3,
    first: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    check: str | Callable[[Run], Any] | None = None,
    same_outcome: bool = False,
    strict: bool = False,
    faults: bool = False,
    preempt: bool = False,
    preempt_in: Iterable[str] = (),
    fakes: object = None,
    ignore: Iterable[str] = (),
    answers_from: Iterable[Ref] = (),
    max_tokens: int = 0,
    agent: Callable[..., Any] | None = None,
    backend: Literal["trio", "asyncio"] | None = None,
    as_recorded: bool = False,
    trust: bool = False,
    id: str | None = None,
    secrets: Iterable[str] = (),
    _progress: Callable[[Tally], bool] = lambda tally: True,
) -> Exploration:
    """Re-drives a run's agent under other legal orders, touching nothing outside. Failures are saved as runs.

    In place of a run it takes a function with no arguments, whose calls `fakes` must all answer.
    With `max_tokens`, the live model answers new prompts until it has used so many.
    """
    stop_if_loading("explore")
    if policy not in EXPLORE_POLICIES:
        raise RedriveError(f"policy must be one of {', '.join(EXPLORE_POLICIES)}, not {policy!r}.")
    if runs < 1 or min(bound, max_tokens) < 0 or (jobs is not None and jobs < 1):
        raise RedriveError("runs and jobs must be at least 1, and bound and max_tokens at least 0.")
    with acting_as(None), contextlib.ExitStack() as stack:
        chosen = settings(store, secrets)
        if id is not None:
            chosen.store.check_free(id)
        libraries = tuple(as_list(preempt_in))
        rules = Rules(
            faults,
            preempt or bool(libraries),
            same_outcome,
            strict,
            check,
            fakes,
            preempt_in=libraries,
            ignore=tuple(as_list(ignore)),
        )
        options = Options(
            "",
            agent,
            as_recorded=as_recorded,
            trust=trust,
            secrets=chosen.secrets,
            owns_process=True,
            store=str(chosen.store.path),
        )
        if callable(run):
            job, saved = _job_for_function(run, backend, rules, options, chosen.store), ()
        else:
            found = find(run, store)
            assert found._store
            ref = os.fspath(found._ref)
            options = attrs.evolve(options, ref=quoted(ref, os.fspath(store) if store else None))
            log = stack.enter_context(found._open())
            rules = findings.with_saved_rules(rules, log)
            named = [answers_from] if isinstance(answers_from, str | os.PathLike | Run) else answers_from
            others = [stack.enter_context(find(each, store)._open()) for each in named]
            job, saved = _job_for_run(
                log, findings.open_parent(found._store, log, ref), others, rules, options, stack
            )
        budget = Budget(runs, random.randrange(1 << 30) if seed is None else seed, policy, bound, first)
        cluster = ClusterRunner(stack.enter_context(executor_for(jobs, ray)), job) if ray else None
        jobs = jobs or usable_processors()
        live = _live_models(job, max_tokens) if max_tokens else None
        return Explorer(job, budget, jobs, chosen.store, id, saved, _progress, cluster, live).explore()


def _live_models(job: Job, most_tokens: int) -> LiveModels:
    from redrive._api import live_model

    return LiveModels(functools.partial(live_model.ask, job.setup.secrets), most_tokens)


def _job_for_run(
    log: Log,
    parent: Log | None,
    others: list[Log],
    rules: Rules,
    options: Options,
    stack: contextlib.ExitStack,
) -> tuple[Job, Any]:
    """A finding's log stops at its failure, so its answers come from its parent, where that is at hand."""
    finding = log.start.finding
    if finding and parent:
        stack.enter_context(parent)
        return Job(ReplaySetup(parent, options), rules, hooks, others), findings.departures_of(finding)
    if finding:
        rules = attrs.evolve(rules, strict=True, same_outcome=False)
    return Job(ReplaySetup(log, options), rules, hooks, others), ()


def _job_for_function(
    agent: Callable[[], Any], backend: str | None, rules: Rules, options: Options, store: Store
) -> Job:
    """The first schedule, with its calls answered in the order they are made, stands for the recording."""
    rules, options = attrs.evolve(rules, strict=True), attrs.evolve(options, agent=agent)
    described = entry.describe(agent, backend, "")
    blank = recorder.blank_log(described, recorder.Options(store, secrets=options.secrets, seed=""))
    job = Job(ReplaySetup(blank, options), attrs.evolve(rules, same_outcome=False), hooks, fakes_first=True)
    with contextlib.closing(Forks.after_importing(job, 1, ())) as forks:
        [first] = forks.run([SchedulePlan(keeps_log=True)])
    if first.unanswered:
        why = f"{entry.name_of(agent)} cannot be explored: no fake gives {first.unanswered}."
        raise RedriveError("\n  ".join([why, *first.notes]))
    return Job(ReplaySetup(MemoryLog(blank.id, first.events), options), rules, hooks, fakes_first=True)
