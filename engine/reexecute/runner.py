"""Drives a rerun or a fork, and logs it as a new run."""

import shlex
from collections.abc import Iterator
from typing import Any

import attrs

from redrive.engine import recorder
from redrive.engine.child_inputs import changes
from redrive.engine.guard import notices
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.reexecute.offline_answers import of_prompts
from redrive.engine.reexecute.plan import RerunPlan
from redrive.engine.reexecute.rerun import Rerun
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.divergence import Diverged
from redrive.engine.secrets.logged.rescan import clear_in
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.disk import marks
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.runs import Store
from redrive.store.writing.amending import events_named


@attrs.frozen
class Made:
    id: str
    ending: Answer
    source: Rerun
    notes: list[str]
    # Whether the agent's code has changed since the recording.
    is_edited: bool


def rerun(log: Log, options: Options, plan: RerunPlan, store: Store, id: str | None) -> Made:
    """Raises `Diverged` if a fork strays before its point, and then keeps no run that reached nothing."""
    stage = ReplaySetup(log, attrs.evolve(options, todays_variables=True))
    if flaw := next((each for each in stage.recording.flaws if each.seq < plan.at), None):
        raise RedriveError(f"Run {log.id} cannot be forked after event {flaw.seq}: {flaw.data['text']}.")
    if signal := next((each for each in stage.recording.signals if each.seq < plan.at), None):
        what = "its client left" if "cancel" in signal.data else "it got a signal"
        raise RedriveError(f"Run {log.id} cannot be forked after event {signal.seq}, where {what}.")
    source = Rerun(stage, plan, VerdictBuilder(stage.recording, stage.changed, options.ref, strict=False))
    run = ActiveRun(source, source, stage.secrets, refuse_writes=True)
    writer = store.create(id, run.journal.fail)
    try:
        with stage.set_for(run) as agent:
            run.id = writer.id
            if not run.journal.open(writer, _start(run, stage, plan, store)):
                raise RedriveError(f"The new run cannot be logged: {run.journal.gap}")
            ending = run.drive(agent)
    finally:
        writer.close()
    if found := clear_in(log, run.secrets):
        warn(_to_scrub(log, options.ref, store, *found), run=log.id)
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    if isinstance(source.stop, Diverged | RedriveError):
        if not source.labels.counts["live"]:
            store.remove(writer.id)
        raise source.stop.with_traceback(None)
    return Made(writer.id, ending, source, list(_notes(run, stage, source, plan.at)), bool(stage.changed))


def _to_scrub(log: Log, ref: str, store: Store, seqs: list[int], places: list[str]) -> str:
    words = ["redrive", "scrub", log.id, "--store", str(store.path), *(f"--found={each}" for each in places)]
    fix = shlex.join(words)
    if not marks.is_in(store.path, log):
        importing = shlex.join(["redrive", "import", ref, "--store", str(store.path)])
        fix = f"{importing} && {fix}; then export it anew"
    return f"run {log.id} holds a credential in clear, in {events_named(seqs)}. To take it out: {fix}"


def _start(run: ActiveRun, stage: ReplaySetup, plan: RerunPlan, store: Store) -> dict[str, Any]:
    log = stage.recording.log
    old, entry = log.start.data, log.start.data["entry"]
    run.sources.go_on_from(stage.folder)
    options = recorder.Options(store, tags=old["tags"], capture=run.capture, seed=old["seed"])
    fresh = recorder.describe_start(run, entry, [], options)
    if "inputs" not in old:
        # Its recorded answers come with no digests either.
        del fresh["inputs"]
    parent = {"run": log.id, "head": log.head} | ({"at": plan.at} if plan.at else {})
    return fresh | {"args": old["args"], "loaded": old.get("loaded", []), "parent": parent}


def assumptions(source: Rerun) -> list[str]:
    assumed = (*source.matcher.assumed, *source.labels.written.assumed)
    return [*source.labels.not_sent, *(f"Assumed: {text}" for text in assumed)]


def _notes(run: ActiveRun, stage: ReplaySetup, source: Rerun, at: int) -> Iterator[str]:
    if changed := [*stage.changed, *source.reads.changed_files]:
        yield f"Changed since the recording: {', '.join(changed)}"
    yield from changes.notes(stage.recording, stage.folder, before=at)
    yield from (f"When recorded, {text}" for text in stage.recording.memory)
    yield from assumptions(source)
    yield from of_prompts(run)
    yield from source.labels.idle_options()
    for seq in source.labels.unused_edits:
        yield f"The call of event {seq} was not made this time, so its edit was not used."
    yield from (f"Not fully replayable: {text}" for text in run.flaws)
    if run.journal.gap is not None:
        yield f"The log has a gap: {run.journal.gap}"
    yield from notices.for_verdict()
