"""`redrive explore`: searches for races, with a progress bar."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from redrive.cli.options import (
    as_recorded_option,
    check_option,
    ignore_option,
    json_option,
    open_with_its_hash_seed,
    opened_store,
    run_argument,
    store_option,
    trust_option,
)
from redrive.cli.terminal import echo, echo_json, inert, progress_bar, say
from redrive.scheduler.policies import EXPLORE_POLICIES
from redrive.store.errors import RedriveError
from redrive.store.ids import new_id

if TYPE_CHECKING:
    from redrive.engine.explore.search import Tally

_RECORDED = "_REDRIVE_EXPLORED_RUN"


def exploring_options(command: Any) -> Any:
    """The options that `explore` and `pin` share."""
    options = [
        click.option(
            "--runs", type=click.IntRange(1), default=1000, metavar="N", help="Schedules to try. [1000]"
        ),
        click.option("--seed", type=int, metavar="S", help="Gives the same schedules again. [random]"),
        click.option("--policy", type=click.Choice(EXPLORE_POLICIES), default="mixed"),
        click.option(
            "--bound", type=click.IntRange(0), default=3, metavar="N", help="Departures to exhaust. [3]"
        ),
        check_option,
        click.option("--same-outcome", is_flag=True, help="Another result is a failure."),
        click.option("--strict", is_flag=True, help="The recording's own exception is a failure too."),
        click.option("--faults", is_flag=True, help="Also make calls time out or fail."),
        click.option("--preempt", is_flag=True, help="Also switch threads between your code's bytecodes."),
        click.option("--preempt-in", multiple=True, metavar="PACKAGE", help="And between this library's."),
        click.option("--fakes", metavar="MODULE", help="Functions that answer what the recording cannot."),
        ignore_option,
    ]
    return functools.reduce(lambda each, option: option(each), reversed(options), command)


@click.command(context_settings={"ignore_unknown_options": True})
@run_argument
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
@store_option
@click.option("--id", metavar="NAME", help="The id of the first finding.")
@exploring_options
@click.option("--answers-from", multiple=True, metavar="RUN", help="A run whose answers may stand in.")
@click.option(
    "--max-tokens",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Ask the live model new prompts, up to this.",
)
@click.option("--first", is_flag=True, help="Stop at the first failure.")
@click.option("--jobs", "-j", type=click.IntRange(1), metavar="N", help="Processes. [one a processor]")
@click.option("--ray", metavar="ADDRESS", help="Run the schedules on this Ray cluster.")
@as_recorded_option
@trust_option
@json_option
def explore(run: str, args: tuple[str, ...], store: str | None, as_json: bool, **options: Any) -> None:
    if _is_script(run):
        # The command may restart below, and must not run the agent for real again.
        if _RECORDED not in os.environ:
            os.environ[_RECORDED] = " ".join(map(str, _record(run, args, store, options["id"])))
        run, code = os.environ[_RECORDED].split()
        options["strict"] |= code != "0"
    elif unknown := next((each for each in (run, *args) if each.startswith("-")), None):
        raise click.NoSuchOption(unknown, ctx=click.get_current_context())
    elif args:
        raise click.UsageError(f"{run} is no Python script, so it takes no arguments such as {args[0]}.")
    open_with_its_hash_seed(run, store).close()
    os.environ.pop(_RECORDED, None)
    from redrive._api.explore import explore as explore_run

    with _progress(options["runs"]) as progress:
        report = explore_run(run, store=store, _progress=progress, **options)
    if as_json:
        echo_json(report)
    else:
        for line in report._lines(store or ""):
            echo(inert(line))
    if report.verdict == "inconclusive":
        how_many = "no" if report.unanswered == report.explored else "not every"
        say(f"{how_many} schedule could be completed: the recording lacks {next(iter(report.lacking))}.")
        sys.exit(2)
    sys.exit(int(report.verdict == "failed"))


def _is_script(word: str) -> bool:
    return "://" not in word and word.endswith(".py") and (os.path.isfile(word) or os.sep in word)


def _record(script: str, args: tuple[str, ...], store: str | None, finding: str | None) -> tuple[str, int]:
    """Runs the script for real, once, with its tools open. Gives the run's id and the exit code."""
    import subprocess

    opened, id = opened_store(store), new_id()
    if finding is not None:
        opened.check_free(finding)
    words = [
        "record",
        *([f"--store={store}"] if store else []),
        f"--id={id}",
        "--open=*",
        "--",
        script,
        *args,
    ]
    # Standard output is for the report.
    done = subprocess.run([sys.executable, "-P", "-m", "redrive", *words], stdout=sys.stderr, check=False)
    try:
        opened.open(id).close()
    except RedriveError:
        sys.exit(done.returncode or 2)
    return id, done.returncode


@contextlib.contextmanager
def _progress(runs: int) -> Iterator[Callable[[Tally], bool]]:
    """The first Ctrl-C ends the search, and what it has found is still shrunk and saved."""
    import signal

    from redrive.engine.events.wording import count

    is_wanted = True

    def enough(number: int, frame: object) -> None:
        nonlocal is_wanted
        is_wanted = False
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def progress(tally: Tally) -> bool:
        if is_wanted and tally.found:
            signal.signal(signal.SIGINT, enough)
        bar.update(
            tally.explored - bar.pos,
            f"{len(tally.distinct):,} distinct, {count(len(tally.found), 'failure')}",
        )
        return is_wanted

    with progress_bar("Exploring", runs) as bar:
        yield progress
