"""`redrive rerun`, `fork` and `resume`, which run today's code on from a recording."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.options import (
    as_recorded_option,
    check_option,
    id_option,
    ignore_option,
    open_with_its_hash_seed,
    pairs,
    run_argument,
    store_option,
    trust_option,
)
from redrive.cli.terminal import say, say_late
from redrive.store.errors import RedriveError

if TYPE_CHECKING:
    from redrive.engine.logs.history import Run
    from redrive.engine.reexecute.rerunner import NewRun


def _by_seq(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    try:
        return {int(seq): each for seq, each in pairs(context, option, given).items()}
    except ValueError:
        raise click.BadParameter(f"in {option.metavar}, SEQ is the number of an event") from None


def _json_pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    import json

    def value(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {name: value(text) for name, text in pairs(context, option, given).items()}


_LABELS = ("recorded", "live", "faked", "edited", "unanswered")
_CHANGES = (
    store_option,
    click.option(
        "--model", metavar="OLD=NEW", multiple=True, callback=pairs, help="Swap a model on the wire."
    ),
    click.option(
        "--param",
        metavar="NAME=JSON",
        multiple=True,
        callback=_json_pairs,
        help="Override a sampling parameter.",
    ),
    click.option(
        "--models",
        type=click.Choice(["live", "recorded"]),
        default="live",
        help="Who answers for models. [live]",
    ),
    click.option(
        "--files",
        type=click.Choice(["today", "recorded"]),
        default="today",
        help="Files that the run only read. [today]",
    ),
    click.option("--fakes", metavar="MODULE", help="Functions that answer what the recording cannot."),
    click.option("--live", metavar="TOOL", multiple=True, help="Really run the reads that match this glob."),
    ignore_option,
    check_option,
    trust_option,
)
_live_write_option = click.option(
    "--live-write", metavar="TOOL", multiple=True, help="Really run these writes, and repeat their effect."
)
_repeat_unlogged_option = click.option(
    "--repeat-unlogged", is_flag=True, help="Let native code repeat what the log does not have."
)


def change_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say how a rerun differs from its recording. `eval` takes them too."""
    for option in reversed(_CHANGES):
        command = option(command)
    return command


@click.command()
@run_argument
@id_option
@change_options
@_live_write_option
@_repeat_unlogged_option
def rerun(run: str, store: str | None, check: str | None, **changes: Any) -> None:
    sys.exit(_fork(run, store, 0, {}, check, changes))


@click.command()
@run_argument
@click.option(
    "--at", type=click.IntRange(0), metavar="SEQ", required=True, help="The first event not to replay."
)
@click.option(
    "--set", "edits", metavar="SEQ=FILE", multiple=True, callback=_by_seq, help="Give that call this result."
)
@id_option
@change_options
@_live_write_option
@_repeat_unlogged_option
def fork(
    run: str, store: str | None, at: int, edits: dict[int, str], check: str | None, **changes: Any
) -> None:
    sys.exit(_fork(run, store, at, edits, check, changes))


@click.command()
@run_argument
@store_option
@click.option(
    "--resolve",
    metavar="SEQ=FILE|retry",
    multiple=True,
    callback=_by_seq,
    help="What became of a call in doubt.",
)
@click.option("--take-over", is_flag=True, help="Resume an imported copy.")
@_repeat_unlogged_option
@as_recorded_option
@trust_option
def resume(run: str, store: str | None, resolve: dict[int, str], **options: bool) -> None:
    open_with_its_hash_seed(run, store).close()
    from redrive._api.resume import resume_run
    from redrive._describe.closing_words import closing_words
    from redrive.adapters.stdlib.signals import commit_on_sigterm
    from redrive.cli import live_run
    from redrive.engine.reexecute.resumer import InDoubt
    from redrive.engine.run.diagnostics import keep_warnings_on_stderr
    from redrive.engine.run.divergence import Diverged

    given = {seq: None if file == "retry" else [_value_in(file)] for seq, file in resolve.items()}
    keep_warnings_on_stderr()
    try:
        done = resume_run(run, store, given, before=commit_on_sigterm, agent=None, **options)
    except (Diverged, InDoubt) as error:
        say(str(error), prefix="")
        raise SystemExit(1 if isinstance(error, Diverged) else 2) from None
    say("\n  ".join([closing_words(done.run, store, "finished"), *done.notes]))
    live_run.exit_as_python_would(done.ending.error)


def _fork(
    run: str, store: str | None, at: int, files: Mapping[int, str], check: str | None, changes: Any
) -> int:
    open_with_its_hash_seed(run, store).close()
    from redrive._api.replay import find
    from redrive._api.rerun import make, terms_for
    from redrive._settings import settings
    from redrive.adapters.install import install
    from redrive.engine.explore.failures import failed_check
    from redrive.engine.guard import client, notices
    from redrive.engine.logs.history import Run
    from redrive.engine.processes import guarded
    from redrive.engine.program import user_code
    from redrive.engine.reexecute.live_bodies import users_check
    from redrive.engine.run import isolation
    from redrive.engine.run.diagnostics import keep_warnings_on_stderr
    from redrive.engine.run.divergence import Diverged
    from redrive.engine.sources.replay.verdict_builder import quoted

    values = {seq: _value_in(file) for seq, file in files.items()}
    parent = find(run, store)
    keep_warnings_on_stderr()
    changes = changes | {"store": store}
    if changes.pop("repeat_unlogged"):
        isolation.seal_process()
        client.lets_files_change = True
        notices.unguarded = f"{client.UNGUARDED}, as --repeat-unlogged asks"
    else:
        install()
        guarded.enter(terms_for(changes), say=say_late)
    try:
        made = make(parent, at, values, changes, owns_process=True)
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


def _report(made: NewRun, parent: Run, new: Run) -> Iterator[str]:
    from redrive.engine.run.divergence import error_summary
    from redrive.store.events import EndEvent

    counts = made.source.router.counts
    calls = ", ".join(f"{counts[label]:,} {label}" for label in _LABELS if counts[label]) or "none"
    yield f"made run {made.id} from run {parent.id}. Calls: {calls}."
    if made.source.stop:
        yield from f"Unanswered: the recording lacks {made.source.stop}".splitlines()
        yield "To answer it, give --fakes MODULE, --live TOOL for a read, or --ignore PATH for an argument."
    elif new.outcome == "failed":
        with new._open() as log:
            assert isinstance(log.last, EndEvent) and log.last.error
            yield f"The agent failed: {error_summary(log.last.error)}"


def _value_in(file: str) -> Any:
    """A .txt or .md file is text, such as a model's reply. Any other is JSON."""
    import json

    try:
        if file.lower().endswith((".txt", ".md")):
            return Path(file).read_text(encoding="utf-8-sig").removesuffix("\n")
        return json.loads(Path(file).read_bytes())
    except OSError as error:
        raise RedriveError(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        kind = "UTF-8 text" if isinstance(error, UnicodeError) else "JSON"
        raise RedriveError(f"{file} is not {kind}: {error}.") from None
