"""`redrive rerun`, `fork` and `resume`."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from redrive._api import rerun
from redrive._api import resume as _resuming
from redrive._api.replay import find
from redrive._settings import settings
from redrive.adapters.install import install
from redrive.adapters.stdlib.signals import commit_on_sigterm
from redrive.cli import recording
from redrive.cli.terminal import say, say_late
from redrive.engine.explore.failures import failed_check
from redrive.engine.guard import client, notices
from redrive.engine.logs.history import Run
from redrive.engine.processes import guarded
from redrive.engine.program import user_code
from redrive.engine.reexecute.live_bodies import users_check
from redrive.engine.reexecute.resumer import InDoubt
from redrive.engine.reexecute.runner import Made
from redrive.engine.run import isolation
from redrive.engine.run.divergence import Diverged, error_summary
from redrive.engine.sources.replay.verdict_builder import quoted
from redrive.store.errors import RedriveError

_LABELS = ("recorded", "live", "faked", "edited", "unanswered")


def fork(
    run: str, store: str | None, at: int, files: Mapping[int, str], check: str | None, changes: Any
) -> int:
    values = {seq: value_in(file) for seq, file in files.items()}
    parent = find(run, store)
    recording.keep_warnings_on_stderr()
    changes = changes | {"store": store}
    if changes.pop("repeat_unlogged"):
        isolation.seal_process()
        client.lets_files_change = True
        notices.unguarded = f"{client.UNGUARDED}, as --repeat-unlogged asks"
    else:
        install()
        guarded.enter(rerun.terms_for(changes), say=say_late)
    try:
        made = rerun.make(parent, at, values, changes, owns_process=True)
    except Diverged as divergence:
        say(str(divergence), prefix="")
        notices.late = say_late
        return 1
    new = Run(made.id, settings(store).store, ending=made.ending)
    function = None if made.source.stop or not check else user_code.function(check, "check")
    with users_check():
        failure = failed_check(function, new) if function else None
    lines = [*_report(made, parent, new), *made.notes, *([failure.error] if failure else [])]
    ref = shlex.quote(run if parent._ref != parent.id else parent.id)
    say("\n  ".join([*lines, f"To compare them: redrive diff {ref} {quoted(made.id, store)}"]))
    notices.late = say_late
    # Failing just as the recording did is no news, and is for `diff` or a check to judge.
    has_new_error = new.outcome == "failed" and parent.outcome != "failed" and not check
    return int(bool(made.source.stop or failure or has_new_error))


def _report(made: Made, parent: Run, new: Run) -> Iterator[str]:
    counts = made.source.labels.counts
    calls = ", ".join(f"{counts[label]:,} {label}" for label in _LABELS if counts[label]) or "none"
    yield f"made run {made.id} from run {parent.id}. Calls: {calls}."
    if made.source.stop:
        yield from f"Unanswered: the recording lacks {made.source.stop}".splitlines()
        yield "To answer it, give --fakes MODULE, --live TOOL for a read, or --ignore PATH for an argument."
    elif new.outcome == "failed":
        with new._open() as log:
            yield f"The agent failed: {error_summary(log.last.data['error'])}"


def value_in(file: str) -> Any:
    """A .txt or .md file is text, such as a model's reply. Any other is JSON."""
    try:
        if file.lower().endswith((".txt", ".md")):
            return Path(file).read_text(encoding="utf-8-sig").removesuffix("\n")
        return json.loads(Path(file).read_bytes())
    except OSError as error:
        raise RedriveError(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        kind = "UTF-8 text" if isinstance(error, UnicodeError) else "JSON"
        raise RedriveError(f"{file} is not {kind}: {error}.") from None


def resume(run: str, store: str | None, resolve: Mapping[int, str], **options: bool) -> NoReturn:
    given = {seq: None if file == "retry" else [value_in(file)] for seq, file in resolve.items()}
    recording.keep_warnings_on_stderr()
    try:
        done = _resuming.resume_run(run, store, given, before=commit_on_sigterm, agent=None, **options)
    except (Diverged, InDoubt) as error:
        say(str(error), prefix="")
        raise SystemExit(1 if isinstance(error, Diverged) else 2) from None
    say("\n  ".join([recording.closing_words(done.run, store, "finished"), *done.notes]))
    recording.exit_as_python_would(done.ending.error)
