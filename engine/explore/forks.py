"""Runs an exploration's schedules in parallel, each in a fresh fork of a fork server."""

import functools
import gc
import random
import sys
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection
from typing import NoReturn, Self

from redrive.engine.explore.job import Job, Outcome, SchedulePlan
from redrive.engine.explore.schedule import Schedule
from redrive.engine.processes.child import exit_with, receive
from redrive.engine.processes.fork_server import Fork, ForkServer, serve
from redrive.scheduler import policies, real
from redrive.scheduler.origins import loaded_files
from redrive.store.errors import RedriveError

_DIED = Outcome(unanswered="an end: its process died")


class Forks:
    """A fork server for one exploration. It runs up to `jobs` schedules at once."""

    def __init__(self, server: ForkServer, jobs: int) -> None:
        self._server, self._jobs = server, jobs
        # The seconds that one schedule may take.
        self.patience = 60.0

    @classmethod
    def after_importing(cls, job: Job, jobs: int, modules: Sequence[str]) -> Self:
        """Starts a server that imports the libraries among `modules`, and runs nothing of the agent."""
        server = ForkServer(functools.partial(_serve, job))
        server.load(modules)
        return cls(server, jobs)

    @classmethod
    def after_running(cls, job: Job, jobs: int, plan: SchedulePlan, seconds: float) -> tuple[Self, Outcome]:
        """Starts a server that first runs `plan` itself, which also fills the libraries' caches.

        The server can be used only if the agent ended by itself in that run.
        """

        def main(pipe: Connection) -> None:
            before = set(sys.modules)
            if _drive(job, pipe, plan).has_ended:
                for name in loaded_files().keys() - before:
                    del sys.modules[name]
                _serve(job, pipe)

        server = ForkServer(main)
        try:
            return cls(server, jobs), _outcome_from(server.pipe, seconds)
        except BaseException:
            server.close()
            raise

    def run(self, plans: Sequence[SchedulePlan]) -> list[Outcome]:
        return list(self.one_by_one(plans))

    def one_by_one(self, plans: Sequence[SchedulePlan]) -> Generator[Outcome, None, None]:
        """The outcomes in the order of `plans`, each as soon as it is known. Closing it ends the rest."""
        outcomes: dict[int, Outcome] = {}
        given = 0
        # Each fork's place in `plans`, and its deadline.
        running: dict[Fork, tuple[int, float]] = {}
        try:
            while len(outcomes) < len(plans):
                while len(running) < self._jobs and (number := len(outcomes) + len(running)) < len(plans):
                    running[self._server.fork(plans[number])] = number, real.monotonic() + self.patience
                soonest = min(deadline for _, deadline in running.values())
                ready = self._server.wait(running, soonest - real.monotonic())
                for fork, (number, deadline) in list(running.items()):
                    if fork in ready or deadline <= real.monotonic():
                        outcomes[number] = _outcome_from(fork.pipe, 0)
                        if outcomes[number] is _DIED:
                            # This raises if the server died, and not the schedule.
                            fork.exit_code()
                        fork.close()
                        del running[fork]
                while given in outcomes:
                    yield outcomes[given]
                    given += 1
        except GeneratorExit:
            for fork in running:
                fork.close()
            raise
        except (EOFError, ConnectionError):
            raise RedriveError("The process that runs the schedules has died.") from None
        finally:
            # After an error, the server is about to be closed, and these with it.
            for fork in running:
                fork.pipe.close()

    def close(self) -> None:
        self._server.close()


def _serve(job: Job, pipe: Connection) -> NoReturn:
    # Building a policy imports it, which each fork would otherwise do.
    for name in policies.SEEDED:
        policies.build(name, random.Random(0), 1)
    gc.collect()
    serve(pipe, job.setup, job.hooks, functools.partial(_drive, job))


def _drive(job: Job, pipe: Connection, plan: SchedulePlan) -> Outcome:
    outcome = Schedule(job, plan, functools.partial(exit_with, pipe)).drive()
    pipe.send(outcome)
    return outcome


def _outcome_from(pipe: Connection, seconds: float) -> Outcome:
    try:
        outcome: Outcome = receive(pipe, seconds)
    except TimeoutError:
        return Outcome(unanswered="an end: it went on computing, or blocked in native code")
    except (EOFError, ConnectionError):
        return _DIED
    return outcome
