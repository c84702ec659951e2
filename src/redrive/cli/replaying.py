"""`redrive replay`."""

import os

from redrive._api import replay_log
from redrive._settings import settings
from redrive.cli.terminal import count, say
from redrive.engine import seal, stage
from redrive.engine.divergence import error_summary
from redrive.engine.offline import leave_network
from redrive.engine.sources.judge import quoted
from redrive.store.log import Log


def replay(log: Log, ref: str, store: str | None, *, strict: bool, as_recorded: bool, trust: bool) -> int:
    seal.seal_process()
    leave_network()
    name = quoted(ref if os.path.isfile(ref) else log.id, store)
    chosen = settings(store)
    options = stage.Options(
        name,
        None,
        strict,
        as_recorded,
        trust,
        chosen.secrets,
        owns_process=True,
        shows_yields=True,
        store=str(chosen.store.path),
    )
    verdict = replay_log(log, options)
    if divergence := verdict.judge.divergence:
        say(str(divergence), prefix="")
        return 1
    words = f"run {log.id} replayed faithfully: {count(len(log), 'event')}"
    if (end := verdict.recording.end) and end.data["outcome"] == "failed":
        words += f", and the same failure ({error_summary(end.data['error'])})"
    elif end and end.data["outcome"] == "disconnected":
        words += ", until its client left"
    say("\n".join([f"{words}.", *(f"  {line}" for note in verdict.notes() for line in note.split("\n"))]))
    return 0
