"""Drives a run whose source is a log, and gives the verdict."""

from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.divergence import Diverged, Stopped
from redrive.engine.sources.replay.source import Replay
from redrive.engine.sources.replay.verdict import Verdict
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.log import Log


def replay(log: Log, options: Options) -> Verdict:
    setup = ReplaySetup(log, options)
    judge = VerdictBuilder(setup.recording, setup.changed, options.ref, strict=options.strict)
    judge.folder = setup.folder
    judge.moved.folders = [setup.folder, setup.recording.start.folder]
    source = Replay(setup.recording, judge)
    run = ActiveRun(source, source, setup.secrets)
    with setup.set_for(run) as agent:
        ending = run.drive(agent)
    # Ctrl-C, or a closed pipe.
    if not isinstance(run.scheduler.stopped_by, Diverged | Stopped | None):
        raise run.scheduler.stopped_by
    # Ctrl-C that lands in the agent's own code looks like its error.
    if judge.divergence and isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    judge.conclude(run.scheduler.stopped_by)
    return Verdict(setup.recording, judge, ending, setup.file_notes)
