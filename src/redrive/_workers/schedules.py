"""Runs an exploration's schedules on a cluster."""

import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterator, Sequence

import attrs

from redrive._hooks import hooks
from redrive._workers import transfer
from redrive._workers.executors import Executor, as_they_end
from redrive._workers.service import Service
from redrive.engine.explore.explorer import Explorer
from redrive.engine.explore.job import Job, Outcome, Rules, SchedulePlan
from redrive.engine.explore.search import Budget
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.store.bundle import open_bundle
from redrive.store.errors import RedriveError
from redrive.store.runs import Store


class ClusterRunner:
    """Shares each round of schedules out among an executor's processes. Each keeps its own fork server."""

    def __init__(self, executor: Executor, job: Job) -> None:
        setup, rules = job.setup, job.rules
        if setup.options.agent or not all(
            isinstance(each, str | None) for each in (rules.check, rules.fakes)
        ):
            raise RedriveError(
                "Only names travel to a cluster: give a recorded run, and name its check and fakes."
            )
        log = setup.recording.log
        trust = setup.options.trust or not log.imported
        options = attrs.evolve(setup.options, trust=trust, owns_process=True, store=".")
        open = functools.partial(
            _forks, [transfer.packed(each) for each in (log, *job.other_logs)], options, rules
        )
        self._executor = executor
        self._service = Service(
            open, setup.folder, transfer.environment_for(setup.recording), os.urandom(8).hex()
        )

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]:
        size = -(-len(plans) // self._executor.slots)
        work = [(at, self._service, plans[at : at + size]) for at in range(0, len(plans), size)]
        done = sorted(as_they_end(self._executor, work), key=lambda each: each[0])
        return [outcome for _, future in done for outcome in future.result()]

    def one_by_one(self, plans: Sequence[SchedulePlan]) -> Generator[Outcome, None, None]:
        yield from self.run(plans)


@contextlib.contextmanager
def _forks(
    bundles: list[bytes], options: Options, rules: Rules
) -> Iterator[Callable[[Sequence[SchedulePlan]], list[Outcome]]]:
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(transfer.unpacked(each)) for each in bundles]
        log, *others = (stack.enter_context(open_bundle(each)) for each in files)
        job = Job(ReplaySetup(log, options), rules, hooks, others)
        with Explorer(job, Budget(), 1, Store(files[0].parent)).forks() as (forks, _):
            yield forks.run
