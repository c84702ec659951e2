"""`redrive pin`: writes a run as a bundle, with a test that uses the pytest plugin."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from redrive.cli.explore import exploring_options
from redrive.cli.options import run_argument, store_option
from redrive.cli.scrub import notes_on_copy
from redrive.cli.terminal import echo, inert, say
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.engine.logs.recording import Recording
    from redrive.store.events import SavedFinding
    from redrive.store.log import Log

_RUNS = 200
_TEST = """\
# {why}


def test_{name}({fixture}):
    {fixture}(
{arguments}    )
"""


@click.command()
@run_argument
@click.argument("folder", metavar="DIR")
@store_option
@exploring_options
def pin(run: str, folder: str, store: str | None, **options: Any) -> None:
    from redrive._settings import settings
    from redrive.engine.explore import findings
    from redrive.engine.logs.recording import Recording
    from redrive.engine.program import replay_setup
    from redrive.engine.secrets.logged.rescan import without_secrets

    source_of = click.get_current_context().get_parameter_source
    given = {name: each for name, each in options.items() if source_of(name) is ParameterSource.COMMANDLINE}
    opened = (chosen := settings(store)).store
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(opened.open(run))
        recording, name = Recording(log), re.sub(r"\W", "_", log.id, flags=re.ASCII)
        _check(recording)
        test, bundle = Path(folder, f"test_{name}.py"), Path(folder, f"{name}.redrive")
        bundles = {bundle: log}
        if parent := findings.open_parent(opened, log, run):
            assert log.start.parent
            bundles[Path(folder, findings.PARENTS, findings.bundle_name(log.start.parent.head))] = parent
            stack.enter_context(parent)
        elif log.start.finding:
            say(f"the recording that {log.id} came from is gone, so fixed code may lack answers.")
        copies = {path: without_secrets(each, chosen.secrets) for path, each in bundles.items()}
        if copies[bundle] is not log:
            # The test quotes its error.
            recording = Recording(copies[bundle])
        text = _test(recording, name, bundle, replay_setup.folder_of(recording, str(opened.path)), given)
        try:
            _write(test, text, copies)
        except OSError as error:
            raise RedriveError(f"{error.filename} cannot be written: {error.strerror}.") from None
        for path, pinned in bundles.items():
            _mark(opened.path, pinned, path)
            for note in notes_on_copy(opened, pinned, copies[path]):
                echo(inert(note))
    echo(inert(f"Wrote {', '.join(map(str, [test, *bundles]))}."))
    verdict = "It fails until the bug is fixed" if _failure(recording) else "It fails if the agent strays"
    echo(inert(f"{verdict}: pytest {shlex.quote(str(test))}"))


def _mark(store: Path, log: Log, bundle: Path) -> None:
    """Marks the run as pinned, so that `prune` spares it and `erase` can name the bundle."""
    from redrive.store.disk.folders import RUNS
    from redrive.store.remote import marks

    try:
        if marks.is_in(store, log):
            marks.pin(store / RUNS / log.id, os.path.abspath(bundle))
    except OSError as error:
        say(f"run {log.id} could not be marked as pinned, so prune may remove it: {error.strerror}.")


def _check(recording: Recording) -> None:
    from redrive.store.events import FunctionEntry

    start = recording.start
    if recording.flaws:
        raise RedriveError(f"Run {recording.id} cannot be pinned: {recording.flaws[0].text}.")
    if recording.unchecked:
        raise RedriveError(f"Run {recording.id} cannot be pinned: {recording.unchecked[0].rstrip('.')}.")
    if isinstance(start.entry, FunctionEntry) and not start.entry.importable:
        raise RedriveError(f"Run {recording.id} cannot be pinned: its agent cannot be imported by name.")
    for role, name in _functions_named(start.finding).items():
        if name == "":
            raise RedriveError(
                f"Run {recording.id} cannot be pinned: its {role} cannot be imported by name. "
                "Explore it again with one that is at the top of a module."
            )


def _functions_named(finding: SavedFinding | None) -> dict[str, str | None]:
    return {"check": finding.check, "fakes": finding.fakes} if finding else {}


def _failure(recording: Recording) -> str | None:
    from redrive.engine.run.divergence import error_summary

    if finding := recording.start.finding:
        return finding.error
    if recording.end and recording.end.outcome == "failed" and recording.end.error:
        return error_summary(recording.end.error)
    return recording.deadlock and "a deadlock"


def _test(recording: Recording, name: str, bundle: Path, project: str, given: dict[str, Any]) -> str:
    """With any option but `strict`, the test explores a run that passed too."""
    failure, finding = _failure(recording), recording.start.finding
    relative = os.path.relpath(os.path.realpath(project), bundle.parent.resolve())
    options: dict[str, Any] = {"folder": relative}
    if explores := bool(failure or given.keys() - {"strict"}):
        options |= {"runs": _RUNS, "seed": 0}
    if finding:
        # Named here, where they can be read, since a bundle does not get to name code to run.
        options |= {role: spec for role, spec in _functions_named(finding).items() if spec}
    elif failure:
        options["strict"] = True
    if not recording.log.imported:
        # It was recorded here, and is to go on running however far its agent is rewritten.
        options["trust"] = True
    options |= given
    if libraries := [*(finding.preempt_in if finding else ()), *given.get("preempt_in", ())]:
        options["preempt_in"] = list(dict.fromkeys(libraries))
    arguments = [_literal(bundle.name), *(f"{key}={_literal(value)}" for key, value in options.items())]
    why = f"Run {recording.id} " + (
        f"ended in {failure.splitlines()[0]}" if failure else "must still replay."
    )
    return _TEST.format(
        why=inert(why if len(why) < 200 else f"{why[:200]}..."),
        name=name,
        fixture="redrive_explore" if explores else "redrive_replay",
        arguments="".join(f"        {each},\n" for each in arguments),
    )


def _literal(value: object) -> str:
    text = repr(value)
    return text if '"' in text else text.replace("'", '"')


def _write(test: Path, text: str, bundles: dict[Path, Log]) -> None:
    from redrive.store.bundle import export_bundle, open_bundle
    from redrive.store.writing.amending import earlier_heads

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
