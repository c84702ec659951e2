"""Drives a run whose source is a log, and gives the verdict."""

import attrs

from redrive.engine.answers import Answer
from redrive.engine.divergence import Diverged, Stopped
from redrive.engine.guard import notices
from redrive.engine.run import ActiveRun
from redrive.engine.sources.judge import Judge
from redrive.engine.sources.recording import Recording
from redrive.engine.sources.replay import Replay
from redrive.engine.stage import Options, Stage
from redrive.store.log import Log


@attrs.frozen
class Verdict:
    recording: Recording
    judge: Judge
    ending: Answer
    # Apart from the judge's changed sources, since an edit that is not read excuses no other output.
    file_notes: list[str]

    def notes(self) -> list[str]:
        """What the user should know of a replay that held."""
        judge, recording = self.judge, self.recording
        notes = [f"Changed since the recording: {', '.join(judge.changed)}"] if judge.changed else []
        notes += [
            *self.file_notes,
            *judge.output_notes(),
            *filter(None, [judge.moved.note]),
            *(f"When recorded, {text}" for text in recording.memory),
            *(f"Not in the recording: {line}" for line in judge.unmatched_reads()),
            *filter(None, [judge.native_reads().note]),
            *notices.for_verdict(),
        ]
        if recording.deadlock:
            notes.append(f"The recording was in a deadlock:\n{recording.deadlock}")
        if judge.cut_short and not recording.end:
            gap = recording.log.gap
            unended = "is still being made" if recording.log.active else "is incomplete"
            why = unended if gap is None else "has a gap"
            notes.append(
                f"The recording {why}, and was replayed as far as it goes{f': {gap}' if gap else '.'}"
            )
        for call in recording.in_doubt:
            what = "write" if call.data["effect"] == "write" else "call"
            notes.append(
                f"In doubt: the {what} {call.data['name']} at event {call.seq} began, and has no result."
            )
        return notes


def replay(log: Log, options: Options) -> Verdict:
    stage = Stage(log, options)
    judge = Judge(stage.recording, stage.changed, options.ref, strict=options.strict)
    judge.folder = stage.folder
    judge.moved.folders = [stage.folder, stage.recording.start.data["folder"]]
    source = Replay(stage.recording, judge)
    run = ActiveRun(source, source, stage.secrets)
    with stage.set_for(run) as agent:
        ending = run.drive(agent)
    # Ctrl-C, or a closed pipe.
    if not isinstance(run.scheduler.stopped_by, Diverged | Stopped | None):
        raise run.scheduler.stopped_by
    # Ctrl-C that lands in the agent's own code looks like its error.
    if judge.divergence and isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    return Verdict(stage.recording, judge, ending, stage.file_notes)
