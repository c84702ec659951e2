"""Options and arguments that several commands share."""

import contextlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from redrive.store.log import Log
    from redrive.store.runs import Store

store_option = click.option(
    "--store", metavar="DIR", help="Where runs are kept. [default: REDRIVE_STORE, or ./.redrive]"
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


def _located(context: click.Context, argument: click.Parameter, run: str) -> str:
    """From here on a URL is safe to print, and is fetched only once."""
    if "://" not in run:
        return run
    from redrive.store.remote.download import Remote
    from redrive.store.remote.refs import located

    if isinstance(found := located(run), Remote):
        found.take_back()
    return found


run_argument = click.argument("run", callback=_located)


def pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not {option.metavar}")
    return dict(pair.split("=", 1) for pair in given)


def by_seq(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    try:
        return {int(seq): each for seq, each in pairs(context, option, given).items()}
    except ValueError:
        raise click.BadParameter(f"in {option.metavar}, SEQ is the number of an event") from None


def json_pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    def value(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {name: value(text) for name, text in pairs(context, option, given).items()}


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def chosen_store(given: str | None) -> str | None:
    return given or click.get_current_context().find_root().params["store"]


def opened_store(given: str | None) -> "Store":
    from redrive._settings import settings

    return settings(chosen_store(given)).store


def open_with_its_hash_seed(run: str, store: str | None) -> "Log":
    from redrive.cli import restart
    from redrive.engine.processes.interpreters import is_seed
    from redrive.store.remote.download import Remote

    log = opened_store(store).open(run)
    if is_seed(seed := log.start.data.get("hash_seed")):
        with run.handed_on() if isinstance(run, Remote) else contextlib.nullcontext():
            restart.with_hash_seed(seed)
    return log
