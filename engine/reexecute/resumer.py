"""Finishes an incomplete run in place, as its one writer."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

import attrs

from redrive.engine.events.call_index import Exchange, exchanges
from redrive.engine.logs.recording import Recording
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.reexecute.plan import Values
from redrive.engine.reexecute.resume_sources import ResumedLog, ResumedWorld, was_logged_first_by_old_runs
from redrive.engine.replayer import replay_startup
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import brief
from redrive.engine.sources.handover import Handover
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.errors import RedriveError
from redrive.store.events import FunctionEntry
from redrive.store.runs import Store

# For a call in doubt: gives its answers, or None to have it run again.
Resolution = Callable[[Exchange], Values | None]
_UNLOGGED = "it may have been made already, since the redrive that recorded this run logged it late"


@attrs.frozen
class Resumed:
    """A run that was resumed, how it ended, and what its user should know."""

    run: ActiveRun
    ending: Answer
    notes: list[str]


def resume(
    store: Store,
    id: str,
    options: Options,
    resolutions: Mapping[int, Resolution],
    *,
    take_over: bool,
    refuse_writes: bool,
    before: Callable[[ActiveRun], None] | None,
) -> Resumed:
    runs: list[ActiveRun] = []
    writer = store.reopen(id, lambda error: runs[0].journal.fail(error))
    with contextlib.closing(writer), store.open(id) as log:
        setup = ReplaySetup(log, options)
        recording = setup.recording
        unfinished = {each.call.seq: each for each in exchanges(log.events()) if _is_unfinished(each)}
        _check(recording, unfinished, take_over=take_over)
        verdict_builder = VerdictBuilder(recording, setup.changed, options.ref, strict=False)
        resolved = _resolved(unfinished, resolutions, options.ref)
        world = ResumedWorld(
            recording, setup.secrets, may_lack_calls=_may_lack_calls(recording, unfinished, resolved)
        )
        past = ResumedLog(recording, verdict_builder, setup.secrets, world, unfinished, resolved)
        run = ActiveRun(
            Handover(past, world),
            past,
            setup.secrets,
            past.journal,
            has_real_secrets=True,
            refuse_writes=refuse_writes,
        )
        runs.append(run)
        past.journal.go_on(writer, log.events())
        run.streams.first_own_event = len(log)
        run.sources.go_on_from(setup.folder, recording.sources)
        if before:
            before(run)
        with setup.set_for(run, replay_startup) as agent:
            ending = run.drive(agent)
    if world.held:
        raise _in_doubt([world.held], options.ref, _UNLOGGED)
    if not past.has_handed_over:
        stop = world.refusal or verdict_builder.divergence or run.scheduler.stopped_by
        if isinstance(stop, KeyboardInterrupt) or stop is world.refusal or stop is verdict_builder.divergence:
            raise stop.with_traceback(None)  # type: ignore[union-attr]
        raise verdict_builder.diverge(
            len(log) - 1, "main", "", "The agent goes another way before the end of its log."
        )
    notes = [f"Changed since the recording: {', '.join(setup.changed)}"] if setup.changed else []
    notes += world.unknown_secrets.notes()
    return Resumed(run, ending, notes + [f"Before it was resumed, {text}" for text in recording.memory])


def _is_unfinished(exchange: Exchange) -> bool:
    """Whether a call has no answer. Inner calls never count, since their body is redone as a whole."""
    return exchange.result is None and not exchange.call.inner


def _may_lack_calls(
    recording: Recording, unfinished: Mapping[int, Exchange], resolved: Mapping[int, Values]
) -> bool:
    """Whether an old run may have made calls that it did not log.

    It got no further than a write that has no result, or than a call which is to be retried.
    """
    return not recording.start.effects and not any(
        was_logged_first_by_old_runs(each.call) or (each.status == "in_doubt" and seq not in resolved)
        for seq, each in unfinished.items()
    )


def _check(recording: Recording, unfinished: Mapping[int, Exchange], *, take_over: bool) -> None:
    log, why = recording.log, None
    if recording.end:
        why = "it has ended"
    elif log.gap is not None:
        why = f"it went on after its log stopped: {log.gap}"
    elif log.start.parent:
        why = "it was made from another run, not by record"
    elif isinstance(entry := log.start.entry, FunctionEntry) and (entry.served or entry.handles):
        why = "its client or its handles went with its process"
    elif recording.flaws:
        why = recording.flaws[0].text
    elif any(each.call.type == "mcp" for each in unfinished.values()):
        why = "its connection to an MCP server is gone"
    elif log.imported and not take_over:
        why = (
            "it is an imported copy, and the original may be resumed too. If it will not be, add --take-over"
        )
    if why:
        raise RedriveError(f"Run {log.id} cannot be resumed: {why}.")


def _resolved(
    unfinished: Mapping[int, Exchange], resolutions: Mapping[int, Resolution], ref: str
) -> dict[int, Values]:
    in_doubt = {seq: each for seq, each in unfinished.items() if each.status == "in_doubt"}
    for seq in resolutions.keys() - in_doubt.keys():
        others = f"Those are {', '.join(map(str, in_doubt))}" if in_doubt else "The run has none"
        raise RedriveError(f"Event {seq} is no call in doubt. {others}.")
    if open_ones := [each for seq, each in in_doubt.items() if seq not in resolutions]:
        raise _in_doubt(open_ones, ref, "it began, and may or may not have taken effect")
    return {seq: values for seq, each in in_doubt.items() if (values := resolutions[seq](each))}


class InDoubt(RedriveError):
    """A run cannot go on until the user has said what became of a call."""


def _in_doubt(calls: Sequence[Exchange], ref: str, why: str) -> InDoubt:
    what = "write" if all(each.call.effect == "write" for each in calls) else "call"
    lines = [f"A {what} is in doubt: {why}."]
    for each in calls:
        call = each.call
        lines.append(f"  event {call.seq}: {call.name} with {brief(call.args)} ({call.site})")
        if each.inner_write:
            lines.append(f"    It is a read, but made the write {each.inner_write.name}.")
        elif call.effect == "read":
            lines.append("    It looks like a read, but is not known to change nothing.")
    lines.append("Find out which, and then give its result as a JSON file, or have it run again:")
    for how in ("result.json", "retry"):
        lines.append(
            f"  redrive resume {ref} " + " ".join(f"--resolve {each.call.seq}={how}" for each in calls)
        )
    return InDoubt("\n".join(lines))
