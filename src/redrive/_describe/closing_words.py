"""What the user is told when a live run has ended."""

from redrive.engine.run.active_run import ActiveRun
from redrive.engine.sources.replay.verdict_builder import quoted


def closing_words(run: ActiveRun, store: str | None, did: str) -> str:
    """Says what was logged, and whether it is likely to replay. `did` is the verb."""
    if not run.id:
        return f"nothing was recorded: {run.journal.gap}"
    if run.journal.gap is not None:
        return f"{did} run {run.id} up to a gap, so it is not fully replayable: {run.journal.gap}"
    if run.caveats.flaws:
        return "\n  ".join([f"{did} run {run.id}, which is not fully replayable:", *run.caveats.flaws])
    command = f"redrive replay {quoted(run.id, store)}"
    if run.caveats.unlogged:
        return "\n  ".join(
            [f"{did} run {run.id}. A replay ({command}) cannot check all of it:", *run.caveats.unlogged]
        )
    return f"{did} run {run.id}, and saw no trouble. To check that it replays: {command}"
