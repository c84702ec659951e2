"""`redrive replay`."""

import os
from typing import Any

from redrive._api import replay_log, stage_options
from redrive.adapters.install import install
from redrive.cli.terminal import say, say_late
from redrive.engine.divergence import error_summary
from redrive.engine.guard import notices, process
from redrive.engine.words import count
from redrive.store.log import Log


def replay(log: Log, ref: str, store: str | None, **flags: Any) -> int:
    install()
    process.enter(say=say_late)
    name = ref if os.path.isfile(ref) else log.id
    options = stage_options(name, store, owns_process=True, shows_yields=True, **flags)
    verdict = replay_log(log, options)
    if divergence := verdict.judge.divergence:
        say(str(divergence), prefix="")
        notices.late = say_late
        return 1
    how = "as far as can be checked" if verdict.judge.native_reads().unchecked else "faithfully"
    words = f"run {log.id} replayed {how}: {count(len(log), 'event')}"
    if (end := verdict.recording.end) and end.data["outcome"] == "failed":
        words += f", and the same failure ({error_summary(end.data['error'])})"
    elif end and end.data["outcome"] == "disconnected":
        words += ", until its client left"
    say("\n".join([f"{words}.", *(f"  {line}" for note in verdict.notes() for line in note.split("\n"))]))
    notices.late = say_late
    return 0
