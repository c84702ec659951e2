"""The commands that look after a store."""

import sys
from typing import Any

import click

from redrive.cli.options import chosen_store, id_option, json_option, opened_store, pairs, store_option
from redrive.cli.quantities import moment, size
from redrive.cli.terminal import echo

dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")


def _all_of(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """Taking only the last value of a key would leave the first customer's runs where they are."""
    if len(tags := pairs(context, option, given)) < len(set(given)):
        raise click.BadParameter("a run must have all the tags, so give each key once")
    return tags


def _trace_id(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """Also takes it from a traceparent header."""
    return given.split("-")[1] if given and given.count("-") == 3 else given


@click.command()
@store_option
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, callback=_all_of, help="Only runs with this tag."
)
@click.option("--since", metavar="T", callback=moment, help="Only runs started since: 2h, 7d or 2026-03-17.")
@click.option("--call", metavar="NAME", help="Only runs that called this tool or model.")
@click.option("--grep", metavar="TEXT", help="Only runs that hold this text. It reads them, so is slow.")
@click.option("--trace", metavar="ID", callback=_trace_id, help="Only runs in this OpenTelemetry trace.")
@click.option("--failed", is_flag=True, help="Only runs whose agent failed.")
@click.option("--in-doubt", is_flag=True, help="Only runs with a call that may or may not have taken effect.")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--json", "as_json", is_flag=True, help="One run a line.")
def ls(store: str | None, **options: Any) -> None:
    """List runs, with their outcome, calls and tokens."""
    from redrive.cli import listing

    listing.list_runs(opened_store(store), **options)


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@store_option
def rm(runs: tuple[str, ...], store: str | None) -> None:
    """Remove runs."""

    for run in runs:
        echo(f"Removed run {opened_store(store).remove(run)}.")


@click.command("import")
@click.argument("file")
@store_option
@id_option
def import_(file: str, store: str | None, id: str | None) -> None:
    """Bring a bundle, from a file or a URL, into the store."""
    from redrive.engine.events import validation
    from redrive.store.remote.refs import located, open_anywhere

    with open_anywhere(file := located(file)) as log:
        validation.check(log)
    echo(f"Imported run {opened_store(store).import_bundle(file, id)}.")


@click.command()
@click.argument("url")
@store_option
@click.option("--json", "as_json", is_flag=True, help="One run a line.")
def ship(url: str, store: str | None, as_json: bool) -> None:
    """Send runs, as bundles, to a folder or an object store.

    URL is a folder, or such as s3://bucket/path. Runs that are already there are not sent again.
    """
    from redrive._settings import settings
    from redrive.cli import keeping

    sys.exit(keeping.ship(settings(chosen_store(store)), url, as_json=as_json))


@click.command()
@store_option
@click.option(
    "--older-than", "before", metavar="T", callback=moment, help="Last written before: 30d, or a date."
)
@click.option("--max-size", metavar="SIZE", callback=size, help="Until the runs take at most this: 20GB.")
@click.option("--min-free", metavar="SIZE", callback=size, help="Until the disk has this much free.")
@click.option("--unshipped", is_flag=True, help="Also remove runs that were not shipped.")
@click.option(
    "--destination", "destinations", metavar="URL", multiple=True, help="As given to ship, if it has a login."
)
@dry_run_option
@json_option
def prune(store: str | None, **options: Any) -> None:
    """Remove the oldest runs, sparing active, pinned and unshipped ones."""
    if all(options[limit] is None for limit in ("before", "max_size", "min_free")):
        raise click.UsageError("prune needs --older-than, --max-size or --min-free.")
    from redrive.cli import keeping

    sys.exit(keeping.prune(opened_store(store), **options))


@click.command()
@store_option
@click.option(
    "--tag", "tags", metavar="K=V", multiple=True, required=True, callback=_all_of, help="Whose runs."
)
@dry_run_option
@json_option
def erase(store: str | None, tags: dict[str, str], **options: bool) -> None:
    """Remove the runs with a tag, and every run made from them."""
    from redrive.cli import keeping

    sys.exit(keeping.erase(opened_store(store), tags, **options))


COMMANDS = [ls, rm, import_, ship, prune, erase]
