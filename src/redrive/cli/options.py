"""The options and arguments that several commands share, and their parsers."""

import contextlib
import datetime
import functools
import os
import re
import time
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from redrive.store.log import Log
    from redrive.store.runs import Store

# A number and its unit.
QUANTITY = r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _or_the_groups(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """`--store` may come before the command's name or after it."""
    return given or (context.parent.params["store"] if context.parent else given)


store_option = click.option(
    "--store",
    metavar="DIR",
    callback=_or_the_groups,
    help="Where runs are kept. [default: REDRIVE_STORE, or the nearest .redrive]",
)
id_option = click.option("--id", metavar="NAME", help="The run's id.")
as_recorded_option = click.option(
    "--as-recorded", is_flag=True, help="Run the sources as they were, not as they are."
)
trust_option = click.option("--trust", is_flag=True, help="Run code that came in a bundle.")
json_option = click.option("--json", "as_json", is_flag=True, help="The report as one object.")
check_option = click.option(
    "--check", metavar="MODULE:FUNCTION", help="Gets each Run; fails by raising or returning False."
)
ignore_option = click.option(
    "--ignore", metavar="PATH", multiple=True, help="An argument, field or written file that need not match."
)
level_option = click.option(
    "--level",
    type=click.Choice(["exact", "decision", "outcome"]),
    default="decision",
    help="What must be the same. [decision]",
)


def _located(context: click.Context, argument: click.Parameter, run: str) -> str:
    """Parses RUN. A URL becomes an object that is safe to print, and is fetched only once."""
    if "://" not in run:
        return run
    from redrive.store.remote.refs import Remote, located

    if isinstance(found := located(run), Remote):
        found.take_back()
    return found


run_argument = click.argument("run", callback=_located)


def pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not {option.metavar}")
    return dict(pair.split("=", 1) for pair in given)


def distinct_pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Like `pairs`, but refuses a repeated key: keeping only its last value would skip the other's runs."""
    if len(tags := pairs(context, option, given)) < len(set(given)):
        raise click.BadParameter("a run must have all the tags, so give each key once")
    return tags


def moment(context: click.Context, option: click.Parameter, given: str | None) -> float | None:
    """Parses an age or a date into seconds since the epoch."""
    if given is None:
        return None
    if parts := re.fullmatch(QUANTITY, given.strip()):
        if parts[2] in _SECONDS:
            return time.time() - float(parts[1]) * _SECONDS[parts[2]]
        # A small number is more likely an age that lacks its unit.
        if not parts[2] and float(parts[1]) >= 1e8:
            return float(parts[1])
    try:
        return datetime.datetime.fromisoformat(given.strip()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{given!r} is neither an age (90s, 30m, 12h, 7d, 2w) nor a time (2026-03-17, 2026-03-17T09:30)"
        ) from None


def opened_store(given: str | None) -> "Store":
    from redrive._settings import settings

    return settings(given).store


def restart_on_its_python(log: "Log") -> None:
    """Restarts the command on the Python that a run's command named, if it is still there, with its flags."""
    from redrive.cli import restart
    from redrive.engine.processes.interpreters import is_honoured

    python, flags = log.start.entry.python, log.start.entry.flags
    flags = [each for each in flags if type(each) is str and is_honoured(each)] if type(flags) is list else []
    if log.imported:
        # A bundle may name any program, and -W and -X can name a module to import.
        python, flags = None, [each for each in flags if len(each) == 2]
    restart.under(python if type(python) is str and os.path.isfile(python) else None, flags)


def open_with_its_hash_seed(run: str, store: str | None) -> "Log":
    """Opens a run, and restarts the command unless Python has the run's environment, flags and hash seed."""
    from redrive.cli import restart
    from redrive.engine.processes.interpreters import is_seed
    from redrive.store.remote.refs import Remote

    log = opened_store(store).open(run)
    with run.handed_on() if isinstance(run, Remote) else contextlib.nullcontext():
        restart_on_its_python(log)
        if is_seed(seed := getattr(log.start, "hash_seed", None)):
            restart.with_hash_seed(seed)
    return log


def recording_options(command: Any) -> Any:
    """The options that `record` and `serve` share."""
    options = [
        click.option(
            "--tag",
            "tags",
            metavar="K=V",
            multiple=True,
            callback=pairs,
            help="Tag each run. May be repeated.",
        ),
        click.option(
            "--open", metavar="TOOL", multiple=True, help="Re-drive the tools that match this glob."
        ),
        click.option(
            "--tool", "tools", metavar="MODULE:NAME", multiple=True, help="Treat this function as a tool."
        ),
        click.option(
            "--ambient", metavar="MODULE", multiple=True, help="Neither log nor compare what it does."
        ),
        click.option(
            "--secret", "secrets", metavar="REGEX", multiple=True, help="More text to keep out of the log."
        ),
        click.option(
            "--on-log-error",
            type=click.Choice(["continue", "refuse_writes"]),
            help="Whether a write may go ahead once the log has failed. [default: continue]",
        ),
    ]
    return functools.reduce(lambda each, option: option(each), reversed(options), command)
