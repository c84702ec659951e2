"""Drives a rerun or a fork, and logs it as a new run."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

import attrs

from redrive.engine import recorder
from redrive.engine.child_inputs import changes
from redrive.engine.guard import notices
from redrive.engine.program import process_state
from redrive.engine.program.hosting import Drive
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.reexecute.plan import RerunPlan
from redrive.engine.reexecute.prefix import Prefix
from redrive.engine.reexecute.rerun_source import Rerun
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.diagnostics import warn
from redrive.engine.run.divergence import Diverged
from redrive.engine.secrets.logged.rescan import clear_in
from redrive.engine.sources.handover import Handover
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.remote import marks
from redrive.store.runs import Store
from redrive.store.writing.amending import events_named


@attrs.frozen
class NewRun:
    """The new run that a rerun or a fork has made."""

    id: str
    ending: Answer
    source: Rerun
    notes: list[str]
    # Whether the agent's code has changed since the recording.
    is_edited: bool


def rerun(log: Log, options: Options, plan: RerunPlan, store: Store, id: str | None) -> NewRun:
    """Runs a rerun or a fork.

    Raises `Diverged` if a fork strays before its point, and then keeps no run that reached nothing.
    """
    setup = ReplaySetup(log, attrs.evolve(options, todays_variables=True))
    if flaw := next((each for each in setup.recording.flaws if each.seq < plan.at), None):
        raise RedriveError(f"Run {log.id} cannot be forked after event {flaw.seq}: {flaw.text}.")
    if signal := next((each for each in setup.recording.signals if each.seq < plan.at), None):
        what = "its client left" if signal.cancel else "it got a signal"
        raise RedriveError(f"Run {log.id} cannot be forked after event {signal.seq}, where {what}.")
    source = Rerun(setup, plan)
    verdict_builder = VerdictBuilder(setup.recording, setup.changed, options.ref, strict=False)
    whole = Handover(Prefix(source, plan.at, verdict_builder), source) if plan.at else source
    run = ActiveRun(whole, source, setup.secrets, has_real_secrets=True, refuse_writes=True)
    if id is not None:
        store.check_free(id)
    startups = _Startups(plan, store)
    with setup.set_for(run, startups.rerun) as agent, startups.logging(run, setup, plan, id):
        ending = run.drive(agent)
    if found := clear_in(log, run.secrets):
        warn(_to_scrub(log, options.ref, store, *found), run=log.id)
    if isinstance(ending.error, KeyboardInterrupt):
        raise ending.error
    if isinstance(source.stop, Diverged | RedriveError):
        if not source.router.counts["live"]:
            store.remove(run.id)
        raise source.stop.with_traceback(None)
    notes = dict.fromkeys([*startups.notes, *_notes(run, setup, source, plan.at)])
    return NewRun(run.id, ending, source, list(notes), bool(setup.changed))


class _Startups:
    """Reruns a recording's start-ups as new runs, so that today's code and files set up the app."""

    def __init__(self, plan: RerunPlan, store: Store) -> None:
        # What a start-up asked of a model or wrote is not done again.
        self._plan = RerunPlan(
            live_models=False,
            live=plan.live,
            fakes=plan.fakes,
            ignore=plan.ignore,
            todays_files=plan.todays_files and not plan.at,
        )
        self._store = store
        self._made: list[list[str]] = []
        self.notes: list[str] = []

    def rerun(self, setup: ReplaySetup, drive: Drive) -> None:
        source = Rerun(setup, self._plan)
        run = ActiveRun(source, source, setup.secrets, has_real_secrets=True, refuse_writes=True)
        setup.prepare(run)
        with self.logging(run, setup, self._plan, None):
            error = drive(run).error
        if problem := source.stop or error:
            what = (
                "needs an answer that its recording lacks"
                if source.stop
                else f"raised {type(error).__name__}"
            )
            raise RedriveError(f"The start-up, run {run.id}, {what}: {problem}")
        self._store.hold_startup(run.id).release()
        with self._store.open(run.id) as log:
            self._made.append([log.id, run.seed, log.head])
        self.notes += _notes(run, setup, source, 0)

    @contextlib.contextmanager
    def logging(self, run: ActiveRun, setup: ReplaySetup, plan: RerunPlan, id: str | None) -> Iterator[None]:
        """Logs `run` as one that follows the start-ups so far."""
        writer = self._store.create(id, run.journal.fail, startups=[id for id, *_ in self._made])
        with contextlib.closing(writer):
            run.id = writer.id
            start = _start(run, setup, plan, self._store) | (
                {"startups": self._made[:]} if self._made else {}
            )
            if not run.journal.open(writer, start):
                raise RedriveError(f"The new run cannot be logged: {run.journal.gap}")
            yield


def _to_scrub(log: Log, ref: str, store: Store, seqs: list[int], places: list[str]) -> str:
    words = ["redrive", "scrub", log.id, "--store", str(store.path), *(f"--found={each}" for each in places)]
    fix = shlex.join(words)
    if not marks.is_in(store.path, log):
        importing = shlex.join(["redrive", "import", ref, "--store", str(store.path)])
        fix = f"{importing} && {fix}; then export it anew"
    return f"run {log.id} holds a credential in clear, in {events_named(seqs)}. To take it out: {fix}"


def _start(run: ActiveRun, setup: ReplaySetup, plan: RerunPlan, store: Store) -> dict[str, Any]:
    log = setup.recording.log
    old = log.start
    run.sources.go_on_from(setup.folder)
    options = recorder.Options(store, tags=old.tags, capture=run.capture, seed=old.seed)
    fresh = recorder.describe_start(run, process_state.entry_as_run(old.entry), [], options)
    if old.inputs is None:
        # Its recorded answers come with no digests either.
        del fresh["inputs"]
    parent = {"run": log.id, "head": log.head} | ({"at": plan.at} if plan.at else {})
    return fresh | {"args": old.args, "loaded": list(old.loaded), "parent": parent}


def assumptions(source: Rerun) -> list[str]:
    assumed = (*source.matcher.assumed, *source.router.written.assumed)
    return [*source.router.not_sent, *(f"Assumed: {text}" for text in assumed)]


def _notes(run: ActiveRun, setup: ReplaySetup, source: Rerun, at: int) -> Iterator[str]:
    if changed := [*setup.changed, *source.reads.changed_files]:
        yield f"Changed since the recording: {', '.join(changed)}"
    yield from changes.notes(setup.recording, setup.folder, before=at)
    yield from (f"When recorded, {text}" for text in setup.recording.memory)
    yield from assumptions(source)
    yield from source.router.unknown_secrets.notes()
    yield from source.router.idle_options()
    for seq in source.router.unused_edits:
        yield f"The call of event {seq} was not made this time, so its edit was not used."
    yield from (f"Not fully replayable: {text}" for text in run.caveats.flaws)
    if run.journal.gap is not None:
        yield f"The log has a gap: {run.journal.gap}"
    yield from notices.for_verdict()
