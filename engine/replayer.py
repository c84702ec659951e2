"""Drives a run whose source is a log, and gives the verdict that the command line, Python and pytest show."""

import attrs

from redrive.engine.events.wording import count
from redrive.engine.guard import notices
from redrive.engine.logs.recording import Recording
from redrive.engine.program.hosting import Drive
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import Diverged, Stopped, error_summary
from redrive.engine.sources.replay.source import Replay
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.errors import RedriveError
from redrive.store.log import Log


@attrs.frozen
class Verdict:
    """How a replay went. `str()` gives the report."""

    recording: Recording
    verdict_builder: VerdictBuilder
    ending: Answer
    # Apart from the builder's changed sources, since an edit that is not read excuses no other output.
    file_notes: list[str]

    @property
    def failure(self) -> Diverged | None:
        """Why the replay does not pass: it strayed, or it could check only part of the run."""
        return self.verdict_builder.divergence

    def __str__(self) -> str:
        if self.failure:
            return str(self.failure)
        recording, end = self.recording, self.recording.end
        is_whole = not (self.verdict_builder.cut_short or self.verdict_builder.unlogged or recording.memory)
        how = "faithfully" if is_whole else "as far as its log goes"
        words = f"run {recording.id} replayed {how}: {count(len(recording.log), 'event')}"
        if end and end.outcome == "failed" and end.error:
            words += f", and the same failure ({error_summary(end.error)})"
        elif end and end.outcome == "disconnected":
            words += ", until its client left"
        return "\n".join([f"{words}.", *(f"  {line}" for note in self.notes() for line in note.split("\n"))])

    def notes(self) -> list[str]:
        """What the user should know of a replay that held."""
        verdict_builder, recording = self.verdict_builder, self.recording
        notes = (
            [f"Changed since the recording: {', '.join(verdict_builder.changed)}"]
            if verdict_builder.changed
            else []
        )
        notes += [
            *self.file_notes,
            *verdict_builder.output_notes(),
            *filter(None, [verdict_builder.moved.note]),
            *(f"When recorded, {text}" for text in recording.memory),
            *(f"Not checked: {text}" for text in (*recording.unchecked, *verdict_builder.unlogged)),
            *(f"Not in the recording: {line}" for line in verdict_builder.unmatched_reads()),
            *filter(None, [verdict_builder.native_reads().note]),
            *notices.for_verdict(),
        ]
        if recording.deadlock:
            notes.append(f"The recording was in a deadlock:\n{recording.deadlock}")
        if verdict_builder.cut_short and recording.log.gap is None:
            why = "was stopped" if recording.end else "is still being made" if recording.log.active else None
            notes.append(f"The recording {why or 'is incomplete'}, and was replayed as far as it goes.")
            if verdict_builder.past_the_end:
                notes.append(
                    f"Not checked: {verdict_builder.past_the_end}, and whatever else lies past the log's end"
                )
        for call in recording.in_doubt:
            what = "write" if call.effect == "write" else "call"
            notes.append(f"In doubt: the {what} {call.name} at event {call.seq} began, and has no result.")
        return notes


class StartupStrayed(RedriveError):
    """A run cannot be re-driven, since the replay of its start-up does not pass."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(f"Its start-up does not replay. {verdict}")
        self.verdict = verdict


def replay(log: Log, options: Options) -> Verdict:
    setup = ReplaySetup(log, options)
    run, verdict_builder = _new_run(setup)
    try:
        with setup.set_for(run, replay_startup) as agent:
            ending = run.drive(agent)
    except StartupStrayed as strayed:
        report = f"Run {log.id} was not replayed. {strayed}"
        verdict_builder.divergence = Diverged(report, log.id, 0, "main")
        return Verdict(setup.recording, verdict_builder, strayed.verdict.ending, [])
    return _judged(setup, run, verdict_builder, ending)


def replay_startup(setup: ReplaySetup, drive: Drive) -> None:
    """The `Follow` of a run that makes no live call."""
    run, verdict_builder = _new_run(setup)
    verdict_builder.can_fork = False
    setup.prepare(run)
    if (verdict := _judged(setup, run, verdict_builder, drive(run))).failure:
        raise StartupStrayed(verdict)


def _new_run(setup: ReplaySetup) -> tuple[ActiveRun, VerdictBuilder]:
    options = setup.options
    verdict_builder = VerdictBuilder(setup.recording, setup.changed, options.ref, strict=options.strict)
    verdict_builder.folder = setup.folder
    verdict_builder.moved.folders = [setup.folder, setup.recording.start.folder]
    source = Replay(setup.recording, verdict_builder)
    return ActiveRun(source, source, setup.secrets), verdict_builder


def _judged(setup: ReplaySetup, run: ActiveRun, verdict_builder: VerdictBuilder, ending: Answer) -> Verdict:
    # Ctrl-C, or a closed pipe.
    if not isinstance(run.scheduler.stopped_by, Diverged | Stopped | None):
        raise run.scheduler.stopped_by
    # Ctrl-C that lands in the agent's own code looks like its error.
    if verdict_builder.divergence and isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    verdict_builder.conclude(run.scheduler.stopped_by)
    return Verdict(setup.recording, verdict_builder, ending, setup.file_notes)
