"""A process with the agent's libraries loaded, which runs each schedule in a fork of itself."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Self

from redrive.engine.explore.job import Hooks, Job, Outcome, SchedulePlan
from redrive.engine.explore.schedule import Schedule
from redrive.engine.processes.child import Child, end_with_all_forks, leave
from redrive.engine.program.replay_setup import ReplaySetup
from redrive.engine.run import project
from redrive.scheduler import real
from redrive.store.errors import RedriveError


def _drive(job: Job, plan: SchedulePlan, pipe: Connection) -> Outcome:
    outcome = Schedule(job, plan, lambda message: leave(pipe, message)).drive()
    pipe.send(outcome)
    return outcome


def _outcome_from(child: Child, seconds: float) -> Outcome:
    try:
        outcome: Outcome = child.receive(seconds)
    except TimeoutError:
        return Outcome(unanswered="an end: it went on computing, or blocked in native code")
    except (EOFError, ConnectionError):
        return Outcome(unanswered="an end: its process died")
    return outcome


class Forks:
    def __init__(self, job: Job, jobs: int, prepare: Callable[[Connection], bool]) -> None:
        self._server = Child(lambda pipe: _serve(job, jobs, pipe) if prepare(pipe) else None)
        self.patience = 60.0

    @classmethod
    def after_importing(cls, job: Job, jobs: int, modules: Sequence[str]) -> Self:
        def prepare(pipe: Connection) -> bool:
            preload(job.stage, job.hooks, modules)
            return True

        return cls(job, jobs, prepare)

    @classmethod
    def after_running(cls, job: Job, jobs: int, plan: SchedulePlan, seconds: float) -> tuple[Self, Outcome]:
        """A run also fills the libraries' caches. It serves only if that run ends by itself."""

        def prepare(pipe: Connection) -> bool:
            before = set(sys.modules)
            outcome = _drive(job, plan, pipe)
            for name in project.loaded_files().keys() - before:
                del sys.modules[name]
            return outcome.has_ended

        forks = cls(job, jobs, prepare)
        try:
            return forks, _outcome_from(forks._server, seconds)
        except BaseException:
            forks.close()
            raise

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]:
        try:
            self._server.pipe.send((plans, self.patience))
            outcomes: list[Outcome] = self._server.receive()
        except (EOFError, ConnectionError):
            raise RedriveError("The process that runs the schedules has died.") from None
        return outcomes

    def close(self) -> None:
        self._server.close()


def preload(stage: ReplaySetup, hooks: Hooks, modules: Sequence[str]) -> None:
    own = {name.partition(".")[0] for name in stage.recording.sources}
    with hooks():
        for name in modules:
            top = name.partition(".")[0]
            if top not in own and name not in sys.modules:
                with contextlib.suppress(Exception, SystemExit):
                    if (file := project.installed_file(top)) and not project.is_project_file(file):
                        importlib.import_module(name)


def _serve(job: Job, jobs: int, pipe: Connection) -> None:
    gc.collect()
    # Or the collector would touch, and so copy, every page in every fork.
    gc.freeze()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            plans, patience = pipe.recv()
            pipe.send(_run_all(job, jobs, plans, patience, pipe))
    end_with_all_forks()


def _run_all(
    job: Job, jobs: int, plans: Sequence[SchedulePlan], patience: float, asker: Connection
) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    running: dict[int, tuple[Child, float]] = {}
    done: list[Child] = []
    while len(outcomes) < len(plans):
        while len(running) < jobs and (number := len(outcomes) + len(running)) < len(plans):
            child = Child(lambda pipe: _drive(job, plans[number], pipe), is_first=False)  # noqa: B023
            running[number] = child, real.monotonic() + patience
        # Only now, so that the next schedule does not wait for the last one's memory to be freed.
        while done:
            done.pop().close()
        soonest = min(deadline for _, deadline in running.values())
        ready = wait([asker, *(child.pipe for child, _ in running.values())], soonest - real.monotonic())
        if asker in ready:
            raise EOFError
        for number, (child, deadline) in list(running.items()):
            if child.pipe in ready or deadline <= real.monotonic():
                outcomes[number] = _outcome_from(child, 0)
                done.append(running.pop(number)[0])
    for child in done:
        child.close()
    return [outcomes[number] for number in range(len(plans))]
