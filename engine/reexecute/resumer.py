"""Finishes an incomplete run in place, as its one writer."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

import attrs

from redrive.engine.logs.history import Exchange, exchanges
from redrive.engine.logs.recording import Recording
from redrive.engine.program.replay_setup import Options, ReplaySetup
from redrive.engine.reexecute.offline_answers import of_prompts
from redrive.engine.reexecute.plan import Values
from redrive.engine.reexecute.resume import Resume
from redrive.engine.run.active_run import ActiveRun
from redrive.engine.run.answers import Answer
from redrive.engine.run.divergence import brief
from redrive.engine.sources.replay.verdict_builder import VerdictBuilder
from redrive.store.errors import RedriveError
from redrive.store.runs import Store

# For a call in doubt: gives its answers, or None to have it run again.
Resolution = Callable[[Exchange], Values | None]
_UNLOGGED = "it may have been made already, since the redrive that recorded this run logged it late"


@attrs.frozen
class Resumed:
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
        stage = ReplaySetup(log, options)
        recording = stage.recording
        unfinished = {each.call.seq: each for each in exchanges(log.events()) if _is_unfinished(each)}
        _check(recording, unfinished, take_over=take_over)
        judge = VerdictBuilder(recording, stage.changed, options.ref, strict=False)
        source = Resume(recording, judge, unfinished, _resolved(unfinished, resolutions, options.ref))
        run = ActiveRun(source, source, stage.secrets, refuse_writes=refuse_writes)
        runs.append(run)
        source.journal.go_on(writer, log.events())
        run.first_own_event = len(log)
        run.sources.go_on_from(stage.folder, recording.sources)
        if before:
            before(run)
        with stage.set_for(run) as agent:
            ending = run.drive(agent)
    if source.held:
        raise _in_doubt([source.held], options.ref, _UNLOGGED)
    if not source.is_live:
        stop = source.refusal or judge.divergence or run.scheduler.stopped_by
        if isinstance(stop, KeyboardInterrupt) or stop is source.refusal or stop is judge.divergence:
            raise stop.with_traceback(None)  # type: ignore[union-attr]
        raise judge.diverge(len(log) - 1, "main", "", "The agent goes another way before the end of its log.")
    notes = [f"Changed since the recording: {', '.join(stage.changed)}"] if stage.changed else []
    notes += of_prompts(run)
    return Resumed(run, ending, notes + [f"Before it was resumed, {text}" for text in recording.memory])


def _is_unfinished(exchange: Exchange) -> bool:
    """What a body did inside is done again with it, or not at all, so it is the body that is in doubt."""
    return exchange.result is None and "inner" not in exchange.call.data


def _check(recording: Recording, unfinished: Mapping[int, Exchange], *, take_over: bool) -> None:
    log, why = recording.log, None
    if recording.end:
        why = "it has ended"
    elif log.gap is not None:
        why = f"it went on after its log stopped: {log.gap}"
    elif "parent" in log.start.data:
        why = "it was made from another run, not by record"
    elif "served" in log.start.data["entry"] or "handles" in log.start.data["entry"]:
        why = "its client or its handles went with its process"
    elif recording.flaws:
        why = recording.flaws[0].data["text"]
    elif any(each.call.data["type"] == "mcp" for each in unfinished.values()):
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
    what = "write" if all(each.call.data["effect"] == "write" for each in calls) else "call"
    lines = [f"A {what} is in doubt: {why}."]
    for each in calls:
        data = each.call.data
        lines.append(f"  event {each.call.seq}: {data['name']} with {brief(data['args'])} ({data['site']})")
        if each.inner_write:
            lines.append(f"    It is a read, but made the write {each.inner_write.data['name']}.")
        elif data["effect"] == "read":
            lines.append("    It looks like a read, but is not known to change nothing.")
    lines.append("Find out which, and then give its result as a JSON file, or have it run again:")
    for how in ("result.json", "retry"):
        lines.append(
            f"  redrive resume {ref} " + " ".join(f"--resolve {each.call.seq}={how}" for each in calls)
        )
    return InDoubt("\n".join(lines))
