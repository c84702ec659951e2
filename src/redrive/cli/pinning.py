"""`redrive pin`: a run as a bundle, with a test that uses the pytest plugin."""

import contextlib
import os
import re
import shlex
from pathlib import Path
from typing import Any

from redrive._settings import settings
from redrive.cli.scrubbing import notes_on
from redrive.cli.terminal import echo, inert, say
from redrive.engine.explore import findings
from redrive.engine.logs.recording import Recording
from redrive.engine.program import replay_setup
from redrive.engine.run.divergence import error_summary
from redrive.engine.secrets.logged.rescan import without_secrets
from redrive.store.bundle import export_bundle, open_bundle
from redrive.store.disk import marks
from redrive.store.disk.folders import RUNS
from redrive.store.errors import RedriveError
from redrive.store.log import Log
from redrive.store.writing.amending import earlier_heads

_RUNS = 200
_TEST = """\
# {why}


def test_{name}({fixture}):
    {fixture}(
{arguments}    )
"""


def pin(run: str, store_option: str | None, folder: str) -> None:
    store = (chosen := settings(store_option)).store
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(store.open(run))
        recording, name = Recording(log), re.sub(r"\W", "_", log.id, flags=re.ASCII)
        _check(recording)
        test, bundle = Path(folder, f"test_{name}.py"), Path(folder, f"{name}.redrive")
        bundles = {bundle: log}
        if parent := findings.open_parent(store, log, run):
            bundles[
                Path(folder, findings.PARENTS, findings.bundle_name(log.start.data["parent"]["head"]))
            ] = parent
            stack.enter_context(parent)
        elif "finding" in log.start.data:
            say(f"the recording that {log.id} came from is gone, so fixed code may lack answers.")
        copies = {path: without_secrets(each, chosen.secrets) for path, each in bundles.items()}
        if copies[bundle] is not log:
            # The test quotes its error.
            recording = Recording(copies[bundle])
        text = _test(recording, name, bundle, replay_setup.folder_of(recording, str(store.path)))
        try:
            _write(test, text, copies)
        except OSError as error:
            raise RedriveError(f"{error.filename} cannot be written: {error.strerror}.") from None
        for path, pinned in bundles.items():
            _mark(store.path, pinned, path)
            for note in notes_on(store, pinned, copies[path]):
                echo(inert(note))
    echo(inert(f"Wrote {', '.join(map(str, [test, *bundles]))}."))
    verdict = "It fails until the bug is fixed" if _failure(recording) else "It fails if the agent strays"
    echo(inert(f"{verdict}: pytest {shlex.quote(str(test))}"))


def _mark(store: Path, log: Log, bundle: Path) -> None:
    """So that `prune` spares it, and `erase` can tell of the bundle."""
    try:
        if marks.is_in(store, log):
            marks.pin(store / RUNS / log.id, os.path.abspath(bundle))
    except OSError as error:
        say(f"run {log.id} could not be marked as pinned, so prune may remove it: {error.strerror}.")


def _check(recording: Recording) -> None:
    start = recording.start.data
    if recording.flaws:
        raise RedriveError(f"Run {recording.id} cannot be pinned: {recording.flaws[0].data['text']}.")
    if recording.unchecked:
        raise RedriveError(f"Run {recording.id} cannot be pinned: {recording.unchecked[0].rstrip('.')}.")
    if start["entry"].get("importable") is False:
        raise RedriveError(f"Run {recording.id} cannot be pinned: its agent cannot be imported by name.")
    for role in ("check", "fakes"):
        if start.get("finding", {}).get(role) == "":
            raise RedriveError(
                f"Run {recording.id} cannot be pinned: its {role} cannot be imported by name. "
                "Explore it again with one that is at the top of a module."
            )


def _failure(recording: Recording) -> str | None:
    if finding := recording.start.data.get("finding"):
        return str(finding["error"])
    if recording.end and recording.end.data["outcome"] == "failed":
        return error_summary(recording.end.data["error"])
    return recording.deadlock and "a deadlock"


def _test(recording: Recording, name: str, bundle: Path, project: str) -> str:
    failure, finding = _failure(recording), recording.start.data.get("finding")
    relative = os.path.relpath(os.path.realpath(project), bundle.parent.resolve())
    options: dict[str, Any] = {"folder": relative}
    if failure:
        options |= {"runs": _RUNS, "seed": 0}
    if finding:
        # Named here, where they can be read, since a bundle does not get to name code to run.
        options |= {role: finding[role] for role in ("check", "fakes") if finding[role]}
    elif failure:
        options["strict"] = True
    if not recording.log.imported:
        # It was recorded here, and is to go on running however far its agent is rewritten.
        options["trust"] = True
    arguments = [_literal(bundle.name), *(f"{key}={_literal(value)}" for key, value in options.items())]
    why = f"Run {recording.id} " + (
        f"ended in {failure.splitlines()[0]}" if failure else "must still replay."
    )
    return _TEST.format(
        why=inert(why if len(why) < 200 else f"{why[:200]}..."),
        name=name,
        fixture="redrive_explore" if failure else "redrive_replay",
        arguments="".join(f"        {each},\n" for each in arguments),
    )


def _literal(value: object) -> str:
    text = repr(value)
    return text if '"' in text else text.replace("'", '"')


def _write(test: Path, text: str, bundles: dict[Path, Log]) -> None:
    for path, log in bundles.items():
        if path.exists():
            with open_bundle(path) as there:
                if {there.head, *earlier_heads(there)}.isdisjoint([log.head, *earlier_heads(log)]):
                    raise RedriveError(f"{path} holds another run: remove it, or pin to another folder.")
    if test.exists() and test.read_bytes() != text.encode():
        raise RedriveError(f"{test} exists, with other content: remove it, or pin to another folder.")
    for path, log in bundles.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        export_bundle(log, path)
    test.write_text(text, encoding="utf-8")
