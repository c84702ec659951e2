"""The places at which an explored thread may be made to let others run."""

from collections.abc import Callable

from redrive.engine.explore.job import Job
from redrive.engine.run.sites import Site
from redrive.engine.run.source import Switches
from redrive.scheduler.preemption.switches import BYTECODE, LOCK
from redrive.scheduler.task import Task


def switches_for(job: Job, decide: Callable[[Task, str, Site, int], bool]) -> Switches:
    preempts = [BYTECODE] if job.rules.preempt else []
    return Switches(job.setup.recording.switches_at.union([LOCK], preempts), decide)
